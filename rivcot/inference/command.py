"""`ask` and `predict`: the answer to one question, and to every question of a split."""

import json
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from dataset_scripts.reader import open_split
from modeling_rivcot.configuration_rivcot import CROP_MODES, Decoding
from modeling_rivcot.jobs import job_of
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import file_of, held_pictures, is_url
from modeling_rivcot.question import Question
from modeling_rivcot.trace import Trace

from ..commands import command
from ..counterfactual.coct.settings import PromptingSettings
from ..outputs.settings import WritesFile
from ..outputs.writing import new_file
from ..settings import DATASET_HELP, setting
from .fields import Filled, filled, questions_of
from .idle_settings import check_idle_settings
from .printing import StepPrinter, answer_lines, field_lines
from .remote.usage import usage_in_words
from .schemas import Field, read_schema
from .settings import SamplingSettings

if TYPE_CHECKING:
    from .predictions import Predictions

logger = logging.getLogger(__name__)
_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


@dataclass(frozen=True)
class AskSettings(SamplingSettings, WritesFile):
    image: object = setting(help="the file or http(s) URL of a picture, a PDF or a TIFF", positional=True)
    question: str = setting("", "the question's text", positional=True)
    also: list[object] = setting([], "a further picture, one for each flag", action="append", metavar="FILE")
    schema: object = setting(
        None, "a JSON schema of plain fields, which are filled in place of an answer", metavar="FILE.json"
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

    def on_terminal(self) -> Self:
        return self if self.samples > 1 or self.schema else replace(self, stream=StepPrinter())


def _show_answer(result: Trace | Filled, settings: AskSettings, _: str) -> Iterator[str]:
    if isinstance(result, Filled):
        yield from field_lines(result)
    else:
        yield "" if settings.stream else result.text
        yield from answer_lines(settings.asked(), result)
    if used := usage_in_words(result.usage):
        logger.info(used)
    if settings.save:
        logger.info("Saved %s.", settings.save)


def _fields(schema: object) -> list[Field]:
    try:
        return read_schema(json.loads(Path(schema).read_bytes()) if isinstance(schema, str) else schema)
    except InputError:
        raise
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"the schema {schema!s:.200} cannot be read as JSON: {error}") from None


@command(AskSettings, _show_answer, "json")
def ask(settings: AskSettings) -> Trace | Filled:
    """Ask a question about a picture or a document, or fill a schema's fields from it.

    The model is loaded for each call. For many questions, keep what `load_model` gives and call its `reason`.
    """
    fields = [] if settings.schema is None else _fields(settings.schema)
    remote, decoding = bool(settings.base_url), settings.decoding()
    questions = questions_of(fields, settings.question, remote=remote) if fields else [settings.asked()]
    sources = [
        file_of(own) if isinstance(own, str) and is_url(own) else own for own in (settings.image, *settings.also)
    ]
    job = replace(job_of({"images": sources, "question": "?"}), question=questions[0])
    pictures = held_pictures(job.sources)  # which refuses what is no picture, before the slow load
    if len(pictures) == 1 and not pictures[0].page:
        job = replace(job, picture=pictures[0]())

    from ..reporting.trace_picture import draw_trace

    engine, stream = settings.engine(keeps_merged=True), settings.stream
    engine.refuse_oracle("only a dataset")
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
class PredictSettings(PromptingSettings, WritesFile):
    dataset: str = setting(help=DATASET_HELP, positional=True)
    split: str = setting(help="the split to answer")
    out: Path = setting(help="the prediction file", metavar="FILE.jsonl")
    crops: str = setting(Decoding.crops, "what follows a box", choices=CROP_MODES)
    shift: float = setting(Decoding.shift, "move each crop by this share of its side", metavar="SHARE")

    def decoding(self) -> Decoding:
        return replace(super().decoding(), crops=self.crops, shift=self.shift)


@command(PredictSettings, lambda result, *_: [str(result)] * bool(result))
def predict(settings: PredictSettings) -> "Predictions | None":
    """Answer every question of a split; resumes, and shards under torchrun.

    Under torchrun, every process but the first gives None.
    """
    from . import predictions

    decoding, engine = settings.decoding(), settings.engine()
    split = open_split(settings.dataset, settings.split)
    prompter = settings.method_for(split)
    check_idle_settings(engine, decoding, examples=settings.examples is not None)
    return predictions.predict(split, settings.out, engine, decoding, prompter=prompter)
