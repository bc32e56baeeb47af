"""`build`: a dataset from one of the sources."""

from dataclasses import dataclass
from pathlib import Path

from dataset_scripts.box_conventions import CONVENTIONS
from dataset_scripts.sources.table.answers import ANSWER_KINDS
from modeling_rivcot.limits import InputError

from ..wording import Wording
from .built_dataset import BuiltDataset, built_dataset
from .interface import part_of, setting, workflow_of_kinds
from .output_settings import WritesFolder
from .pairs import CobraSettings, build_pairs

_OUT = "the dataset's folder"


@dataclass(frozen=True)
class DrivingVqaSettings(WritesFolder):
    """DrivingVQA, or anything in its raw format."""

    source: Path | None = setting(None, "a folder or zip with train.json and test.json (default: download)")
    out: Path = setting(Path("drivingvqa"), _OUT, metavar="DIR")
    holdout: float = setting(0.0, "make this last share of the training pictures a validation split", metavar="SHARE")
    wording: Path | None = setting(None, "with the line that says which vehicle is driven", metavar="FILE.yaml")


@dataclass(frozen=True)
class SceneSettings(WritesFolder):
    """Drawn road scenes with exact boxes."""

    out: Path = setting(Path("scenes"), _OUT, metavar="DIR")
    train: int = setting(400, "scenes in that split")
    validation: int = setting(50, "scenes in that split")
    test: int = setting(100, "scenes in that split")
    seed: int = setting(0, "the seed for drawing")


@dataclass(frozen=True)
class AokvqaSettings(WritesFolder):
    """A-OKVQA, from its JSON with COCO's photos, or from parquet."""

    source: list[Path] = setting([], "files or their folder (default: download)")
    coco: Path | None = setting(None, "for JSON: the folder with train2017, val2017, test2017", metavar="DIR")
    direct: bool = setting(False, "ask for direct answers, without the choices")
    out: Path = setting(Path("aokvqa"), _OUT, metavar="DIR")


@dataclass(frozen=True)
class TableSettings(WritesFolder):
    """Your own CSV, TSV, XLSX, JSON, JSONL or parquet file, conversations, or a Hugging Face dataset."""

    file: object = setting(
        help="a file, a dataset's folder or Hub name, or in Python a Dataset; with conversations, or with the columns "
        "image, question, answer; and perhaps id, split, explanation, entities, context, kind, and the options as "
        "A, B, ... or as one list, options",
        positional=True,
        type=str,
    )
    out: Path | None = setting(None, f"{_OUT} (default: the file's name without its suffix)", metavar="DIR")
    images: Path | None = setting(None, "where picture paths start (default: the file's folder)", metavar="DIR")
    column: list[str] | dict[str, str] = setting(
        [],
        "a column's header in the file, such as image=Photo or answer=reward.truth",
        action="append",
        type=str,
        metavar="NAME=HEADER",
    )
    boxes: str | None = setting(None, "how boxes are written", choices=tuple(CONVENTIONS), metavar="CONVENTION")
    annotations: Path | None = setting(None, "COCO's annotations of the pictures, for the boxes", metavar="FILE.json")
    answers: str | None = setting(
        None, "how answers are written, if not as letters or an option's text", choices=ANSWER_KINDS, metavar="KIND"
    )
    sheet: str | None = setting(None, "a workbook's sheet, the key of a JSON file's rows, or a dataset's config")
    encoding: str | None = setting(None, "such as cp1250 (default: it is detected)")
    credit: str | None = setting(None, "for the card: who made the pictures and the labels", metavar="TEXT")
    license: str | None = setting(None, "for the card, such as cc-by-4.0", metavar="ID")

    def outputs(self) -> list[Path]:
        if self.out:
            return [self.out]
        if not isinstance(self.file, str) or Path(Path(self.file).stem).resolve() == Path(self.file).resolve():
            raise InputError("give --out, a new folder for the dataset")
        return [Path(Path(self.file).stem)]

    def inputs(self) -> list[Path]:
        splits = self.file.values() if isinstance(self.file, dict) else [self.file]
        loaded = (Path(own["filename"]) for split in splits for own in getattr(split, "cache_files", ()))
        return [*super().inputs(), *loaded]


@dataclass(frozen=True)
class VisualCotSettings(WritesFolder):
    """Visual-CoT's JSONL files."""

    files: list[Path] = setting(help="one or more", positional=True, min_length=1, metavar="FILE.jsonl")
    images: Path | None = setting(None, "where picture paths start (default: the first file's folder)", metavar="DIR")
    split: str = setting("train", "the split that they make", choices=("train", "validation", "test"))
    out: Path = setting(Path("visual_cot"), _OUT, metavar="DIR")


@dataclass(frozen=True)
class VstarSettings(WritesFolder):
    """V*Bench, with its options shuffled."""

    source: Path = setting(help="a folder or zip with a JSON file beside each picture", positional=True)
    seed: int = setting(0, "the seed for shuffling")
    out: Path = setting(Path("vstar"), _OUT, metavar="DIR")


