"""`app`: a page on which to ask about pictures."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from modeling_rivcot.limits import InputError

from ...commands import command
from ...inference.settings import EngineSettings
from ...resources import DEFAULT_MODEL, public_name
from ...settings import setting
from ..running import Running, serve_until_stopped


@dataclass(frozen=True)
class AppSettings(EngineSettings):
    host: str = setting("127.0.0.1", "the address to listen on; only this machine reaches the default")
    port: int | None = setting(None, "by default the first free one from 7860")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.port is not None and not 0 < self.port < 2**16:
            raise InputError(f"--port must be from 1 to 65535, not {self.port}")


@command(AppSettings, lambda app, *_: serve_until_stopped(app, f"* Running on local URL:  {app.url}"))
def app(settings: AppSettings) -> Running:
    """Ask about pictures in the browser, and watch the boxes and crops arrive.

    The page is served in the background. A script that has nothing else to do calls `wait()` on the result.
    """
    if not find_spec("gradio"):
        raise InputError("the app needs Gradio: run `pip install '.[app]'` in your clone of rivcot")
    from .examples import examples
    from .page import LAUNCH, build_app

    engine = settings.engine()
    engine.refuse_oracle("no visitor")
    engine.locating(decoding := settings.decoding())
    if settings.base_url:
        model: Any = engine.remote(decoding)
        name = f"{public_name(model.name)} at {model.client.host}"
    else:
        model, name = engine.loaded[0], public_name(settings.model or DEFAULT_MODEL)
        model.default_locator = settings.locator
    page = build_app(model, name, examples(any_picture=not model.recipe.trained))
    page.launch(
        server_name=settings.host,
        server_port=settings.port,
        share=False,
        quiet=True,
        prevent_thread_lock=True,
        **LAUNCH,
    )
    url = f"{page.protocol}://{page.server_name}:{page.server_port}"
    return Running(url, name, page.block_thread, lambda: page.close(verbose=False))
