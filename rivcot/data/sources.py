"""The sources of `rivcot build`: each one's settings, and how its reader is called."""

import re
from dataclasses import dataclass
from pathlib import Path

from dataset_scripts.box_conventions import CONVENTIONS
from dataset_scripts.picture_paths import PictureFolder
from dataset_scripts.raw_files import RawFiles
from dataset_scripts.reader import in_order
from dataset_scripts.sources import aokvqa, bingo, cvqa, drivingvqa, gqa, vcr, visual_cot, vstar
from dataset_scripts.sources.scenes import scene_records
from dataset_scripts.sources.table import TableSource
from dataset_scripts.sources.table.answers import ANSWER_KINDS
from dataset_scripts.sources.table.columns import headers_of
from modeling_rivcot.limits import InputError

from ..outputs.settings import WritesFolder
from ..settings import setting
from ..wording import Wording
from .builds import write_built
from .results import BuiltDataset

_OUT = "the dataset's folder"


@dataclass(frozen=True)
class DrivingVqaSettings(WritesFolder):
    """DrivingVQA, or anything in its raw format."""

    source: Path | None = setting(None, "a folder or zip with train.json and test.json (default: download)")
    out: Path = setting(Path("drivingvqa"), _OUT, metavar="DIR")
    holdout: float = setting(0.0, "make this last share of the training pictures a validation split", metavar="SHARE")
    wording: Path | None = setting(None, "with the line that says which vehicle is driven", metavar="FILE.yaml")

    def build(self) -> BuiltDataset:
        context, origin = Wording.read(self.wording).context, self.source.resolve().name if self.source else None
        with RawFiles(self.source or drivingvqa.download()) as files:
            items = drivingvqa.read_items(files, self.holdout)
            splits = {name: drivingvqa.convert(raw, files, context) for name, raw in items.items()}
            facts = {"source": origin, "revision": drivingvqa.HUB_REVISION, "holdout": self.holdout}
            return write_built(self.out, splits, "drivingvqa.md", {}, **facts)


@dataclass(frozen=True)
class SceneSettings(WritesFolder):
    """Drawn road scenes with exact boxes."""

    out: Path = setting(Path("scenes"), _OUT, metavar="DIR")
    train: int = setting(400, "scenes in that split")
    validation: int = setting(50, "scenes in that split")
    test: int = setting(100, "scenes in that split")
    seed: int = setting(0, "the seed for drawing")

    def build(self) -> BuiltDataset:
        counts = {"train": self.train, "validation": self.validation, "test": self.test}
        if min(counts.values()) < 0 or not any(counts.values()):
            raise InputError("the numbers of scenes must not be negative, nor all zero")
        splits = {name: scene_records(self.seed, name, count) for name, count in counts.items() if count}
        return write_built(self.out, splits, "scenes.md", {"license": "apache-2.0"}, seed=self.seed)


@dataclass(frozen=True)
class AokvqaSettings(WritesFolder):
    """A-OKVQA, from its JSON with COCO's photos, or from parquet."""

    source: list[Path] = setting([], "files or their folder (default: download)")
    coco: Path | None = setting(None, "for JSON: the folder with train2017, val2017, test2017", metavar="DIR")
    direct: bool = setting(False, "ask for direct answers, without the choices")
    out: Path = setting(Path("aokvqa"), _OUT, metavar="DIR")

    def build(self) -> BuiltDataset:
        splits = aokvqa.read_splits(self.source or [aokvqa.download()], self.coco, self.direct)
        return write_built(self.out, splits, "aokvqa.md", {}, direct=self.direct)


