"""The builder for a user's own table: a spreadsheet, JSON, conversations or a Hugging Face dataset."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from modeling_rivcot.limits import InputError

from ...picture_paths import PictureFolder
from ...reader import in_order
from ...record import Notice, Record, converted
from .cells import text_of
from .coco import Annotations
from .columns import OPTIONAL, REQUIRED, SPLITS, Columns, MissingColumnError, Row, folded
from .conversations import question_rows
from .entities import raw_entities
from .files import read_rows
from .hub_datasets import Splits, dataset_rows, is_dataset, open_dataset, text_tables
from .picture_cells import holds_picture
from .usual_headers import usual_headers
from .values import RowReader, answer_style

logger = logging.getLogger(__name__)
_LONGEST_ID = 100  # that can stand in a cell in place of a picture


@dataclass(frozen=True)
class TableSource:
    file: object  # a path, a Hub name as a path, or an object of `datasets`
    images: Path | None = None  # default: the file's folder
    headers: dict[str, str] = field(default_factory=dict)  # our column's name, and the file's
    boxes: str | None = None
    answers: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    annotations: Path | None = None

    @property
    def name(self) -> str:
        """For the card, which must not give a path away."""
        if not isinstance(self.file, Path):
            return type(self.file).__name__
        return self.file.resolve().name if self.file.exists() else self.file.as_posix()

    @property
    def _where(self) -> object:
        return self.file if isinstance(self.file, Path) else f"the {self.name}"

    @cached_property
    def _dataset(self) -> Splits:
        return open_dataset(self.file, self.sheet, self._where)

    def _rows(self, columns: Columns) -> Iterator[Row]:
        if isinstance(self.file, Path) and not is_dataset(self.file):
            return read_rows(self.file, columns, self.sheet, self.encoding)
        return self._folder_rows(columns) if self._tables else dataset_rows(self._dataset, columns, self._where)

    @cached_property
    def _tables(self) -> list[tuple[str, Path, Path]]:
        return text_tables(self.file, self.sheet)

    def _folder_rows(self, columns: Columns) -> Iterator[Row]:
        root = Path(str(self.file)).resolve()
        has_splits = any(split != "train" for split, _, _ in self._tables)
        for split, file, start in self._tables:
            for row in read_rows(file, columns, None, self.encoding):
                cells = {**row.cells, "split": split} if has_splits else row.cells
                if isinstance(name := cells.get("image"), str) and start.is_relative_to(root) and start != root:
                    cells["image"] = (start.relative_to(root) / name).as_posix()
                yield replace(row, place=f"{file.parent.name}/{file.name}, {row.place}", cells=cells)

    def _columns(self) -> Columns:
        """A table that lacks one of our headers, or that holds its pictures, was laid out for another tool."""
        columns, foreign = _columns_for(self.headers), is_dataset(self.file)
        try:
            for row in islice(self._rows(columns), 1 if foreign else None):
                foreign = foreign or holds_picture(row.cells.get("image"))
        except MissingColumnError:
            foreign = True
        usual = usual_headers(
            sorted(columns.unread), columns.read, foreign=foreign, boxes=bool(self.boxes), coco=bool(self.annotations)
        )
        if usual:
            logger.info("Reading %s.", ", ".join(f"{header!a} as {name}" for name, header in usual.items()))
        return _columns_for(self.headers | usual)

    def _folder(self) -> PictureFolder:
        file = self.file if isinstance(self.file, Path) and self.file.exists() else Path()
        return PictureFolder(self.images or (file if file.is_dir() else file.parent))

    def splits(self) -> dict[str, Iterator[Record | Notice]]:
        """The table is read to check it, and then once for each split, so that no row is held."""
        columns, names, answers = self._columns(), set(), Counter[str]()
        holders, named, boxed = set[str](), set[str](), False
        for row in question_rows(self._rows(columns)):
            names.add(_split(row) or "train")
            answers[answer_style(row.cells)] += 1
            if holds_picture(row.cells.get("image")):
                holders.add(_short(row.cells.get("id")))
            elif isinstance(picture := row.cells.get("image"), str | int | float):
                named.add(_short(picture) or str(picture))
            conventions = _conventions(row)
            boxed = boxed or bool(conventions)
            if not self.boxes and None in conventions:
                raise InputError(
                    f"{row.place} has boxes, and their convention is never guessed: give --boxes, such as pixel-xywh "
                    "(COCO), pixel-xyxy (Pascal VOC), normalised-xyxy, normalised-cxcywh (YOLO) or grid-xyxy (Qwen)"
                )
        if not names:
            raise InputError(f"{self._where} has no rows")
        if len(names) > 50:
            raise InputError(f"the column split has {len(names)} different values; the limit is 50")
        if not self.answers and answers["place"] and answers["place"] + answers["digit"] > answers.total() / 2:
            raise InputError("the answers seem to count the options: give --answers from-0, from-1 or text")
        if columns.unread and answers["lone letter"] == answers.total() and self.answers != "text":
            raise InputError("the answers are letters, but no column has options: name it with --column options=HEADER")
        if columns.unread:
            logger.warning("Columns that are not read (--column names one): %s", ascii(sorted(columns.unread))[1:-1])
        if self.boxes and not boxed and not self.annotations:
            logger.warning("--boxes applies to no box: none was found. --column entities=HEADER names their column.")
        annotations = Annotations(self.annotations, named) if self.annotations else None
        reader = RowReader(self._folder(), self.boxes, self.answers, annotations)
        shared = self._shared(columns, (holders & named) - {""})
        return {name: self._records(name, columns, reader, shared) for name in in_order(names)}

    def _shared(self, columns: Columns, ids: set[str]) -> dict[str, object]:
        """The pictures of these rows. VLMEvalKit stores a picture once, and other rows give that row's index."""
        shared: dict[str, object] = {}
        for row in self._rows(columns) if ids else ():
            if (name := _short(row.cells.get("id"))) in ids and holds_picture(row.cells.get("image")):
                shared.setdefault(name, row.cells["image"])
        return shared

    def _records(
        self, split: str, columns: Columns, reader: RowReader, shared: dict[str, object]
    ) -> Iterator[Record | Notice]:
        seen: dict[str, str] = {}

        def convert(place: str, item: tuple[int, Row], repairs: list[str]) -> Record:
            number, row = item
            if row.fault or not _split(row):
                raise InputError(row.fault or f"its split {row.cells['split']!r:.80} is not a word such as train")
            image = row.cells.get("image")
            record = reader.record({**row.cells, "image": shared.get(_short(image), image)}, number, repairs)
            if seen.setdefault(record.id, place) != place:
                raise InputError(f"its id {record.id!r:.80} is also that of {seen[record.id]}")
            repairs += row.doubts
            return record

        rows = enumerate(question_rows(self._rows(columns)), 1)
        return converted(((row.place, (n, row)) for n, row in rows if (_split(row) or "train") == split), convert)


def _columns_for(headers: dict[str, str]) -> Columns:
    if "messages" in map(folded, headers):
        return Columns(headers, ["messages"], [*REQUIRED, *OPTIONAL, "images", "objects"])
    return Columns(headers)


def _short(cell: object) -> str:
    """A cell that could be an id, as a text. pandas writes the numbers of a column with gaps as 10.0."""
    short = isinstance(cell, int | float) or (isinstance(cell, str) and len(cell) <= _LONGEST_ID)
    return text_of(cell, "id").removesuffix(".0") if short else ""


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
    return SPLITS.get(name, name)


def _conventions(row: Row) -> set[str | None]:
    """Of the row's boxes. None stands for one that the file does not state."""
    try:
        return {raw.convention for raw in raw_entities(row.cells.get("entities")) if raw.box is not None}
    except InputError:  # reported with its row
        return set()
