"""The builder for a user's own table: CSV, TSV, XLSX, JSON or JSON lines."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from modeling_rivcot.limits import InputError

from ...picture_paths import PictureFolder
from ...reader import in_order
from ...record import Notice, Record, converted
from .columns import Columns, Row
from .files import read_rows
from .values import answer_style, entity_entries, record_of, text_of

logger = logging.getLogger(__name__)
_SPLITS = {**dict.fromkeys(("val", "valid", "dev"), "validation"), "training": "train", "testing": "test"}


@dataclass(frozen=True)
class TableSource:
    file: Path
    images: Path | None = None  # default: the file's folder
    headers: dict[str, str] = field(default_factory=dict)  # our column's name, and the file's
    boxes: str | None = None
    answers: str | None = None
    sheet: str | None = None
    encoding: str | None = None

    def _rows(self, columns: Columns) -> Iterator[Row]:
        return read_rows(self.file, columns, self.sheet, self.encoding)

    def splits(self) -> dict[str, Iterator[Record | Notice]]:
        """The file is read once to check it, and then once for each split, so that no row is held."""
        columns, names, answers = Columns(self.headers), set(), Counter[str]()
        for row in self._rows(columns):
            names.add(_split(row) or "train")
            answers[answer_style(row.cells)] += 1
            if not self.boxes and _has_boxes(row):
                raise InputError(
                    f"{row.place} has boxes, and their convention is never guessed: give --boxes, such as pixel-xywh "
                    "(COCO), pixel-xyxy (Pascal VOC), normalised-xyxy or normalised-cxcywh (YOLO)"
                )
        if not names:
            raise InputError(f"{self.file} has no rows")
        if len(names) > 50:
            raise InputError(f"the column split has {len(names)} different values; the limit is 50")
        if not self.answers and answers["place"] and answers["place"] + answers["digit"] > answers.total() / 2:
            raise InputError("the answers seem to count the options: give --answers from-0, from-1 or text")
        if columns.unread and answers["lone letter"] == answers.total() and self.answers != "text":
            raise InputError("the answers are letters, but no column has options: name it with --column options=HEADER")
        if columns.unread:
            logger.warning("Columns that are not read (--column names one): %s", ascii(sorted(columns.unread))[1:-1])
        pictures = PictureFolder(self.images or self.file.parent)
        return {name: self._records(name, columns, pictures) for name in in_order(names)}

    def _records(self, split: str, columns: Columns, pictures: PictureFolder) -> Iterator[Record | Notice]:
        seen: dict[str, str] = {}

        def convert(place: str, item: tuple[int, Row], repairs: list[str]) -> Record:
            number, row = item
            if row.fault or not _split(row):
                raise InputError(row.fault or f"its split {row.cells['split']!r:.80} is not a word such as train")
            record = record_of(row.cells, number, pictures, self.boxes, self.answers, repairs)
            if seen.setdefault(record.id, place) != place:
                raise InputError(f"its id {record.id!r:.80} is also that of {seen[record.id]}")
            repairs += row.doubts
            return record

        rows = enumerate(self._rows(columns), 1)
        return converted(((row.place, (n, row)) for n, row in rows if (_split(row) or "train") == split), convert)


def _split(row: Row) -> str | None:
    if row.fault:  # its cells may have slipped
        return None
    try:
        name = unicodedata.normalize("NFKC", text_of(row.cells.get("split"), "split"))
    except InputError:
        return None
    name = name.lower().replace("-", "_").removesuffix(".") or "train"
    if name == "all" or not re.fullmatch(r"\w{1,40}", name, re.ASCII):  # `datasets` takes no other
        return None
    return _SPLITS.get(name, name)


def _has_boxes(row: Row) -> bool:
    try:
        return any(box is not None for _, box in entity_entries(row.cells.get("entities")))
    except InputError:  # reported with its row
        return False