@dataclass(frozen=True)
class VcrSettings(WritesFolder):
    """Visual Commonsense Reasoning, as one question for the answer and one for the rationale."""

    source: Path = setting(help="the folder with vcr1annots.zip and vcr1images.zip, or with what they hold")
    split: list[str] = setting(["validation"], "the splits to build", choices=("train", "validation"), min_length=1)
    out: Path = setting(Path("vcr"), _OUT, metavar="DIR")


@dataclass(frozen=True)
class CvqaSettings(WritesFolder):
    """C-VQA, as pairs of an original and a counterfactual question."""

    source: Path = setting(help="a folder or zip with its CSV files of questions, and their pictures")
    out: Path = setting(Path("cvqa"), _OUT, metavar="DIR")


@dataclass(frozen=True)
class BingoSettings(WritesFolder):
    """Bingo, whose open answers need a judge."""

    source: Path = setting(help="a folder or zip with annotation.jsonl, and the pictures' folders beside it")
    out: Path = setting(Path("bingo"), _OUT, metavar="DIR")


@dataclass(frozen=True)
class GqaSettings(WritesFolder):
    """A sample of GQA's questions with their programs, as examples for `predict --prompting gqa`."""

    source: Path = setting(help="a file of questions, such as train_balanced_questions.json", metavar="FILE.json")
    images: Path = setting(help="the folder with a picture ID.jpg for each image id", metavar="DIR")
    scene_graphs: Path | None = setting(None, "for the facts, such as train_sceneGraphs.json", metavar="FILE.json")
    limit: int = setting(2000, "the questions in the sample")
    seed: int = setting(0, "the seed for sampling")
    out: Path = setting(Path("gqa"), _OUT, metavar="DIR")


BuildSettings = (
    DrivingVqaSettings
    | SceneSettings
    | AokvqaSettings
    | TableSettings
    | VisualCotSettings
    | VstarSettings
    | VcrSettings
    | CvqaSettings
    | BingoSettings
    | GqaSettings
    | CobraSettings
)
SOURCES: dict[str, type[BuildSettings]] = {
    "drivingvqa": DrivingVqaSettings,
    "scenes": SceneSettings,
    "aokvqa": AokvqaSettings,
    "table": TableSettings,
    "visual-cot": VisualCotSettings,
    "vstar": VstarSettings,
    "vcr": VcrSettings,
    "cvqa": CvqaSettings,
    "bingo": BingoSettings,
    "gqa": GqaSettings,
    "cobra": CobraSettings,
}


def _build_table(settings: TableSettings) -> BuiltDataset:
    from dataset_scripts.sources.table import TableSource
    from dataset_scripts.sources.table.columns import headers_of

    from ..data.builds import build_table

    file = Path(settings.file) if isinstance(settings.file, str) else settings.file
    table = part_of(settings, TableSource, file=file, headers=headers_of(settings.column))
    [out] = settings.outputs()
    return built_dataset(out, build_table(table, out, settings.credit, settings.license))


def _build_gqa(settings: GqaSettings) -> BuiltDataset:
    from dataset_scripts.picture_paths import PictureFolder
    from dataset_scripts.sources import gqa

    from ..cobra.sources import gqa_facts
    from ..data.builds import build_gqa

    pictures, graphs = PictureFolder(settings.images), settings.scene_graphs
    items = gqa.sample(settings.source, settings.limit, settings.seed)
    facts = gqa_facts(graphs) if graphs else None
    written = build_gqa(items, pictures, facts, settings.out, settings.source.name, settings.seed)
    return built_dataset(settings.out, written)


@workflow_of_kinds(SOURCES)
def build(settings: BuildSettings) -> BuiltDataset:
    """Build a dataset."""
    from ..data import builds

    match settings:
        case TableSettings():
            return _build_table(settings)
        case GqaSettings():
            return _build_gqa(settings)
        case CobraSettings():
            return build_pairs(settings)
        case DrivingVqaSettings():
            written = builds.build_drivingvqa(
                settings.source, settings.out, settings.holdout, Wording.read(settings.wording).context
            )
        case SceneSettings():
            counts = {"train": settings.train, "validation": settings.validation, "test": settings.test}
            written = builds.build_scenes(settings.out, counts, settings.seed)
        case AokvqaSettings():
            written = builds.build_aokvqa(settings.source, settings.coco, settings.out, settings.direct)
        case VisualCotSettings():
            written = builds.build_visual_cot(settings.files, settings.images, settings.split, settings.out)
        case VstarSettings():
            written = builds.build_vstar(settings.source, settings.out, settings.seed)
        case VcrSettings():
            written = builds.build_vcr(settings.source, settings.out, settings.split)
        case CvqaSettings():
            written = builds.build_cvqa(settings.source, settings.out)
        case BingoSettings():
            written = builds.build_bingo(settings.source, settings.out)
    return built_dataset(settings.out, written)
