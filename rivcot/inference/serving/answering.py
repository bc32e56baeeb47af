"""One request, from its pictures to the pieces of its reply."""

import asyncio
import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

from modeling_rivcot.chats import read_question
from modeling_rivcot.conversation import ANSWER_MARK
from modeling_rivcot.decoder import Task
from modeling_rivcot.limits import ANSWER_TOKENS, InputError
from modeling_rivcot.pictures import PictureSource, blank, load_picture, shrunk
from modeling_rivcot.question import Question
from modeling_rivcot.retrieval import Examples, Job, Listener, Retrieval
from modeling_rivcot.sampling import narrowing
from modeling_rivcot.trace import Step, Trace

from .batcher import Batcher
from .errors import ApiError
from .picture_access import PictureAccess
from .replies import Reply
from .requests import ChatRequest

_LOAD_AHEAD = 4  # requests whose tiles are made before a slot is free; the others wait as they came
_EXAMPLE_SIDE = 1024  # an example is shown at a crop's size, so no more of it is kept


def _example_file(picture: bytes) -> bytes:
    shrunk(load_picture(picture), _EXAMPLE_SIDE).save(file := io.BytesIO(), "png", compress_level=1)
    return file.getvalue()


@dataclass(frozen=True)
class Ending:
    trace: Trace
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int

    @property
    def usage(self) -> dict[str, int]:
        counts = {"prompt_tokens": self.prompt_tokens, "completion_tokens": self.completion_tokens}
        return {**counts, "total_tokens": sum(counts.values())}


class Answering:
    def __init__(self, batcher: Batcher, pictures: PictureAccess, max_prompt_tokens: int) -> None:
        self._batcher, self._pictures, self._renderer = batcher, pictures, batcher.decoder.renderer
        self._most_tokens = min(max_prompt_tokens, self._renderer.room - 1)
        self._places = asyncio.Semaphore(batcher.decoder.decoding.batch_size + _LOAD_AHEAD)
        self._loader = ThreadPoolExecutor(1, "pictures")  # so that one large picture is decoded at a time

    async def answer(self, request: ChatRequest, send: Callable[[str], object]) -> Ending:
        """`send` gets each new piece of the text. Cancelling this gives the question up."""
        loop, events = asyncio.get_running_loop(), asyncio.Queue[str | Step | None | asyncio.Future[Trace]]()
        reply = Reply(self._renderer, request.max_completion_tokens or request.max_tokens, request.stops)

        def listen(event: str | Step | None) -> None:
            with suppress(RuntimeError):  # the server has stopped in the middle of a pass
                loop.call_soon_threadsafe(events.put_nowait, event)

        addresses, text, earlier = request.question()  # a fault that needs no picture to see is not made to wait
        async with self._places:
            files = await asyncio.to_thread(self._pictures.files, addresses)
            task, prompt_tokens = await loop.run_in_executor(
                self._loader, self._load, request, files, text, earlier, listen
            )
            result = asyncio.wrap_future(self._batcher.submit(task))
            result.add_done_callback(events.put_nowait)
            try:
                while not reply.cut and not isinstance(event := await events.get(), asyncio.Future):
                    if piece := reply.take(event):
                        send(piece)
            finally:
                result.cancel()
        if reply.cut:
            trace = reply.trace(task.job.question)
        elif (trace := result.result()).error:
            raise InputError(trace.error)
        if piece := reply.rest():
            send(piece)
        return Ending(trace, reply.cut or ("length" if self._is_cut(trace) else "stop"), prompt_tokens, reply.tokens)

    def _is_cut(self, trace: Trace) -> bool:
        """At a limit the model is made to answer, and that answer is whole unless it runs into a limit of its own."""
        _, mark, answer = trace.text.rpartition(ANSWER_MARK)
        is_whole = mark and trace.answer and len(self._renderer.encode(answer)) < ANSWER_TOKENS - 1
        return trace.stop_reason in ("max_new_tokens", "context") and not is_whole

    def _load(
        self, request: ChatRequest, files: list[bytes], text: str, earlier: str, listen: Listener
    ) -> tuple[Task, int]:
        decoder, renderer = self._batcher.decoder, self._renderer
        pictures = iter(files)
        shown = tuple(_example_file(next(pictures)) if part is None else part for part in request.examples())
        first, *more = list[PictureSource](pictures) or [blank()]
        examples = Examples(shown) if shown else None
        task = decoder.load(
            Job(first, Question((text,)), listener=listen, examples=examples, more_pictures=tuple(more))
        )
        notation = renderer.notation(task.picture.size)
        question = read_question(text, renderer.recipe, notation)
        task.job = replace(task.job, question=replace(question, context=f"{earlier}\n{question.context}".strip()))
        task.decoding = replace(request.decoding(decoder.decoding), blind=not files)
        task.warper = narrowing(top_p=request.top_p)
        retrieval = Retrieval(task.job, task.picture, renderer.recipe, task.decoding, notation)
        ids, _ = renderer.first_turn(retrieval, task.scenes)
        if len(ids) > self._most_tokens:
            message = f"the pictures and the messages take {len(ids)} tokens; the limit is {self._most_tokens}"
            raise ApiError(400, message, "context_length_exceeded", "messages")
        return task, len(ids)
