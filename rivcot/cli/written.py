"""The summary of a dataset that a command wrote."""

import logging
from pathlib import Path
from typing import Any

from .common import printable

logger = logging.getLogger(__name__)
_SHOWN = 20


def print_written(written: Any, out: Path) -> None:
    from ..data.builds import NOTICES

    for name, split in written.splits.items():
        for notice in [notice for notice in split.notices if notice.skipped][:_SHOWN]:
            logger.warning("Skipped %s record %s: %s", name, printable(notice.id), printable(notice.reason))
        print(f"{name}: {split.rows} rows, {split.skipped} skipped, {split.repairs} repairs")
        for cause, rows in split.partial.most_common(3):
            print(f"  rows that not every format can train on: {rows} ({cause})")
    noticed = any(split.notices for split in written.splits.values())
    print(f"Wrote {out}." + (f" {out / NOTICES} names every skipped or repaired record." if noticed else ""))
