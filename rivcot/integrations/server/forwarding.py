"""One request, answered by another server's model, which is given a closer look at the latest pictures."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.conversation import read_question
from modeling_rivcot.jobs import Job
from modeling_rivcot.pictures import held_pictures

from ...client.chat_calls import CallError
from ...client.chat_replies import Reply
from ...inference.fields import filled, questions_of
from ...inference.remote.exchange import CallsToolError, Exchange, RefusedError, ServerError
from ...inference.remote.model import RemoteModel
from ...inference.remote.parts import Message, message, whole
from ...inference.schemas import Field
from .endings import Ending
from .errors import ApiError
from .picture_access import PictureAccess
from .requests import ChatRequest

_OURS = {"model", "messages", "stream", "stream_options", "max_crops", "max_tokens", "max_completion_tokens"}


class Forwarding:
    is_proxy = True

    def __init__(self, model: RemoteModel, pictures: PictureAccess) -> None:
        self._model, self._pictures = model, pictures
        self._workers, self._refusing = ThreadPoolExecutor(model.decoding.batch_size, "forwarding"), False

    def refuse_all(self) -> None:
        self._refusing = True

    def close(self) -> None:
        self._workers.shutdown(wait=False, cancel_futures=True)
        self._model.client.close()

    def models(self) -> list[str]:
        try:
            return self._model.client.models()
        except CallError as error:
            raise ApiError(502, f"the server at {self._model.client.host} {error}") from None

    async def answer(self, request: ChatRequest, send: Callable[[str], object]) -> Ending:
        exchange = Exchange(self._model.client, self._model.name or request.model, settings=self._settings(request))
        work = asyncio.get_running_loop().run_in_executor(self._workers, self._answer, request, exchange)
        try:
            while not (await asyncio.wait([work], timeout=0.5))[0]:
                if self._refusing:
                    raise ApiError(503, "the server is stopping")
            ending = work.result()
        except ServerError as error:
            status = 400 if isinstance(error, RefusedError) else error.status if error.status in (404, 429) else 502
            raise ApiError(status, str(error)) from None
        finally:
            exchange.stopping.set()
            work.cancel()
        send(ending.text)
        return ending

    def _settings(self, request: ChatRequest) -> dict[str, Any]:
        """A plain reply is as long as the server lets it be, unless the client or our own flag sets a limit."""
        settings = request.model_dump(exclude=_OURS, exclude_none=True)
        limit, own = request.max_completion_tokens or request.max_tokens, self._model.decoding.max_new_tokens
        if limit or (self._model.recipe.layout.plain and own == Decoding.max_new_tokens):
            settings["max_tokens"] = limit
        return settings

    def _answer(self, request: ChatRequest, exchange: Exchange) -> Ending:
        try:
            if request.pictured and request.messages[-1].role == "user":
                return self._look(request, exchange)
            every = self._pictures.files([part.address for own in request.messages for part in own.pictures])
            return _relayed(
                exchange.complete(self._history(request, iter(every), len(request.messages)), None, None), exchange
            )
        except CallsToolError as called:
            return _relayed(called.reply, exchange)

    def _history(self, request: ChatRequest, files: Iterator[bytes], count: int) -> list[Message]:
        """The first messages. If they are not all, the latest pictures are left to the question."""
        history = []
        for own in request.messages[:count]:
            passed, parts = own.model_dump(exclude={"images"}, exclude_unset=True), list[Any]()
            for part in own.parts:
                if part.type == "text":
                    parts += [part.text] * bool(part.text)
                elif count == len(request.messages) or own is not request.pictured:
                    with self._model.decoded:
                        parts += [whole(page()) for page in held_pictures([next(files)])]
            history.append(
                {**passed, **message(own.role, *parts or ["(the picture follows)"])} if own.pictures else passed
            )
        return history

    def _look(self, request: ChatRequest, exchange: Exchange) -> Ending:
        model, (addresses, text), fields = self._model, request.question(), request.schema_fields()
        older = [part.address for own in request.messages if own is not request.pictured for part in own.pictures]
        files = self._pictures.files([*older, *addresses])
        exchange.history = self._history(request, iter(files), len(request.messages) - 1)
        job, decoding = request.job(files[len(older) :], text), request.decoding(model.decoding)
        if fields:
            return self._fill(fields, text, job, exchange, decoding)
        if not (model.recipe.layout.plain or model.recipe.box_notation.is_call):
            job = replace(job, question=read_question(text, model.recipe, model.recipe.box_notation))
        trace = model.answer(job, exchange, decoding)
        reason = "length" if trace.stop_reason == "max_new_tokens" and model.recipe.layout.plain else "stop"
        text = model.recipe.box_notation.spoken(trace.text)
        return Ending(text, trace.to_dict(), reason, *_tokens(exchange.usage))

    def _fill(self, fields: list[Field], said: str, job: Job, exchange: Exchange, decoding: Decoding) -> Ending:
        questions, traces = questions_of(fields, said, remote=True), []
        for question in questions:  # the client's settings are for JSON, and these replies are not
            own = replace(exchange, settings={}, usage=Counter())
            traces.append(self._model.answer(replace(job, question=question), own, decoding))
        found = filled(fields, questions, traces, held_pictures(job.sources), decoding.locator_for(self._model.recipe))
        return Ending.of_fields(found, *_tokens(Counter(found.usage)))


def _tokens(usage: Counter[str]) -> tuple[int, int]:
    return usage["prompt_tokens"], usage["completion_tokens"]


def _relayed(reply: Reply, exchange: Exchange) -> Ending:
    reason = "tool_calls" if reply.calls else "length" if reply.cut_short else "stop"
    return Ending(reply.text, {"usage": dict(+exchange.usage)}, reason, *_tokens(exchange.usage), reply.calls)
