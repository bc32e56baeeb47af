"""The HTTP side: the key, the limits on bodies and on the queue, and OpenAI's shapes."""

import asyncio
import hmac
import json
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit
from uuid import uuid4

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from modeling_rivcot.limits import InputError

from .endings import Answerer, Ending
from .errors import ApiError
from .requests import ChatRequest

logger = logging.getLogger(__name__)
_BODY_SECONDS = 120
_LOCAL_NAMES = ("localhost", "host.docker.internal")
Event = str | Ending | ApiError


@dataclass(frozen=True)
class Door:
    name: str | None  # None: a proxy takes any, and its server decides
    api_key: str | None
    max_body_mb: float
    max_requests: int  # those being answered, and those that wait
    host: str = "127.0.0.1"  # on which the server listens
    listed: Callable[[], list[str]] = list  # the models of a proxy's server


def _is_local(address: str) -> bool:
    """Whether a Host or an Origin header names this machine."""
    try:
        name = urlsplit(address if "//" in address else f"//{address}").hostname or ""
        return name in _LOCAL_NAMES or name.endswith(".localhost") or ip_address(name).is_loopback
    except ValueError:
        return False


def _json(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(body), status, headers, "application/json")


def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = ApiError(error.status_code, f"{error.detail}; this server has /v1/chat/completions and /v1/models")
    assert isinstance(error, ApiError)
    return _json(error.body, error.status, {"Retry-After": "1"} if error.status == 429 else None)


async def _chunks(
    head: Mapping[str, object], event: Event, events: asyncio.Queue[Event], usage: bool
) -> AsyncIterator[str]:
    def chunk(delta: Mapping[str, object] | None, finish_reason: str | None = None, **more: object) -> str:
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        return f"data: {json.dumps({**head, 'object': 'chat.completion.chunk', 'choices': choices, **more})}\n\n"

    yield chunk({"role": "assistant", "content": ""})
    while isinstance(event, str):
        yield chunk({"content": event})
        event = await events.get()
    if isinstance(event, ApiError):
        yield f"data: {json.dumps(event.body)}\n\n"
        return
    if event.tool_calls:
        yield chunk({"tool_calls": [{**call, "index": index} for index, call in enumerate(event.tool_calls)]})
    yield chunk({}, event.finish_reason, rivcot=event.details)
    if usage:
        yield chunk(None, usage=event.usage)
    yield "data: [DONE]\n\n"


