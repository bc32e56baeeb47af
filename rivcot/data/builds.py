"""Building a dataset folder from a source: its parquet files, its card, and the list of what was left out."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

from tqdm import tqdm

from dataset_scripts.record import DATASET_VERSION, Notice, Record
from dataset_scripts.writer import write_dataset

from ..hub.cards import origin_of, write_card
from ..outputs.privacy import without_folders
from ..outputs.writing import new_folder, write_lines
from ..resources import public_name
from .results import BuiltDataset, BuiltSplit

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
) -> BuiltDataset:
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
    built = {
        name: BuiltSplit(own.rows, own.skipped, own.repairs, dict(own.partial.most_common()), own.notices)
        for name, own in written.splits.items()
    }
    return BuiltDataset(out, built, {}, written.shared_pictures, out / NOTICES if notices else None)


def _with_progress(name: str, items: Iterable[Record | Notice]) -> Iterable[Record | Notice]:
    yield from tqdm(items, desc=name, unit=" rows", disable=None, leave=False)


def derive(
    dataset: str, out: Path, splits: Mapping[str, Iterable[Record | Notice]], card: str, **facts: object
) -> BuiltDataset:
    """A dataset that is made from another, whose credit and licence its card keeps."""
    origin, licence = origin_of(dataset)
    return write_built(out, splits, card, licence, origin=origin, parent=public_name(dataset), **facts)
