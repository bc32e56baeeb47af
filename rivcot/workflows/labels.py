"""`label` and `refine`: entities and boxes from models, and then from people."""

import logging
import math
from collections import Counter, deque
from dataclasses import dataclass, fields
from itertools import chain
from pathlib import Path

from modeling_rivcot.limits import InputError

from ..labelling.stages import DEFAULT_MARGIN, DEFAULT_SEARCHER, DEFAULT_STAGES, STAGES
from ..locators import DEFAULT_DETECTOR
from ..storage.resources import find_config, public_name
from ..wording import Wording
from .built_dataset import BuiltDataset, built_dataset
from .interface import part_of, setting, workflow, workflow_of_kinds
from .output_settings import WritesFolder
from .shared_settings import DATASET_HELP, DEVICE_HELP, DTYPES, LanguageModelSettings

logger = logging.getLogger(__name__)
_DETECTOR, _SEARCH = "the detector", "boxes from the answers alone, in place of the stages"
_OF_THE_SEARCH = ("model", "margin", "scene_size", "crop_size", "dtype")
_OF_THE_STAGES = (
    "stages",
    "vocabulary",
    "language",
    "keep",
    "llm",
    "base_url",
    "text_only",
    "wording",
)


@dataclass(frozen=True)
class LabelSettings(LanguageModelSettings, WritesFolder):
    dataset: str = setting(help=DATASET_HELP, positional=True)
    out: Path = setting(help="the labelled dataset's folder", metavar="DIR")
    split: list[str] | None = setting(None, "label and write only these (default: all)", min_length=1)
    stages: list[str] = setting(
        list(DEFAULT_STAGES), "the stages to run", choices=(*STAGES, "all"), min_length=1, metavar="STAGE"
    )
    relabel: bool = setting(False, "replace the boxes that rows have, and compare with them")
    vocabulary: Path | None = setting(None, "the allowed labels with their synonyms, or driving", metavar="FILE.yaml")
    wording: Path | None = setting(None, "with the prompts that name and interleave", metavar="FILE.yaml")
    language: str = setting("English", "to translate into")
    cache: Path | None = setting(
        None, "of replies, detections and searches (default: ~/.cache/rivcot/label)", metavar="DIR"
    )
    dry_run: bool = setting(False, "estimate the calls and tokens, or a search's time, and write nothing")
    detector: str = setting(DEFAULT_DETECTOR, "OWL-ViT, OWLv2 or GroundingDINO", group=_DETECTOR)
    threshold: float | None = setting(
        None, "the least confidence of a box (default: the detector's own)", group=_DETECTOR
    )
    keep: int = setting(5, "the best boxes of a row", group=_DETECTOR)
    batch_size: int = setting(8, "pictures or crops at a time")
    device: str | None = setting(None, DEVICE_HELP)
    from_answers: bool = setting(False, "find where each answer is printed, or is likeliest to a model", group=_SEARCH)
    model: str = setting(DEFAULT_SEARCHER, "a checkpoint or a Hub name, of any family", group=_SEARCH)
    margin: float = setting(
        DEFAULT_MARGIN,
        "by how much an attention window must raise the answer's log-probability",
        metavar="NATS",
        group=_SEARCH,
    )
    scene_size: int | None = setting(None, "for a stock model (default: about 256)", metavar="PIXELS", group=_SEARCH)
    crop_size: int | None = setting(None, "for a stock model (default: about 384)", metavar="PIXELS", group=_SEARCH)
    dtype: str | None = setting(
        None, "by default bfloat16 on a GPU or CPU that has it, and else float32", choices=DTYPES, group=_SEARCH
    )

    def check_way(self) -> None:
        """Refuse a setting of the other way of labelling."""
        defaults = LabelSettings(self.dataset, out=self.out)
        for name in _OF_THE_STAGES if self.from_answers else _OF_THE_SEARCH:
            if getattr(self, name) != getattr(defaults, name):
                fault = "does not go with" if self.from_answers else "needs"
                raise InputError(f"--{name.replace('_', '-')} {fault} --from-answers")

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
        cost = f" They take about {' to '.join(dict.fromkeys(str(math.ceil(own / 60)) for own in seconds))} minutes."
        return f"{self.questions:,} questions to search; {self.cached:,} more are cached." + cost * bool(self.questions)


@workflow(LabelSettings)
def label(settings: LabelSettings) -> LabelledDataset | LabelEstimate | SearchEstimate:
    """Give a dataset entities, boxes and interleaved explanations."""
    settings.check_way()
    return _from_answers(settings) if settings.from_answers else _in_stages(settings)


