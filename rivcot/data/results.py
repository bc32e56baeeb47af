"""What the commands that write a dataset give back, and how they print it."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dataset_scripts.reader import is_test
from dataset_scripts.record import Notice
from dataset_scripts.turns import NO_EXPLANATION

logger = logging.getLogger(__name__)
_NOTICES_SHOWN, _CAUSES_SHOWN = 20, 3


@dataclass(frozen=True)
class BuiltSplit:
    rows: int
    skipped: int
    repairs: int
    partial: dict[str, int]  # the rows that not every format can train on, by cause, the commonest first
    notices: list[Notice] = field(repr=False)


@dataclass(frozen=True)
class BuiltDataset:
    out: Path
    splits: dict[str, BuiltSplit]
    counts: dict[str, int]  # what the work itself counted, such as pairs made or boxes moved
    shared_pictures: dict[str, int]  # for each two splits that have pictures in common, how many
    notices: Path | None  # the file that names every skipped or repaired record, if there is any


def show_dataset(dataset: BuiltDataset, *, before_labels: bool = False) -> Iterator[str]:
    if dataset.counts:
        yield "; ".join(f"{count} {what}" for what, count in dataset.counts.items())
    for name, split in dataset.splits.items():
        for notice in [notice for notice in split.notices if notice.skipped][:_NOTICES_SHOWN]:
            logger.warning("Skipped %s record %s: %s", name, notice.id, notice.reason)
        yield f"{name}: {split.rows} rows, {split.skipped} skipped, {split.repairs} repairs"
        reasons = (notice.reason for notice in split.notices if not notice.skipped)
        repairs = Counter(own for own in reasons if not own.endswith(tuple(split.partial)))  # those come below
        yield from (f"  repaired: {rows} ({cause})" for cause, rows in repairs.most_common(_CAUSES_SHOWN))
        partial = dict(split.partial)
        if is_test(name):  # nothing is trained on it
            partial.pop(NO_EXPLANATION, None)
        if before_labels and (rows := partial.pop(NO_EXPLANATION, 0)):
            advice = "`rivcot label` adds the boxes and reasoning to learn (see its --from-answers)"
            yield f"  {rows} of them train `direct` as they are; {advice}"
        for cause, rows in list(partial.items())[:_CAUSES_SHOWN]:
            yield f"  rows that not every format can train on: {rows} ({cause})"
    for words, count in dataset.shared_pictures.items():
        yield f"{words}: {count}; a score on the later split will be too high"
    notices = f" {dataset.notices} names every skipped or repaired record." if dataset.notices else ""
    yield f"Wrote {dataset.out}.{notices}"
