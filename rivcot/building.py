"""Building a dataset folder from a source: its parquet files, its card, and the list of what was left out."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tqdm import tqdm

from dataset_scripts import drivingvqa
from dataset_scripts.raw_files import RawFiles
from dataset_scripts.record import DATASET_VERSION, Notice, Record
from dataset_scripts.scenes import scene_records
from dataset_scripts.writer import Written, write_dataset
from modeling_rivcot.limits import InputError

from .card_writing import write_card
from .outputs import new_folder, write_lines

NOTICES = "notices.jsonl"


def _build(
    out: Path, splits: Mapping[str, Iterable[Record | Notice]], card: str, metadata: dict[str, Any], **facts: Any
) -> Written:
    with new_folder(out) as folder:
        written = write_dataset(folder, {name: _with_progress(name, items) for name, items in splits.items()})
        notices = [{"split": name, **asdict(n)} for name, split in written.splits.items() for n in split.notices]
        write_lines(folder / NOTICES, map(json.dumps, notices))
        metadata = {**metadata, "task_categories": ["visual-question-answering"], "tags": ["rivcot"]}
        facts.update(name=out.resolve().name, splits=written.splits, version=DATASET_VERSION)
        write_card(folder, card, {**metadata, "configs": written.configs}, **facts)
    return written


def _with_progress(name: str, items: Iterable[Record | Notice]) -> Iterable[Record | Notice]:
    yield from tqdm(items, desc=name, unit=" rows", disable=None, leave=False)


def build_drivingvqa(source: Path | None, out: Path, holdout: float = 0.0) -> Written:
    with RawFiles(source or drivingvqa.download()) as files:
        items = drivingvqa.read_items(files, holdout)
        splits = {name: drivingvqa.convert(raw, files) for name, raw in items.items()}
        origin = source.resolve().name if source else None
        return _build(
            out, splits, "drivingvqa.md", {}, source=origin, revision=drivingvqa.HUB_REVISION, holdout=holdout
        )


def build_scenes(out: Path, counts: Mapping[str, int], seed: int = 0) -> Written:
    if min(counts.values()) < 0 or not any(counts.values()):
        raise InputError("the numbers of scenes must not be negative, nor all zero")
    splits = {name: scene_records(seed, name, count) for name, count in counts.items() if count}
    return _build(out, splits, "scenes.md", {"license": "apache-2.0"}, seed=seed)