def _from_answers(settings: LabelSettings) -> LabelledDataset | SearchEstimate:
    from dataset_scripts.reader import is_test, open_splits

    from ..data.builds import derive
    from ..labelling.from_answers import FromAnswers
    from ..labelling.searcher import Searcher, SearchSettings

    opened = open_splits(settings.dataset, settings.split)
    if not (searched := [name for name in opened if not is_test(name)]):
        raise InputError(f"a test split's answers are never searched, and there is only {', '.join(opened)}")
    searcher = Searcher(part_of(settings, SearchSettings))
    maker, detector = public_name(settings.model), public_name(settings.detector)
    labeller = FromAnswers(searcher, maker, detector, settings.margin, settings.relabel)
    estimate = SearchEstimate(*labeller.cost(chain.from_iterable(opened[name].records() for name in searched)))
    if settings.dry_run:
        return estimate
    logger.info("%s", estimate)
    splits = {name: (labeller.run if name in searched else iter)(split.records()) for name, split in opened.items()}
    facts = {"model": maker, "detector": detector, "margin": settings.margin, "searched": searched}
    written = derive(settings.dataset, settings.out, splits, "searched.md", **facts)
    labeller.warn_of_few_boxes()
    built = built_dataset(settings.out, written)
    return LabelledDataset(**vars(built), stages={"search": dict(+labeller.tally)}, measures=labeller.measures())


def _in_stages(settings: LabelSettings) -> LabelledDataset | LabelEstimate:
    from dataset_scripts.reader import open_splits

    from ..data.builds import derive
    from ..labelling.pipeline import Labelling, Pipeline
    from ..labelling.vocabulary import Vocabulary

    stages = tuple(stage for stage in STAGES if stage in settings.stages or "all" in settings.stages)
    vocabulary = (
        Vocabulary.read(find_config(str(settings.vocabulary), "vocabularies")) if settings.vocabulary else Vocabulary()
    )
    if settings.wording and not settings.llm:
        raise InputError("--wording needs --llm, which is given those prompts")
    own = {"vocabulary": vocabulary, "server": settings.server(), "wording": Wording.read(settings.wording)}
    pipeline = Pipeline(part_of(settings, Labelling, stages=stages, **own))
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
    written = derive(settings.dataset, settings.out, splits, "labelled.md", ran=stages, **makers)
    measures = pipeline.summary()
    counted = measures.pop("stages")
    return LabelledDataset(**vars(built_dataset(settings.out, written)), stages=counted, measures=measures)


@dataclass(frozen=True)
class RefineExportSettings(WritesFolder):
    """Write the rows for a tool, the least confident first."""

    dataset: str = setting(help=DATASET_HELP, positional=True)
    format: str = setting(help="the tool's format", choices=("coco", "label-studio"))
    out: Path = setting(help="the folder for the tool", metavar="DIR")
    split: list[str] | None = setting(None, "only these (default: all)", min_length=1)
    limit: int | None = setting(None, "only this many of the least confident rows")


@dataclass(frozen=True)
class RefineImportSettings(WritesFolder):
    """Write the dataset again with the tool's edits."""

    file: Path = setting(help="COCO JSON, or Label Studio's JSON export", positional=True, metavar="FILE.json")
    dataset: str = setting(help="the one that was exported")
    out: Path = setting(help="the refined dataset's folder", metavar="DIR")


@dataclass(frozen=True)
class ExportedRows:
    out: Path
    rows: int


RefineSettings = RefineExportSettings | RefineImportSettings
WAYS: dict[str, type[RefineSettings]] = {"export": RefineExportSettings, "import": RefineImportSettings}


@workflow_of_kinds(WAYS)
def refine(settings: RefineSettings) -> ExportedRows | BuiltDataset:
    """Correct boxes and labels in Label Studio or any tool for COCO files."""
    from dataset_scripts.reader import open_splits

    from ..data.builds import derive
    from ..labelling.corrections import export_rows, refined_splits

    if isinstance(settings, RefineExportSettings):
        opened = open_splits(settings.dataset, settings.split)
        return ExportedRows(settings.out, export_rows(opened, settings.format, settings.out, settings.limit))
    tally = Counter[str]()
    tool, splits = refined_splits(open_splits(settings.dataset), settings.file, tally)
    written = derive(settings.dataset, settings.out, splits, "refined.md", tool=tool)
    return built_dataset(settings.out, written, tally)
