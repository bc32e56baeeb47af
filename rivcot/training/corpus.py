"""The rows of a run, each checked and measured before training starts."""

import hashlib
import logging
from collections.abc import Sequence
from typing import NamedTuple, NotRequired, TypedDict

from datasets import Dataset, Image, List
from tqdm import tqdm

from dataset_scripts.record import Record
from modeling_rivcot.boxes import Size
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.renderer import IGNORED, Renderer

from .conversation_samples import conversation_sample
from .conversations import Conversation
from .rows import Row, check_columns, is_conversation, record_of
from .samples import Augmentation, Sample, drill, make_sample

logger = logging.getLogger(__name__)
Item = Record | Conversation


def undecoded(table: Dataset) -> Dataset:
    for name, feature in (("image", Image(decode=False)), ("images", List(Image(decode=False)))):
        if table.features.get(name) in (Image(), List(Image())):
            table = table.cast_column(name, feature)
    return table


def _item(row: Row) -> Item:
    return Conversation.from_row(row) if is_conversation(row) else record_of(row)


class Source(NamedTuple):
    name: str
    table: Dataset
    copies: int = 1


class CorpusRow(TypedDict):
    """One sample of an epoch: where its record is, which copy it is, and its measures."""

    table: int
    index: int
    copy: int
    drill: bool
    width: int  # of the upright picture
    height: int
    length: NotRequired[int]
    supervised: NotRequired[int]
    pictures: NotRequired[int]


class Corpus:
    """Memory-mapped records. The trainer shuffles small rows that point here, and the collator follows them."""

    def __init__(self, renderer: Renderer, seed: int, max_length: int | None = None) -> None:
        context = renderer.family.config.get_text_config().max_position_embeddings
        self.renderer, self.seed, self.max_length = renderer, seed, min(max_length or context, context)
        self.tables: list[Dataset] = []
        self._augmentations: list[Augmentation] = []
        self.skipped = 0

    @property
    def small_scenes(self) -> bool:
        return any(augmentation.small_scenes for augmentation in self._augmentations)

    def _sample(self, record: Item, row: CorpusRow) -> Sample:
        size, augmentation = (row["width"], row["height"]), self._augmentations[row["table"]]
        if isinstance(record, Conversation):
            return conversation_sample(record, size, self.renderer, self.renderer.recipe)
        seed = f"{self.seed}/{row['table']}/{record.id}/{row['copy']}"
        sample = make_sample(record, size, self.renderer, augmentation, seed)
        return drill(sample, self.renderer) if row["drill"] else sample

    def __getitem__(self, row: CorpusRow) -> tuple[Item, Sample]:
        record = _item(self.tables[row["table"]][row["index"]])
        return record, self._sample(record, row)

    def add(self, sources: Sequence[Source], augmentation: Augmentation) -> Dataset:
        """The rows that stand for their samples. Unusable records are named, counted and left out."""
        rows: list[CorpusRow] = []
        too_long: list[tuple[int, str]] = []
        sizes, cause = dict[bytes, Size](), "there is none"
        for name, table, copies in sources:
            if not (finished := is_conversation(table.column_names)):
                check_columns(table.column_names)
            self.tables.append(undecoded(table))
            self._augmentations.append(Augmentation() if finished else augmentation)
            for index, row in enumerate(tqdm(self.tables[-1], f"Checking {name}", leave=False, disable=None)):
                try:
                    measured = self._rows(_item(row), index, copies, sizes)
                except InputError as error:
                    logger.warning("Skipped row %s of %s: %s", row.get("id", index + 1), name, error)
                    self.skipped, cause = self.skipped + 1, str(error)
                    continue
                rows += measured
                longest = max(own["length"] for own in measured)
                if longest > self.max_length:
                    too_long.append((longest, f"row {row.get('id', index + 1)} of {name}"))
        if too_long:
            length, which = max(too_long)
            raise InputError(
                f"{which} needs {length} tokens, and the limit is {self.max_length} (rows past it: {len(too_long)}). "
                "A cut would lose a picture or the answer: raise max_length, or lower scene_size and crop_size"
            )
        if not rows:
            advice = ". If they have only answers, `rivcot label --from-answers` adds the boxes and reasoning to learn"
            names = ", ".join(source.name for source in sources)
            raise InputError(f"no row of {names} can be trained on: {cause}{'' if finished else advice}")
        return Dataset.from_list(rows)

    def _rows(self, record: Item, index: int, copies: int, sizes: dict[bytes, Size]) -> list[CorpusRow]:
        """`sizes` remembers the pictures that have been read, since questions share them."""
        digest = hashlib.sha256(record.image).digest()
        if digest not in sizes:
            sizes[digest] = load_picture(record.image).size
        for crop in record.files[1:] if isinstance(record, Conversation) else ():
            load_picture(crop)  # a broken one is found now
        width, height = sizes[digest]
        rows = []
        for copy in range(copies):
            whole = CorpusRow(
                table=len(self.tables) - 1, index=index, copy=copy, drill=False, width=width, height=height
            )
            rows.append(self._measured(record, whole))
            drills = self._augmentations[-1].box_drills
            if drills and len(self._sample(record, whole).turns) > 1:  # a turn ends on a box
                rows += [self._measured(record, {**whole, "drill": True})] * drills
        return rows

    def _measured(self, record: Item, row: CorpusRow) -> CorpusRow:
        sample = self._sample(record, row)
        ids, labels = sample.tokens(self.renderer)
        supervised = len(labels) - labels.count(IGNORED)
        return {**row, "length": len(ids), "supervised": supervised, "pictures": 1 + len(sample.regions)}
