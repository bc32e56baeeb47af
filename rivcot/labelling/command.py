"""`label`: entities and boxes from models."""

import logging
import math
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from itertools import chain
from pathlib import Path

from dataset_scripts.reader import is_test, open_splits
from modeling_rivcot.limits import InputError

from ..commands import command
from ..data.builds import derive
from ..data.results import BuiltDataset, show_dataset
from ..outputs.settings import WritesFolder
from ..resources import public_name
from ..settings import DATASET_HELP, setting
from .settings import Detecting, SearchSettings, StageSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelSettings(SearchSettings, StageSettings, WritesFolder):
    dataset: str = setting(help=DATASET_HELP, positional=True)
    out: Path = setting(help="the labelled dataset's folder", metavar="DIR")
    split: list[str] | None = setting(None, "label and write only these (default: all)", min_length=1)
    from_answers: bool = setting(False, "find where each answer is printed, or is likeliest to a model")

    def __post_init__(self) -> None:
        super().__post_init__()
        other, why = (StageSettings, "does not go with") if self.from_answers else (SearchSettings, "needs")
        self.refuse_changed(other, f"{why} --from-answers", *(own.name for own in fields(Detecting)))

    def outputs(self) -> list[Path]:
        return [] if self.dry_run else [self.out]


@dataclass(frozen=True)
class LabelledDataset(BuiltDataset):
    stages: dict[str, dict[str, int]]  # what each stage counted
    measures: dict[str, dict[str, float]]  # under language_model, detector, boxes, speed and against_former_boxes

    def to_dict(self) -> dict[str, object]:
        """What `label --json` prints."""
        rows = {name: split.rows for name, split in self.splits.items()}
        return {"stages": self.stages, **self.measures, "rows": rows}


@dataclass(frozen=True)
class LabelEstimate:
    """What a language model would be asked."""

    calls: int
    cached: int
    prompt_tokens: int
    completion_tokens: int

    def to_dict(self) -> dict[str, object]:
        """What `label --dry-run --json` prints."""
        return dict(vars(self))

    def __str__(self) -> str:
        tokens = f"{self.prompt_tokens} prompt and {self.completion_tokens} reply tokens"
        return f"About {self.calls} calls, with {tokens}; {self.cached} are cached."


@dataclass(frozen=True)
class SearchEstimate:
    """What `--from-answers` has to do. A question's work is counted in crops, and varies with its picture."""

    questions: int
    cached: int
    least_crops: int
    most_crops: int
    seconds_a_crop: float
    reading_seconds: float  # to recognise the text of every picture

    def to_dict(self) -> dict[str, object]:
        """What `label --from-answers --dry-run --json` prints."""
        return dict(vars(self))

    def __str__(self) -> str:
        seconds = (self.reading_seconds + crops * self.seconds_a_crop for crops in (self.least_crops, self.most_crops))
        cost = f" They take about {' to '.join(dict.fromkeys(str(math.ceil(own / 60)) for own in seconds))} min."
        return f"{self.questions:,} questions to search; {self.cached:,} more are cached." + cost * bool(self.questions)


def _show(result: LabelledDataset | LabelEstimate | SearchEstimate, *_: object) -> Iterator[str]:
    if not isinstance(result, LabelledDataset):
        yield str(result)
        return
    sections: dict[str, Mapping[str, float]] = {**result.stages, **result.measures}
    for name, counts in sections.items():
        listed = "; ".join(f"{count} {what.replace('_', ' ')}" for what, count in counts.items())
        yield f"{name.replace('_', ' ')}: {listed or 'nothing to do'}"
    yield from show_dataset(result)


@command(LabelSettings, _show, "json")
def label(settings: LabelSettings) -> LabelledDataset | LabelEstimate | SearchEstimate:
    """Give a dataset entities, boxes and interleaved explanations."""
    return _from_answers(settings) if settings.from_answers else _in_stages(settings)


def _from_answers(settings: LabelSettings) -> LabelledDataset | SearchEstimate:
    from .answers.from_answers import FromAnswers
    from .answers.searcher import Searcher

    opened = open_splits(settings.dataset, settings.split)
    if not (searched := [name for name in opened if not is_test(name)]):
        raise InputError(f"a test split's answers are never searched, and there is only {', '.join(opened)}")
    labeller = FromAnswers(Searcher(settings), settings)
    estimate = SearchEstimate(*labeller.cost(chain.from_iterable(opened[name].records() for name in searched)))
    if settings.dry_run:
        return estimate
    logger.info("%s", estimate)
    splits = {name: (labeller.run if name in searched else iter)(split.records()) for name, split in opened.items()}
    facts = {"model": labeller.maker, "detector": labeller.detector, "margin": settings.margin, "searched": searched}
    built = derive(settings.dataset, settings.out, splits, "searched.md", **facts)
    labeller.warn_of_few_boxes()
    return LabelledDataset(**vars(built), stages={"search": dict(+labeller.tally)}, measures=labeller.measures())


def _in_stages(settings: LabelSettings) -> LabelledDataset | LabelEstimate:
    from .stages.pipeline import Pipeline

    pipeline, stages = Pipeline(settings), settings.chosen_stages
    opened = open_splits(settings.dataset, settings.split)
    splits = {name: pipeline.run(split.records()) for name, split in opened.items()}
    if settings.dry_run:
        for records in splits.values():
            deque(records, 0)
        usage = pipeline.summary().get("language_model", {})
        return LabelEstimate(*(usage.get(own.name, 0) for own in fields(LabelEstimate)))
    if "locate" in stages:
        _ = pipeline.locator  # a detector that cannot be had is found before any call is paid for
    makers = {"detector": public_name(settings.detector), "llm": settings.llm and public_name(settings.llm)}
    built = derive(settings.dataset, settings.out, splits, "labelled.md", ran=stages, **makers)
    measures = pipeline.summary()
    counted = measures.pop("stages")
    return LabelledDataset(**vars(built), stages=counted, measures=measures)
