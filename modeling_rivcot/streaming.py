"""One question's trace, again and again as it grows."""

import threading
from collections.abc import Iterator
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, cast

from .inputs import read_jobs
from .limits import InputError
from .pages import held_pictures
from .retrieval import Job
from .trace import Crop, Step, Trace

if TYPE_CHECKING:
    from .modeling_rivcot import RivCotModel


class _LeftError(Exception):
    """Nobody is watching any more."""


def watch(model: "RivCotModel", image: object, question: object, options: object, **decoding: Any) -> Iterator[Trace]:
    if not isinstance(job := read_jobs(image, question, options, oracle=False), Job):
        raise InputError("only one question can be watched")
    first = held_pictures(job.sources)[0]
    shown = job if first.page or job.more_pictures else Job(first(), job.question)
    events: SimpleQueue[str | Step | Trace | Exception] = SimpleQueue()
    left = threading.Event()

    def listen(event: str | Step) -> None:
        if left.is_set():
            raise _LeftError
        events.put(event)

    def work() -> None:
        try:
            events.put(cast(Trace, model.reason(image, question, options, stream=listen, **decoding)))
        except Exception as error:  # raised again in the watcher's thread
            events.put(error)

    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    text, steps, crops = "", list[Step](), list[Crop]()
    try:
        while isinstance(event := events.get(), str | Step):
            if isinstance(event, str):
                text = (text + event).lstrip()
            else:
                steps.append(event)
                crops += event.crops(len(text))
            if events.empty():  # a slow watcher skips ahead
                yield Trace(text, None, tuple(steps), "writing", crops=tuple(crops)).about(lambda: shown)
        if isinstance(event, Exception):
            raise event
        yield event
    finally:
        left.set()
        worker.join()
