"""One request, from its pictures to the pieces of its reply, by the model in this process."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from modeling_rivcot.conversation import ANSWER_MARK, read_question
from modeling_rivcot.decoder import Task
from modeling_rivcot.generation_state import narrowing
from modeling_rivcot.jobs import Listener
from modeling_rivcot.limits import ANSWER_TOKENS, InputError
from modeling_rivcot.locator import Attempt
from modeling_rivcot.retrieval import Retrieval
from modeling_rivcot.trace import Step, Trace

from ...inference.fields import filled, questions_of
from ...inference.schemas import Field
from ...locators.page_search import is_long
from .batcher import Batcher
from .endings import Ending
from .errors import ApiError
from .picture_access import PictureAccess
from .replies import Reply
from .requests import ChatRequest

_LOAD_AHEAD = 4  # requests whose tiles are made before a slot is free; the others wait as they came


class Answering:
    is_proxy = False

    def __init__(self, batcher: Batcher, pictures: PictureAccess, max_prompt_tokens: int) -> None:
        self._batcher, self._pictures, self._renderer = batcher, pictures, batcher.decoder.renderer
        self._most_tokens = min(max_prompt_tokens, self._renderer.room - 1)
        self._places = asyncio.Semaphore(batcher.decoder.decoding.batch_size + _LOAD_AHEAD)
        self._loader = ThreadPoolExecutor(1, "pictures")  # so that one large picture is decoded at a time

    def refuse_all(self) -> None:
        self._batcher.refuse_all()

    def close(self) -> None:
        self._batcher.close()

    async def answer(self, request: ChatRequest, send: Callable[[str], object]) -> Ending:
        loop, events = asyncio.get_running_loop(), asyncio.Queue[str | Step | None | asyncio.Future[Trace]]()
        reply = Reply(self._renderer, request.max_completion_tokens or request.max_tokens, request.stops)

        def listen(event: str | Step | None) -> None:
            with suppress(RuntimeError):  # the server has stopped in the middle of a pass
                loop.call_soon_threadsafe(events.put_nowait, event)

        # A fault that needs no picture to see is not made to wait.
        (addresses, text), earlier, fields = request.question(), request.earlier(), request.schema_fields()
        if fields and not addresses:
            raise InputError("a schema's fields are read from a picture, and the messages have none")
        async with self._places:
            files = await asyncio.to_thread(self._pictures.files, addresses)
            task, prompt_tokens = await loop.run_in_executor(
                self._loader, self._load, request, files, text, earlier, listen
            )
            if fields:
                send((ending := await self._fill(fields, text, task)).text)
                return ending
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
        reason = reply.cut or ("length" if self._is_cut(trace) else "stop")
        return Ending(trace.text, trace.to_dict(), reason, prompt_tokens, reply.tokens)

    async def _fill(self, fields: list[Field], said: str, loaded: Task) -> Ending:
        """The fields' questions go into the batch together, and share the loaded pictures."""
        questions, decoding = questions_of(fields, said), loaded.decoding
        jobs = [replace(loaded.job, question=question, listener=None) for question in questions]
        tasks = [Task(0, job, loaded.pictures, loaded.scene_of, decoding, loaded.warper) for job in jobs]
        traces = await asyncio.gather(*(asyncio.wrap_future(self._batcher.submit(task)) for task in tasks))
        locator = decoding.locator_for(self._renderer.recipe)
        found = await asyncio.to_thread(filled, fields, questions, traces, loaded.pictures, locator)
        written = sum(len(self._renderer.encode(trace.text)) for trace in traces)
        return Ending.of_fields(found, max(sum(len(trace.tokens) for trace in traces) - written, 0), written)

    def _is_cut(self, trace: Trace) -> bool:
        """At a limit the model is made to answer, and that answer is whole unless it runs into a limit of its own."""
        _, mark, answer = trace.text.rpartition(ANSWER_MARK)
        is_whole = mark and trace.answer and len(self._renderer.encode(answer)) < ANSWER_TOKENS - 1
        return trace.stop_reason in ("max_new_tokens", "context") and not is_whole

    def _load(
        self, request: ChatRequest, files: list[bytes], text: str, earlier: str, listen: Listener
    ) -> tuple[Task, int]:
        decoder, renderer = self._batcher.decoder, self._renderer
        task = decoder.load(replace(request.job(files, text), listener=listen))
        notation = renderer.notation(task.pictures[0].size)
        question = read_question(text, renderer.recipe, notation)
        task.job = replace(task.job, question=replace(question, context=f"{earlier}\n{question.context}".strip()))
        task.decoding = replace(request.decoding(decoder.decoding), blind=not files)
        task.warper = narrowing(top_p=request.top_p)
        job = replace(task.job, attempt=Attempt(alone=is_long(task.pictures)))
        ids, _ = renderer.first_turn(
            Retrieval(job, task.pictures, renderer.recipe, task.decoding, notation), task.scene_of
        )
        if len(ids) > self._most_tokens:
            message = f"the pictures and the messages take {len(ids)} tokens; the limit is {self._most_tokens}"
            raise ApiError(400, message, "context_length_exceeded", "messages")
        return task, len(ids)
