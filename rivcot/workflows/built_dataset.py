"""What the workflows that write a dataset give back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataset_scripts.record import Notice
    from dataset_scripts.writer import Written


@dataclass(frozen=True)
class BuiltSplit:
    rows: int
    skipped: int
    repairs: int
    partial: dict[str, int]  # the rows that not every format can train on, by cause, the commonest first
    notices: "list[Notice]" = field(repr=False)


@dataclass(frozen=True)
class BuiltDataset:
    out: Path
    splits: dict[str, BuiltSplit]
    counts: dict[str, int]  # what the work itself counted, such as pairs made or boxes moved
    shared_pictures: dict[str, int]  # for each two splits that have pictures in common, how many
    notices: Path | None  # the file that names every skipped or repaired record, if there is any


def built_dataset(out: Path, written: "Written | None", tally: Mapping[str, int] | None = None) -> BuiltDataset:
    """`written` is None for a folder of questions without pictures, which has no splits that could be opened."""
    from ..data.builds import NOTICES

    splits = {}
    for name, own in written.splits.items() if written else ():
        splits[name] = BuiltSplit(own.rows, own.skipped, own.repairs, dict(own.partial.most_common()), own.notices)
    counts = {what: count for what, count in (tally or {}).items() if count}
    noticed = any(split.notices for split in splits.values())
    return BuiltDataset(
        out, splits, counts, written.shared_pictures if written else {}, out / NOTICES if noticed else None
    )
