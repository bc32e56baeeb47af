"""Building a dataset folder from a source: its parquet files, its card, and the list of what was left out."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

from tqdm import tqdm

from dataset_scripts.picture_paths import PictureFolder
from dataset_scripts.raw_files import RawFiles
from dataset_scripts.reader import in_order
from dataset_scripts.record import DATASET_VERSION, Notice, Record
from dataset_scripts.sources import aokvqa, bingo, cvqa, drivingvqa, gqa, vcr, visual_cot, vstar
from dataset_scripts.sources.scenes import scene_records
from dataset_scripts.sources.table import TableSource
from dataset_scripts.writer import Written, write_dataset
from modeling_rivcot.limits import InputError

from ..hub.cards import origin_of, write_card
from ..storage.outputs import new_folder, write_lines
from ..storage.privacy import without_folders
from ..storage.resources import public_name

NOTICES = "notices.jsonl"
_MADE = {
    "filter": "the check that a question needs its picture",
    "translate": "translations",
    "name": "the entities' names",
    "search": "the choice of whether to look closer",
    "locate": "boxes",
    "weave": "the boxes' places in the explanation",
    "paint": "the edited pictures",
    "check": "the check that an edit took",
    "refine": "edits to boxes and labels",
}


def write_built(
    out: Path,
    splits: Mapping[str, Iterable[Record | Notice]],
    card: str,
    metadata: Mapping[str, object],
    **facts: object,
) -> Written:
    with new_folder(out) as folder:
        written = write_dataset(folder, {name: _with_progress(name, items) for name, items in splits.items()})
        notices = [
            {"split": name, **asdict(own), "id": without_folders(own.id), "reason": without_folders(own.reason)}
            for name, split in written.splits.items()
            for own in split.notices
        ]
        write_lines(folder / NOTICES, map(json.dumps, notices))
        metadata = {**metadata, "task_categories": ["visual-question-answering"], "tags": ["rivcot"]}
        facts.update(name=out.resolve().name, splits=written.splits, version=DATASET_VERSION)
        facts.update(made_by=sum((split.made_by for split in written.splits.values()), Counter()), stages=_MADE)
        write_card(folder, card, {**metadata, "configs": written.configs}, **facts)
    return written


def _with_progress(name: str, items: Iterable[Record | Notice]) -> Iterable[Record | Notice]:
    yield from tqdm(items, desc=name, unit=" rows", disable=None, leave=False)


def build_drivingvqa(source: Path | None, out: Path, holdout: float = 0.0, context: str | None = None) -> Written:
    with RawFiles(source or drivingvqa.download()) as files:
        items = drivingvqa.read_items(files, holdout)
        splits = {name: drivingvqa.convert(raw, files, context) for name, raw in items.items()}
        origin = source.resolve().name if source else None
        return write_built(
            out, splits, "drivingvqa.md", {}, source=origin, revision=drivingvqa.HUB_REVISION, holdout=holdout
        )


def build_scenes(out: Path, counts: Mapping[str, int], seed: int = 0) -> Written:
    if min(counts.values()) < 0 or not any(counts.values()):
        raise InputError("the numbers of scenes must not be negative, nor all zero")
    splits = {name: scene_records(seed, name, count) for name, count in counts.items() if count}
    return write_built(out, splits, "scenes.md", {"license": "apache-2.0"}, seed=seed)


def build_aokvqa(sources: list[Path], coco: Path | None, out: Path, direct: bool = False) -> Written:
    splits = aokvqa.read_splits(sources or [aokvqa.download()], coco, direct)
    return write_built(out, splits, "aokvqa.md", {}, direct=direct)


def build_table(table: TableSource, out: Path, credit: str | None = None, licence: str | None = None) -> Written:
    if licence and not re.fullmatch(r"[a-z0-9.-]+", licence := licence.lower()):
        raise InputError("--license takes one of the Hub's identifiers, such as cc-by-4.0")
    metadata = {"license": licence} if licence else {}
    return write_built(out, table.splits(), "table.md", metadata, file=table.name, credit=credit, licence=licence)


def build_visual_cot(files: list[Path], images: Path | None, split: str, out: Path) -> Written:
    if missing := [file for file in files if not file.is_file()]:
        raise InputError(f"there is no file {missing[0]}")
    records = visual_cot.read_records(files, PictureFolder(images or files[0].parent))
    return write_built(out, {split: records}, "visual_cot.md", {}, files=[file.name for file in files])


def build_vstar(source: Path, out: Path, seed: int = 0) -> Written:
    with RawFiles(source) as files:
        return write_built(out, {"test": vstar.read_records(files, seed)}, "vstar.md", {}, seed=seed)


def build_vcr(source: Path, out: Path, splits: Iterable[str]) -> Written:
    with RawFiles(source) as files:
        return write_built(out, {split: vcr.read_records(files, split) for split in in_order(splits)}, "vcr.md", {})


def build_cvqa(source: Path, out: Path) -> Written:
    with RawFiles(source) as files:
        return write_built(out, cvqa.read_splits(files), "cvqa.md", {})


def build_bingo(source: Path, out: Path) -> Written:
    with RawFiles(source) as files:
        return write_built(out, {"test": bingo.read_records(files)}, "bingo.md", {})


def build_gqa(
    items: Mapping[str, object], pictures: PictureFolder, facts: gqa.Facts | None, out: Path, file: str, seed: int
) -> Written:
    return write_built(out, {"train": gqa.read_records(items, pictures, facts)}, "gqa.md", {}, file=file, seed=seed)


def derive(
    dataset: str, out: Path, splits: Mapping[str, Iterable[Record | Notice]], card: str, **facts: object
) -> Written:
    """A dataset that is made from another, whose credit and licence its card keeps."""
    origin, licence = origin_of(dataset)
    return write_built(out, splits, card, licence, origin=origin, parent=public_name(dataset), **facts)
