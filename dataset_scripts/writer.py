"""Writing records as a folder of parquet files that `load_dataset` opens."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from modeling_rivcot.configuration_rivcot import FORMATS, Recipe
from modeling_rivcot.limits import InputError

from .messages import cropper, message_features, message_row
from .reader import Split
from .record import Notice, Record, record_features

if TYPE_CHECKING:
    from datasets import Features

ROW_GROUP = 64
SHARD_BYTES = 500 * 2**20
# The formats share one set of files, in which a record's rows are neighbours. A picture is then stored once, in its row
# group's dictionary, and each config picks its rows with a filter.
CONVERSATIONS = "conversations"
_CONVERSATION_GROUP = 4 * len(FORMATS)


@dataclass
class SplitFacts:
    rows: int = 0
    formats: Counter[str] = field(default_factory=Counter)  # the rows of each conversation config
    entities: int = 0
    pictures: set[bytes] = field(default_factory=set)
    notices: list[Notice] = field(default_factory=list)
    partial: Counter[str] = field(default_factory=Counter)  # the rows that some formats cannot render, by cause
    made_by: Counter[tuple[str, str]] = field(default_factory=Counter)  # the rows of each stage and its maker

    @property
    def conversations(self) -> int:
        return self.formats[Recipe.format]

    @property
    def skipped(self) -> int:
        return sum(notice.skipped for notice in self.notices)

    @property
    def repairs(self) -> int:
        return len(self.notices) - self.skipped - self.partial.total()


@dataclass(frozen=True)
class Written:
    splits: dict[str, SplitFacts]
    configs: list[dict[str, object]]  # the `configs:` entry of the card


class _Shards:
    """The parquet files of one split, written a row group at a time."""

    def __init__(self, folder: Path, split: str, features: "Features", group: int) -> None:
        self.folder, self.split, self.features, self.group = folder, split, features, group
        self.rows: list[dict[str, object]] = []
        self.paths: list[Path] = []
        self.writer: pq.ParquetWriter | None = None

    def add(self, *rows: dict[str, object]) -> None:
        self.rows += map(self.features.encode_example, rows)
        if len(self.rows) >= self.group:
            self._flush()

    def _flush(self) -> None:
        from datasets import Dataset

        table: pa.Table = Dataset.from_list(self.rows, features=self.features).data.table
        self.rows = []
        if self.writer is None:
            self.folder.mkdir(exist_ok=True)
            self.paths.append(self.folder / f"{self.split}-{len(self.paths):05d}.parquet")
            self.writer = pq.ParquetWriter(self.paths[-1], table.schema, dictionary_pagesize_limit=2**30)
        self.writer.write_table(table)
        if self.paths[-1].stat().st_size > SHARD_BYTES:
            self.close()

    def close(self) -> None:
        if self.rows:
            self._flush()
        if self.writer is not None:
            self.writer.close()
            self.writer = None


def _conversations(record: Record, facts: SplitFacts) -> list[dict[str, object]]:
    rows, crop, left_out = [], cropper(record.image), dict[str, list[str]]()
    for name in FORMATS:
        try:
            rows.append({**message_row(record, Recipe(name), crop), "format": name})
            facts.formats[name] += 1
        except InputError as error:
            left_out.setdefault(str(error), []).append(name)
    for cause, names in left_out.items():
        facts.partial[cause] += 1
        facts.notices.append(Notice(record.id, f"left out of the configs {', '.join(names)}: {cause}", skipped=False))
    return rows


def _write_split(folder: Path, split: str, items: Iterable[Record | Notice]) -> SplitFacts:
    from datasets import Features, Value

    facts, seen, features = SplitFacts(), set(), Features(**message_features(), format=Value("string"))
    with (
        closing(_Shards(folder / "data", split, record_features(), ROW_GROUP)) as plain,
        closing(_Shards(folder / CONVERSATIONS, split, features, _CONVERSATION_GROUP)) as chats,
    ):
        for item in items:
            if isinstance(item, Notice):
                facts.notices.append(item)
                continue
            if item.id in seen:
                facts.notices.append(Notice(item.id, "an earlier record has the same id"))
                continue
            seen.add(item.id)
            plain.add(item.to_row())
            facts.rows += 1
            facts.entities += len(item.solution.entities)
            facts.made_by.update(item.details.get("made_by", {}).items())
            facts.pictures.add(hashlib.sha256(item.image).digest())
            chats.add(*_conversations(item, facts))
    return facts


def _config(name: str, subfolder: str, digest: str, splits: list[str]) -> dict[str, object]:
    # `datasets` keys its cache on the folder's name and this entry, not on the files. The hash keeps it fresh.
    return {
        "config_name": name,
        "description": f"content {digest[:32]}",
        "data_files": [{"split": split, "path": f"{subfolder}/{split}-*"} for split in splits],
    }


def write_dataset(folder: Path, splits: Mapping[str, Iterable[Record | Notice]]) -> Written:
    """Write the plain config and one config for each format into an empty folder, holding few rows in memory."""
    facts = {split: _write_split(folder, split, items) for split, items in splits.items()}
    if not any(split.rows for split in facts.values()):
        first = islice(chain.from_iterable(split.notices for split in facts.values()), 5)
        raise InputError("no record could be used" + "".join(f"\n  {notice.id}: {notice.reason}" for notice in first))
    plain, chats = (Split(tuple(sorted(folder.glob(f"{sub}/*.parquet")))).digest() for sub in ("data", CONVERSATIONS))
    configs = [{**_config("default", "data", plain, [split for split, f in facts.items() if f.rows]), "default": True}]
    for name in FORMATS:
        if having := [split for split, f in facts.items() if f.formats[name]]:
            rows = {"filters": [["format", "==", name]], "columns": list(message_features())}
            configs.append({**_config(name, CONVERSATIONS, chats, having), **rows})
    return Written(facts, configs)
