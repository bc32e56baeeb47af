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

from ...client.patience import Patience
from .exchange import Exchange, NoReplyError, RefusedError, ServerError
from .model import RemoteModel


class RemoteRun:
    def __init__(self, model: RemoteModel) -> None:
        self._model, self.client, self.decoding = model, model.client, model.decoding
        self._stopping, self._patience = threading.Event(), Patience(model.decoding.batch_size)

    def run(self, jobs: Iterable[Job], *, retrying: bool = False) -> Iterator[tuple[int, Trace]]:
        """Yield traces as they finish. After a failure, those in flight are still yielded before it is raised.

        If the run is `retrying` questions that have failed before, it says nothing of the server that they fail again.
        """
        for index, outcome in self._outcomes(jobs):
            if isinstance(outcome, Trace):
                self._patience.succeeded()
                yield index, outcome
            elif isinstance(outcome, RefusedError | NoReplyError):
                if not retrying:
                    self._patience.failed(str(outcome), replied=isinstance(outcome, NoReplyError))
                yield index, failed(outcome)
            elif isinstance(outcome, ServerError):  # after all its retries; the run can be resumed
                self._patience.failed(str(outcome), fatal=True)
            else:
                raise outcome
        if self._patience.is_spent:
            raise ServerError(f"{self._patience.cause}. Any finished rows are kept for the next run")

    def _outcomes(self, jobs: Iterable[Job]) -> Iterator[tuple[int, Trace | BaseException]]:
        """Each job's trace or error, with `batch_size` of them in flight until the server is given up."""
        waiting, finished, running = enumerate(jobs), SimpleQueue[tuple[int, Trace | BaseException]](), 0

        def start(index: int, job: Job) -> None:
            def report(outcome: Trace | BaseException) -> None:
                finished.put((index, outcome))

            pool.apply_async(self._answer, (job,), callback=report, error_callback=report)

        # Unlike an executor, this pool does not wait for calls in flight, so an interrupt ends it at once.
        with closing(self.client), ThreadPool(self.decoding.batch_size) as pool:
            try:
                while True:
                    free = 0 if self._patience.is_spent else self.decoding.batch_size - running
                    for index, job in islice(waiting, free):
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
