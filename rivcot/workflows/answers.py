"""`ask` and `app`: one question at a time."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.jobs import job_of
from modeling_rivcot.limits import InputError
from modeling_rivcot.notation import NOTATIONS
from modeling_rivcot.pictures import file_of, held_pictures, is_url
from modeling_rivcot.question import Question
from modeling_rivcot.trace import Trace

from ..inference.engine import Engine
from ..inference.fields import Filled, filled, questions_of
from ..inference.schemas import Field, read_schema
from ..storage.outputs import new_file
from ..storage.resources import DEFAULT_MODEL, public_name
from .idle_settings import check_idle_settings
from .interface import part_of, setting, workflow
from .output_settings import WritesFile
from .shared_settings import MODEL_GROUP, DecodingSettings, LocatorSettings, ModelSettings, ServerSettings

_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


@dataclass(frozen=True)
class AskSettings(DecodingSettings, WritesFile):
    image: object = setting(help="the file or http(s) URL of a picture, a PDF or a TIFF", positional=True, type=str)
    question: str = setting("", "the question's text", positional=True, optional=True)
    also: list[object] = setting([], "a further picture, one for each flag", action="append", metavar="FILE", type=str)
    schema: object = setting(
        None, "a JSON schema of plain fields, which are filled in place of an answer", metavar="FILE.json", type=str
    )
    option: list[str] = setting(
        [], "the options, one for each flag; with none, the answer is free text", action="append", metavar="TEXT"
    )
    save: Path | None = setting(None, "save the picture with its boxes and crops", metavar="FILE.png")
    stream: Callable[..., object] | None = setting(
        None, "called with each new piece of text, and with each Step that ends on a box", cmd=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.schema is not None and (self.option or self.save or self.stream):
            raise InputError("--schema takes no --option and no --save, and is not streamed")
        if self.schema is None and not self.question.strip():
            raise InputError("the question is empty: give one after the picture, or give --schema")
        if self.stream and self.samples > 1:
            raise InputError("only one sample can be streamed")
        if self.save and self.save.suffix.lower() not in _SUFFIXES:
            raise InputError(f"--save needs a name that ends in {', '.join(_SUFFIXES)}")

    def asked(self) -> Question:
        return Question((self.question,), tuple(self.option))


def _fields(schema: object) -> list[Field]:
    try:
        return read_schema(json.loads(Path(schema).read_bytes()) if isinstance(schema, str) else schema)
    except InputError:
        raise
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"the schema {schema!s:.200} cannot be read as JSON: {error}") from None


@workflow(AskSettings)
def ask(settings: AskSettings) -> Trace | Filled:
    """Ask a question about a picture or a document, or fill a schema's fields from it.

    The model is loaded for each call. For many questions, keep what `load_model` gives and call its `reason`.
    """
    fields = [] if settings.schema is None else _fields(settings.schema)
    remote, decoding = bool(settings.base_url), part_of(settings, Decoding)
    questions = questions_of(fields, settings.question, remote=remote) if fields else [settings.asked()]
    sources = [
        file_of(own) if isinstance(own, str) and is_url(own) else own for own in (settings.image, *settings.also)
    ]
    job = replace(job_of({"images": sources, "question": "?"}), question=questions[0])
    pictures = held_pictures(job.sources)  # which refuses what is no picture, before the slow load
    if len(pictures) == 1 and not pictures[0].page:
        job = replace(job, picture=pictures[0]())

    from ..reporting.trace_picture import draw_trace

    engine, stream = part_of(settings, Engine, keeps_merged=True), settings.stream
    if engine.recipe.layout.given:
        raise InputError("the oracle formats need dataset rows, whose `entities` hold the gold boxes")
    check_idle_settings(engine, decoding)
    listener = (lambda event: event is None or stream(event)) if stream else None
    answered = dict(engine.run([replace(job, question=own, listener=listener) for own in questions], decoding))
    traces = [answered[index] for index in range(len(questions))]
    if fields:
        return filled(fields, questions, traces, pictures, decoding.locator_for(engine.recipe))
    if traces[0].error:
        raise InputError(traces[0].error)
    if settings.save:
        with new_file(settings.save) as scratch:
            draw_trace(pictures, job.question, traces[0]).save(scratch)
    return traces[0].about(lambda: job)  # so that a notebook can show it


@dataclass(frozen=True)
class AppSettings(ServerSettings, LocatorSettings, ModelSettings):
    notation: str | None = setting(
        None, "tool offers a stock model the zoom tool", choices=tuple(NOTATIONS), group=MODEL_GROUP
    )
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
    engine.locating(decoding := Decoding(locator=settings.locator))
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
    return RunningApp(url, page.block_thread, lambda: page.close(verbose=False))
