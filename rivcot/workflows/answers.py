"""`ask` and `app`: one question at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import cast

from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import PictureSource, load_picture
from modeling_rivcot.question import Question
from modeling_rivcot.retrieval import Decoding, Job
from modeling_rivcot.trace import Trace

from ..inference.engine import Engine
from ..storage.outputs import new_file
from ..storage.resources import DEFAULT_MODEL, public_name
from .idle_settings import check_idle_settings
from .interface import part_of, setting, workflow
from .output_settings import WritesFile
from .shared_settings import DecodingSettings, LocatorSettings, ModelSettings

_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


@dataclass(frozen=True)
class AskSettings(DecodingSettings, WritesFile):
    image: object = setting(help="a picture's file or http(s) URL", positional=True, type=str)
    question: str = setting(help="the question's text", positional=True)
    option: list[str] = setting(
        [], "the options, one for each flag; with none, the answer is free text", action="append", metavar="TEXT"
    )
    save: Path | None = setting(None, "save the picture with its boxes and crops", metavar="FILE.png")
    stream: Callable[..., object] | None = setting(
        None, "called with each new piece of text, and with each Step that ends on a box", cmd=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stream and self.samples > 1:
            raise InputError("only one sample can be streamed")
        if self.save and self.save.suffix.lower() not in _SUFFIXES:
            raise InputError(f"--save needs a name that ends in {', '.join(_SUFFIXES)}")

    def asked(self) -> Question:
        return Question((self.question,), tuple(self.option))


@workflow(AskSettings)
def ask(settings: AskSettings) -> Trace:
    """Ask a question about a picture.

    The model is loaded for each call. For many questions, keep what `load_model` gives and call its `reason`.
    """
    question, decoding = settings.asked(), part_of(settings, Decoding)
    picture = load_picture(cast(PictureSource, settings.image))  # which refuses what is no picture

    from ..reporting.trace_picture import draw_trace

    engine, stream = part_of(settings, Engine, keeps_merged=True), settings.stream
    if engine.recipe.layout.given:
        raise InputError("the oracle formats need dataset rows, whose `entities` hold the gold boxes")
    check_idle_settings(engine, decoding)
    jobs = [Job(picture, question, listener=(lambda event: event is None or stream(event)) if stream else None)]
    trace = dict(engine.run(jobs, decoding))[0]
    if trace.error:
        raise InputError(trace.error)
    if settings.save:
        with new_file(settings.save) as scratch:
            draw_trace(picture, question, trace).save(scratch)
    return trace.about(lambda: Job(picture, question))  # so that a notebook can show it


@dataclass(frozen=True)
class AppSettings(LocatorSettings, ModelSettings):
    host: str = setting("127.0.0.1", "the address to listen on; only this machine reaches the default")
    port: int | None = setting(None, "by default the first free one from 7860")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.port is not None and not 0 < self.port < 2**16:
            raise InputError(f"--port must be from 1 to 65535, not {self.port}")


@dataclass(frozen=True)
class RunningApp:
    url: str
    wait: Callable[[], None] = field(repr=False)  # serves until the process is interrupted
    close: Callable[[], None] = field(repr=False)


@workflow(AppSettings)
def app(settings: AppSettings) -> RunningApp:
    """Ask about pictures in the browser, and watch the boxes and crops arrive.

    The page is served in the background. A script that has nothing else to do calls `wait()` on the result.
    """
    if not find_spec("gradio"):
        raise InputError("the app needs Gradio: run `pip install '.[app]'` in your clone of rivcot")
    from ..reporting.app import LAUNCH, build_app
    from ..reporting.examples import examples

    engine = part_of(settings, Engine)
    if engine.recipe.layout.given:
        raise InputError(f"a model in the format {engine.recipe.format} needs gold entities, which the app cannot give")
    engine.locating(Decoding(locator=settings.locator))
    model, _ = engine.loaded
    model.default_locator = settings.locator
    page = build_app(
        model, public_name(settings.model or DEFAULT_MODEL), examples(any_picture=model.recipe.layout.plain)
    )
    page.launch(
        server_name=settings.host,
        server_port=settings.port,
        share=False,
        quiet=True,
        prevent_thread_lock=True,
        **LAUNCH,
    )
    url = f"{page.protocol}://{page.server_name}:{page.server_port}"
    return RunningApp(url, page.block_thread, lambda: page.close(verbose=False))
