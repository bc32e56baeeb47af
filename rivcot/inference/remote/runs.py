"""Many questions at a time to a server's model, and when to give the server up."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from multiprocessing.pool import ThreadPool
from queue import SimpleQueue

from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.trace import Trace, failed

from .exchange import Exchange, NoReplyError, RefusedError, ServerError
from .model import RemoteModel

# This many questions refused in a row, and the fault lies with the server or the model's name, not with a question.
_REFUSALS = 3
_SILENCES = 50  # the same for empty or filtered replies, if no question has had another


class RemoteRun:
    def __init__(self, model: RemoteModel) -> None:
        self._model, self.client, self.decoding = model, model.client, model.decoding
        self._stopping, self._draining = threading.Event(), False

    def run(self, jobs: Iterable[Job], *, retrying: bool = False) -> Iterator[tuple[int, Trace]]:
        """Yield traces as they finish. After a failure, those in flight are still yielded before it is raised.

        If the run is `retrying` questions that have failed before, it says nothing of the server that they fail again.
        """
        batch_size, failure = self.decoding.batch_size, None
        refusals, silences, answered = 0, 0, False
        for index, outcome in self._outcomes(jobs):
            if isinstance(outcome, Trace):
                refusals, answered = 0, True
                yield index, outcome
            elif isinstance(outcome, RefusedError | NoReplyError):
                refusals += isinstance(outcome, RefusedError)
                silences += isinstance(outcome, NoReplyError)
                hopeless = refusals >= max(_REFUSALS, batch_size + 1) or (silences >= _SILENCES and not answered)
                if hopeless and not retrying:
                    failure = failure or str(outcome)
                yield index, failed(outcome)
            elif isinstance(outcome, ServerError):
                failure = failure or str(outcome)
            else:
                raise outcome
            if failure:
                self._draining = True
        if failure:
            raise ServerError(f"{failure}. Any finished rows are kept for the next run")

    def _outcomes(self, jobs: Iterable[Job]) -> Iterator[tuple[int, Trace | BaseException]]:
        """Each job's trace or error, with `batch_size` of them in flight until the run is draining."""
        waiting, finished, running = enumerate(jobs), SimpleQueue[tuple[int, Trace | BaseException]](), 0

        def start(index: int, job: Job) -> None:
            def report(outcome: Trace | BaseException) -> None:
                finished.put((index, outcome))

            pool.apply_async(self._answer, (job,), callback=report, error_callback=report)

        # Unlike an executor, this pool does not wait for calls in flight, so an interrupt ends it at once.
        with closing(self.client), ThreadPool(self.decoding.batch_size) as pool:
            try:
                while True:
                    for index, job in islice(waiting, 0 if self._draining else self.decoding.batch_size - running):
                        start(index, job)
                        running += 1
                    if not running:
                        return
                    yield finished.get()
                    running -= 1
            finally:
                self._stopping.set()

    def refusal(self, job: Job) -> str | None:
        """What the server says if it turns this job down."""
        with closing(self.client), suppress(NoReplyError):
            try:
                self._answer(job)
            except RefusedError as error:
                return str(error)
        return None

    def _answer(self, job: Job) -> Trace:
        try:
            return self._model.answer(job, Exchange(self.client, str(self._model.name), stopping=self._stopping))
        except ServerError:
            raise
        except InputError as error:
            return failed(error)