class _Routes:
    def __init__(self, door: Door, answering: Answerer) -> None:
        self._door, self._answering, self._created = door, answering, int(time.time())
        self._requests: set[asyncio.Task[None]] = set()
        self._uploading = 0  # bytes

    async def check_key(self, request: Request) -> None:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        key = self._door.api_key
        if key and not (scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), key.encode())):
            raise ApiError(401, "the API key is missing or wrong", "invalid_api_key")
        # Any web page can make a browser post here, and by a name of its own that points here it can read the reply.
        host, origin = request.headers.get("Host", "localhost"), request.headers.get("Origin", "localhost")
        hidden = self._door.host == "::1" or _is_local(self._door.host)
        if not key and not (_is_local(origin) and (_is_local(host) or not hidden)):
            raise ApiError(403, "a request from another site, or by another name, needs a server with --api-key")

    async def health(self) -> Response:
        return _json({"requests": len(self._requests)})

    def _model(self, name: str) -> dict[str, object]:
        if self._door.name not in (name, None):
            message = f"there is no model {name!r:.200}; this server has {self._door.name!r}"
            raise ApiError(404, message, "model_not_found", "model")
        return {"id": name, "object": "model", "created": self._created, "owned_by": "rivcot"}

    async def model(self, name: str) -> Response:
        return _json(self._model(name))

    async def models(self) -> Response:
        names = [self._door.name] if self._door.name else await asyncio.to_thread(self._door.listed)
        return _json({"object": "list", "data": list(map(self._model, names))})

    def _check_room(self) -> None:
        most = self._door.max_requests
        if len(self._requests) >= most or self._uploading > most * self._door.max_body_mb * 2**20:
            raise ApiError(429, "the server's queue is full; try again shortly", "rate_limit_exceeded")

    async def complete(self, request: Request) -> Response:
        self._check_room()
        sent = await self._body(request)  # a request has no place in the queue until it has arrived
        self._check_room()
        # The work outlives this call while a reply is streamed, and clears up after itself.
        events, read = asyncio.Queue[Event](), list[ChatRequest]()
        self._requests.add(work := asyncio.create_task(self._work(request, sent, read, events)))
        work.add_done_callback(self._requests.discard)

        event, head = await events.get(), {"id": f"chatcmpl-{uuid4().hex}", "created": int(time.time())}
        head["model"] = read[0].model if read else ""
        if read and read[0].stream and not isinstance(event, ApiError):
            usage = bool(read[0].stream_options and read[0].stream_options.include_usage)
            return StreamingResponse(_chunks(head, event, events, usage), media_type="text/event-stream")
        while isinstance(event, str):
            event = await events.get()
        if isinstance(event, ApiError):
            raise event
        calls = {"tool_calls": event.tool_calls} if event.tool_calls else {}
        message = {"role": "assistant", "content": event.text, **calls}
        choices = [{"index": 0, "message": message, "finish_reason": event.finish_reason}]
        body = {"object": "chat.completion", "choices": choices, "usage": event.usage, "rivcot": event.details}
        return _json({**head, **body})

    async def _work(self, request: Request, body: bytes, read: list[ChatRequest], events: asyncio.Queue[Event]) -> None:
        """Always puts an `Ending` or an error as the last of the events."""
        try:
            read.append(chat := await asyncio.to_thread(ChatRequest.read, body, proxy=self._answering.is_proxy))
            self._model(chat.model)
            answer = asyncio.create_task(self._answering.answer(chat, events.put_nowait))
            hang_up = asyncio.ensure_future(request.receive())  # after the body, nothing else can come
            try:
                await asyncio.wait([answer, hang_up], return_when=asyncio.FIRST_COMPLETED)
            finally:
                hang_up.cancel()
                if answer.cancel():
                    raise ClientDisconnect
            events.put_nowait(answer.result())
        except ApiError as error:
            events.put_nowait(error)
        except InputError as error:
            events.put_nowait(ApiError(400, str(error), param="messages"))
        except ClientDisconnect:
            events.put_nowait(ApiError(400, "the client hung up"))
        except Exception:
            logger.exception("A request failed.")
            events.put_nowait(ApiError(500, "the server failed on this request; its log has the cause"))

    async def _body(self, request: Request) -> bytes:
        body, limit = bytearray(), self._door.max_body_mb * 2**20
        too_large = f"the body is past this server's limit of {self._door.max_body_mb:g} MiB"
        if int(request.headers.get("Content-Length", 0)) > limit:
            raise ApiError(413, too_large, "request_too_large")
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for piece in request.stream():
                    body += piece
                    self._uploading += len(piece)
                    if len(body) > limit:
                        raise ApiError(413, too_large, "request_too_large")
                    self._check_room()
        except TimeoutError:
            raise ApiError(408, f"the body did not arrive within {_BODY_SECONDS} seconds") from None
        except ClientDisconnect:
            raise ApiError(400, "the client hung up") from None
        finally:
            self._uploading -= len(body)
        return bytes(body)


def build_api(door: Door, answering: Answerer) -> FastAPI:
    routes, api = _Routes(door, answering), FastAPI(openapi_url=None)
    keyed = APIRouter(prefix="/v1", dependencies=[Depends(routes.check_key)])
    keyed.post("/chat/completions")(routes.complete)
    keyed.get("/models")(routes.models)
    keyed.get("/models/{name:path}")(routes.model)
    api.include_router(keyed)
    api.get("/health")(routes.health)
    for kind in (ApiError, HTTPException):
        api.add_exception_handler(kind, _refusal)
    return api
