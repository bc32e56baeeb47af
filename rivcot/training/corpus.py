"""The rows of a run, each checked and measured before training starts."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from datasets import Dataset, Image
from tqdm import tqdm

from dataset_scripts.reader import Split
from dataset_scripts.record import Record
from modeling_rivcot.boxes import Size
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.renderer import IGNORED, Renderer

from .samples import Augmentation, Sample, drill, make_sample

logger = logging.getLogger(__name__)


class Corpus:
    """Memory-mapped records. The trainer shuffles small rows that point here, and the collator follows them."""

    def __init__(self, renderer: Renderer, augmentation: Augmentation, seed: int, scratch: Path) -> None:
        self.renderer, self.augmentation, self.seed, self.scratch = renderer, augmentation, seed, scratch
        self.tables: list[tuple[Dataset, Augmentation]] = []
        self.skipped = 0

    def _sample(self, record: Record, row: Mapping[str, Any]) -> Sample:
        seed = f"{self.seed}/{row['table']}/{record.id}/{row['copy']}"
        sample = make_sample(record, (row["width"], row["height"]), self.renderer, self.tables[row["table"]][1], seed)
        return drill(sample) if row["drill"] else sample

    def __getitem__(self, row: Mapping[str, Any]) -> tuple[Record, Sample]:
        record = Record.from_row(self.tables[row["table"]][0][row["index"]])
        return record, self._sample(record, row)

    def add(self, splits: Sequence[tuple[str, Split, int]], max_length: int, *, augment: bool) -> Dataset:
        """The pointer rows for some (name, split, copies). Unusable records are named, counted and left out."""
        rows: list[dict[str, Any]] = []
        too_long: list[tuple[int, str]] = []
        sizes: dict[bytes, Size] = {}
        for name, split, copies in splits:
            table = Dataset.from_parquet([str(path) for path in split.files], cache_dir=str(self.scratch))
            table = table.cast_column("image", Image(decode=False))
            self.tables.append((table, self.augmentation if augment else Augmentation()))
            records = tqdm(split.records(), f"Checking {name}", len(table), leave=False, disable=None)
            for index, record in enumerate(records):
                try:
                    if (digest := hashlib.sha256(record.image).digest()) not in sizes:
                        sizes[digest] = load_picture(record.image).size
                    measured = [row for copy in range(copies) for row in self._rows(record, sizes[digest], index, copy)]
                except InputError as error:
                    logger.warning("Skipped row %s of %s: %s", record.id, name, error)
                    self.skipped += 1
                    continue
                rows += measured
                if (length := max(row["length"] for row in measured)) > max_length:
                    too_long.append((length, f"row {record.id} of {name}"))
        if too_long:
            length, which = max(too_long)
            raise InputError(
                f"{which} needs {length} tokens, and the limit is {max_length} (rows past it: {len(too_long)}). "
                "A cut would lose a picture or the answer: raise max_length, or lower scene_size and crop_size"
            )
        if not rows:
            raise InputError(f"no row of {', '.join(name for name, _, _ in splits)} can be trained on")
        return Dataset.from_list(rows)

    def _rows(self, record: Record, size: Size, index: int, copy: int) -> list[dict[str, Any]]:
        place = {"table": len(self.tables) - 1, "index": index, "copy": copy}
        whole = self._measure(record, {**place, "width": size[0], "height": size[1], "drill": False})
        drills = self.tables[-1][1].box_drills
        if drills and len(self._sample(record, whole).turns) == 1:  # no turn ends on a box
            drills = 0
        return [whole, *(self._measure(record, {**whole, "drill": True}) for _ in range(drills))]

    def _measure(self, record: Record, row: dict[str, Any]) -> dict[str, Any]:
        sample = self._sample(record, row)
        ids, labels = self.renderer.conversation(sample.question, sample.turns, sample.entities, sample.size)
        supervised = len(labels) - labels.count(IGNORED)
        return {**row, "length": len(ids), "supervised": supervised, "pictures": 1 + len(sample.regions)}