@dataclass(frozen=True)
class TableSettings(WritesFolder):
    """Your own CSV, TSV, XLSX, JSON, JSONL or parquet file, conversations, or a Hugging Face dataset."""

    file: object = setting(
        help="a file, a dataset's folder or Hub name, or in Python a Dataset; with conversations, or with the columns "
        "image, question, answer; and perhaps id, split, explanation, entities, context, kind, and the options as "
        "A, B, ... or as one list, options",
        positional=True,
    )
    out: Path | None = setting(None, f"{_OUT} (default: the file's name without its suffix)", metavar="DIR")
    images: Path | None = setting(None, "where picture paths start (default: the file's folder)", metavar="DIR")
    column: list[str] | dict[str, str] = setting(
        [],
        "a column's header in the file, such as image=Photo or answer=reward.truth",
        action="append",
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

    def build(self) -> BuiltDataset:
        if (licence := self.license and self.license.lower()) and not re.fullmatch(r"[a-z0-9.-]+", licence):
            raise InputError("--license takes one of the Hub's identifiers, such as cc-by-4.0")
        file, headers = Path(self.file) if isinstance(self.file, str) else self.file, headers_of(self.column)
        table = TableSource(
            file, self.images, headers, self.boxes, self.answers, self.sheet, self.encoding, self.annotations
        )
        facts = {"file": table.name, "credit": self.credit, "licence": licence}
        return write_built(
            self.outputs()[0], table.splits(), "table.md", {"license": licence} if licence else {}, **facts
        )


@dataclass(frozen=True)
class VisualCotSettings(WritesFolder):
    """Visual-CoT's JSONL files."""

    files: list[Path] = setting(help="one or more", positional=True, min_length=1, metavar="FILE.jsonl")
    images: Path | None = setting(None, "where picture paths start (default: the first file's folder)", metavar="DIR")
    split: str = setting("train", "the split that they make", choices=("train", "validation", "test"))
    out: Path = setting(Path("visual_cot"), _OUT, metavar="DIR")

    def build(self) -> BuiltDataset:
        if missing := [file for file in self.files if not file.is_file()]:
            raise InputError(f"there is no file {missing[0]}")
        records = visual_cot.read_records(self.files, PictureFolder(self.images or self.files[0].parent))
        return write_built(self.out, {self.split: records}, "visual_cot.md", {}, files=[own.name for own in self.files])


@dataclass(frozen=True)
class VstarSettings(WritesFolder):
    """V*Bench, with its options shuffled."""

    source: Path = setting(help="a folder or zip with a JSON file beside each picture", positional=True)
    seed: int = setting(0, "the seed for shuffling")
    out: Path = setting(Path("vstar"), _OUT, metavar="DIR")

    def build(self) -> BuiltDataset:
        with RawFiles(self.source) as files:
            return write_built(self.out, {"test": vstar.read_records(files, self.seed)}, "vstar.md", {}, seed=self.seed)


@dataclass(frozen=True)
class VcrSettings(WritesFolder):
    """Visual Commonsense Reasoning, as one question for the answer and one for the rationale."""

    source: Path = setting(help="the folder with vcr1annots.zip and vcr1images.zip, or with what they hold")
    split: list[str] = setting(["validation"], "the splits to build", choices=("train", "validation"), min_length=1)
    out: Path = setting(Path("vcr"), _OUT, metavar="DIR")

    def build(self) -> BuiltDataset:
        with RawFiles(self.source) as files:
            splits = {split: vcr.read_records(files, split) for split in in_order(self.split)}
            return write_built(self.out, splits, "vcr.md", {})


@dataclass(frozen=True)
class CvqaSettings(WritesFolder):
    """C-VQA, as pairs of an original and a counterfactual question."""

    source: Path = setting(help="a folder or zip with its CSV files of questions, and their pictures")
    out: Path = setting(Path("cvqa"), _OUT, metavar="DIR")

    def build(self) -> BuiltDataset:
        with RawFiles(self.source) as files:
            return write_built(self.out, cvqa.read_splits(files), "cvqa.md", {})


@dataclass(frozen=True)
class BingoSettings(WritesFolder):
    """Bingo, whose open answers need a judge."""

    source: Path = setting(help="a folder or zip with annotation.jsonl, and the pictures' folders beside it")
    out: Path = setting(Path("bingo"), _OUT, metavar="DIR")

    def build(self) -> BuiltDataset:
        with RawFiles(self.source) as files:
            return write_built(self.out, {"test": bingo.read_records(files)}, "bingo.md", {})


@dataclass(frozen=True)
class GqaSettings(WritesFolder):
    """A sample of GQA's questions with their programs, as examples for `predict --prompting gqa`."""

    source: Path = setting(help="a file of questions, such as train_balanced_questions.json", metavar="FILE.json")
    images: Path = setting(help="the folder with a picture ID.jpg for each image id", metavar="DIR")
    scene_graphs: Path | None = setting(None, "for the facts, such as train_sceneGraphs.json", metavar="FILE.json")
    limit: int = setting(2000, "the questions in the sample")
    seed: int = setting(0, "the seed for sampling")
    out: Path = setting(Path("gqa"), _OUT, metavar="DIR")

    def build(self) -> BuiltDataset:
        from ..counterfactual.cobra.sources import gqa_facts

        pictures, items = PictureFolder(self.images), gqa.sample(self.source, self.limit, self.seed)
        records = gqa.read_records(items, pictures, gqa_facts(self.scene_graphs) if self.scene_graphs else None)
        return write_built(self.out, {"train": records}, "gqa.md", {}, file=self.source.name, seed=self.seed)
