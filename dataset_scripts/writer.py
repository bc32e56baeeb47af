"""Writing records as a folder of parquet files that `load_dataset` opens."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.limits import InputError

from .messages import message_features, message_row
from .reader import Split
from .record import Notice, Record, record_features

ROW_GROUP = 64
SHARD_BYTES = 500 * 2**20


@dataclass
class SplitFacts:
    rows: int = 0
    conversations: int = 0
    entities: int = 0
    pictures: set[bytes] = field(default_factory=set)
    notices: list[Notice] = field(default_factory=list)

    @property
    def skipped(self) -> int:
        return sum(notice.skipped for notice in self.notices)


@dataclass(frozen=True)
class Written:
    splits: dict[str, SplitFacts]
    configs: list[dict[str, Any]]  # the `configs:` entry of the card


class _Shards:
    """The parquet files of one split of one config, written a row group at a time."""

    def __init__(self, folder: Path, split: str, features: Any) -> None:
        self.folder, self.split, self.features = folder, split, features
        self.rows: list[dict[str, Any]] = []
        self.paths: list[Path] = []
        self.writer: pq.ParquetWriter | None = None

    def add(self, row: dict[str, Any]) -> None:
        self.rows.append(self.features.encode_example(row))
        if len(self.rows) == ROW_GROUP:
            self._flush()

    def _flush(self) -> None:
        from datasets import Dataset

        table: pa.Table = Dataset.from_list(self.rows, features=self.features).data.table
        self.rows = []
        if self.writer is None:
            self.folder.mkdir(exist_ok=True)
            self.paths.append(self.folder / f"{self.split}-{len(self.paths):05d}.parquet")
            self.writer = pq.ParquetWriter(self.paths[-1], table.schema)
        self.writer.write_table(table)
        if self.paths[-1].stat().st_size > SHARD_BYTES:
            self.close()

    def close(self) -> None:
        if self.rows:
            self._flush()
        if self.writer is not None:
            self.writer.close()
            self.writer = None


def _write_split(folder: Path, split: str, items: Iterable[Record | Notice]) -> SplitFacts:
    facts, seen, recipe = SplitFacts(), set(), Recipe()
    with (
        closing(_Shards(folder / "data", split, record_features())) as plain,
        closing(_Shards(folder / recipe.format, split, message_features())) as chats,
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
            facts.pictures.add(hashlib.sha256(item.image).digest())
            try:
                chats.add(message_row(item, recipe))
                facts.conversations += 1
            except InputError as error:
                facts.notices.append(Notice(item.id, f"left out of the {recipe.format} config: {error}", skipped=False))
    return facts


def _config(folder: Path, name: str, subfolder: str, splits: list[str]) -> dict[str, Any]:
    # `datasets` keys its cache on the folder's name and this entry, not on the files. The hash keeps it fresh.
    digest = Split(tuple(sorted((folder / subfolder).glob("*.parquet")))).digest()
    return {
        "config_name": name,
        "description": f"content {digest[:32]}",
        "data_files": [{"split": split, "path": f"{subfolder}/{split}-*"} for split in splits],
    }


def write_dataset(folder: Path, splits: Mapping[str, Iterable[Record | Notice]]) -> Written:
    """Write the plain config and the `rivcot` config into an empty folder, holding few rows in memory."""
    facts = {split: _write_split(folder, split, items) for split, items in splits.items()}
    if not any(split.rows for split in facts.values()):
        reasons = [f"{notice.id}: {notice.reason}" for split in facts.values() for notice in split.notices]
        raise InputError("no record could be used" + "".join(f"\n  {reason}" for reason in reasons[:5]))
    configs = [{**_config(folder, "default", "data", [name for name, f in facts.items() if f.rows]), "default": True}]
    if with_chats := [name for name, f in facts.items() if f.conversations]:
        configs.append(_config(folder, "rivcot", "rivcot", with_chats))
    return Written(facts, configs)
