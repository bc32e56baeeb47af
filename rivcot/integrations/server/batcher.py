"""One decoder on a thread of its own, whose batch is shared by questions that come and go."""

import logging
import threading
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from queue import Empty, SimpleQueue

from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.decoder import Task
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.trace import Trace

from ...inference.decoder import Decoder
from .errors import ApiError

logger = logging.getLogger(__name__)
_IDLE_SECONDS = 30


class Batcher:
    def __init__(self, model: RivCotModel, decoding: Decoding) -> None:
        self.decoder = Decoder(model.eval(), decoding)
        self._arrivals: SimpleQueue[tuple[Task, Future[Trace]] | None] = SimpleQueue()
        self._running: dict[Task, Future[Trace]] = {}
        self._suspects: dict[Task, Future[Trace]] = {}  # of a pass that failed, to be run one at a time
        self._alone = self._refusing = False
        self._thread = threading.Thread(target=self._work, name="decoder", daemon=True)
        self._thread.start()

    def submit(self, task: Task) -> Future[Trace]:
        """Cancelling the future frees the question's slot before the next pass."""
        self._arrivals.put((task, future := Future[Trace]()))
        return future

    def refuse_all(self) -> None:
        """From the next pass on, every question ends in a 503."""
        self._refusing = True

    def close(self) -> None:
        self._arrivals.put(None)
        self._thread.join()

    def _work(self) -> None:
        while self._take_arrivals():
            for task in [task for task, future in self._running.items() if future.cancelled() or self._refusing]:
                self.decoder.drop(task)
                with suppress(InvalidStateError):
                    self._running.pop(task).set_exception(ApiError(503, "the server is stopping"))
            try:
                for task in self.decoder.advance():
                    with suppress(InvalidStateError):  # its client has just left
                        self._running.pop(task).set_result(task.trace)
            except Exception as error:
                self._recover(error)

    def _take_arrivals(self) -> bool:
        """Waits if there is nothing to do. False when it is time to stop."""
        if not self._running:
            self._alone = bool(self._suspects)
            if self._suspects:
                self._start(*self._suspects.popitem())
        while not self._alone:
            try:
                arrival = self._arrivals.get(block=not self._running, timeout=_IDLE_SECONDS)
            except Empty:
                if self._running:
                    break
                self._renew()  # the cache has grown to the longest conversation so far
                continue
            if arrival is None:
                return False
            self._start(*arrival)
        return True

    def _start(self, task: Task, future: Future[Trace]) -> None:
        self._running[task] = future
        self.decoder.add(task)

    def _renew(self) -> None:
        self.decoder = Decoder(self.decoder.model, self.decoder.decoding)

    def _recover(self, error: Exception) -> None:
        """Nothing tells which question of a batch made it fail, so each starts again by itself."""
        running, self._running = self._running, {}
        self._renew()
        for task, future in running.items():
            if len(running) > 1:
                if task.job.listener:
                    task.job.listener(None)
                self._suspects[task] = future
            else:
                logger.error("A question failed in the decoder.", exc_info=error)
                with suppress(InvalidStateError):
                    future.set_exception(ApiError(500, f"the model failed on this question: {error}"))
