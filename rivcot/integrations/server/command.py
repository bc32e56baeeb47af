"""`serve`: a model behind OpenAI's chat completions."""

import math
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.util import find_spec

from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.limits import InputError

from ...commands import command
from ...inference.settings import AskingSettings
from ...resources import DEFAULT_MODEL, public_name
from ...settings import setting
from ..running import Running, serve_until_stopped
from .picture_access import ACCESS, LIMITS, PictureAccess

_GRACE_SECONDS = 5  # for the requests in hand, when the server is told to stop
# oneDNN keeps a kernel for each number of tokens in a pass, and its default of 1,024 fills hundreds of megabytes.
_KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64", "LRU_CACHE_CAPACITY": "64"}


@dataclass(frozen=True)
class ServeSettings(PictureAccess, AskingSettings):
    name: str | None = setting(None, "by which clients ask for the model (default: its folder's or Hub name)")
    port: int = setting(8000, "0 takes a free one")
    host: str = setting("127.0.0.1", "the address to listen on; only this machine reaches the default", group=ACCESS)
    api_key: str | None = setting(
        None, "that clients must send (default: RIVCOT_API_KEY, if it is set)", metavar="KEY", group=ACCESS
    )
    batch_size: int = setting(16, "questions at a time", group=LIMITS)
    max_queue: int = setting(64, "requests that may wait for a place in the batch", group=LIMITS)
    max_body_mb: float = setting(32, "of a request", metavar="MIB", group=LIMITS)
    max_prompt_tokens: int = setting(4096, "of a request's pictures and messages", group=LIMITS)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.port < 2**16 or self.max_queue < 0:
            raise InputError("--port must be from 0 to 65535, and --max-queue from 0 up")
        for name in ("max_body_mb", "max_megapixels", "max_prompt_tokens"):
            if not 0 < getattr(self, name) < math.inf:
                raise InputError(f"--{name.replace('_', '-')} must be a number above 0")
        if self.picture_folder and not self.picture_folder.is_dir():
            raise InputError(f"there is no folder {self.picture_folder}")
        if self.key is not None and not (self.key.strip() and self.key.isascii()):  # as an unset shell variable gives
            raise InputError("the API key, of --api-key or RIVCOT_API_KEY, must be ASCII, and not empty")

    def decoding(self) -> Decoding:
        return replace(super().decoding(), batch_size=self.batch_size)

    @property
    def key(self) -> str | None:
        return os.environ.get("RIVCOT_API_KEY") if self.api_key is None else self.api_key


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror or error}") from None


def _show(server: Running, *_: object) -> Iterator[str]:
    return serve_until_stopped(server, f"Serving {server.name or 'any model of that server'} at {server.url}")


@command(ServeSettings, _show)
def serve(settings: ServeSettings) -> Running:
    """Answer OpenAI's chat completions, with the crops taken inside; with --base-url, as a proxy.

    It serves in the background. A script that has nothing else to do calls `wait()` on the result.
    """
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError("the server needs FastAPI and uvicorn: run `pip install '.[serve]'` in your clone of rivcot")
    for variable, capacity in _KERNEL_CACHES.items():
        os.environ.setdefault(variable, capacity)
    import uvicorn

    from .endings import Answerer
    from .routes import Door, build_api

    engine, decoding = settings.engine(), settings.decoding()
    engine.refuse_oracle("no client")
    engine.locating(decoding)
    served = settings.model or (settings.served_model if settings.base_url else DEFAULT_MODEL)
    name = settings.name or settings.served_model or (served and public_name(served))
    if settings.name and not served:
        raise InputError("--name needs --served-model, the model that it stands for")
    with ExitStack() as opened:
        listener = opened.enter_context(_listen(settings.host, settings.port))  # before the slow load
        most = settings.batch_size + settings.max_queue
        door = Door(name, settings.key, settings.max_body_mb, most, settings.host)
        if settings.base_url:
            from .forwarding import Forwarding

            answerer: Answerer = (proxy := Forwarding(engine.remote(decoding, any_model=True), settings))
            door = replace(door, listed=proxy.models)
        else:
            from .answering import Answering
            from .batcher import Batcher

            answerer = Answering(Batcher(engine.loaded[0], decoding), settings, settings.max_prompt_tokens)
        api = build_api(door, answerer)
        server = uvicorn.Server(uvicorn.Config(api, log_config=None, timeout_graceful_shutdown=6 * _GRACE_SECONDS))
        stopped = threading.Event()  # a thread's `join` no longer waits once Ctrl-C has interrupted it

        def run() -> None:
            try:
                server.run([listener])
            finally:
                stopped.set()

        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}/v1"
        threading.Thread(target=run, name="server", daemon=True).start()
        opened.pop_all()  # from here on the server closes it

    def close() -> None:
        server.should_exit = True
        stopped.wait(_GRACE_SECONDS)
        answerer.refuse_all()
        stopped.wait()
        answerer.close()

    return Running(url, name, stopped.wait, close)
