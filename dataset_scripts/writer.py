"""Writing records as a folder of parquet files that `load_dataset` opens."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, combinations, islice
from pathlib import Path

from modeling_rivcot.boxes import Box
from modeling_rivcot.configuration_rivcot import FORMATS, Recipe
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture

from .messages import cropper, message_features, message_row
from .reader import Split
from .record import Notice, Record, record_features
from .shards import Shards
from .stored_pictures import untagged
from .turns import NO_EXPLANATION

# The formats share one set of files, in which a record's rows are neighbours. A picture is then stored once, in its row
# group's dictionary, and each config picks its rows with a filter. The Hub's viewer ignores filters, so the format that
# people come for has files of its own.
CONVERSATIONS, OWN_FILES = "conversations", f"conversations-{Recipe.format}"
# `datasets` reads a whole row group at once, and gives each row a copy of its pictures. These bound the copies' bytes.
_RECORD_COPIES, _CONVERSATION_COPIES = 2**28, 2**30


@dataclass
class SplitFacts:
    rows: int = 0
    formats: Counter[str] = field(default_factory=Counter)  # the rows of each conversation config
    entities: int = 0
    pictures: set[bytes] = field(default_factory=set)
    notices: list[Notice] = field(default_factory=list)
    partial: Counter[str] = field(default_factory=Counter)  # the rows that some formats cannot render, by cause
    made_by: Counter[tuple[str, str]] = field(default_factory=Counter)  # the rows of each stage and its maker
    repairs: int = 0

    @property
    def conversations(self) -> int:
        return self.formats[Recipe.format]

    @property
    def skipped(self) -> int:
        return sum(notice.skipped for notice in self.notices)


@dataclass(frozen=True)
class Written:
    splits: dict[str, SplitFacts]
    configs: list[dict[str, object]]  # the `configs:` entry of the card

    @property
    def shared_pictures(self) -> dict[str, int]:
        """By the words for two splits, how many pictures both have."""
        pairs = combinations(self.splits.items(), 2)
        counts = {f"pictures in both {a} and {b}": len(x.pictures & y.pictures) for (a, x), (b, y) in pairs}
        return {words: count for words, count in counts.items() if count}


def _conversations(record: Record, crop: Callable[[Box], bytes], facts: SplitFacts) -> dict[str, dict[str, object]]:
    rows, left_out = {}, dict[str, list[str]]()
    for name in FORMATS:
        try:
            rows[name] = message_row(record, Recipe(name), crop)
            facts.formats[name] += 1
        except InputError as error:
            left_out.setdefault(str(error), []).append(name)
    for cause, names in left_out.items():
        facts.partial[cause] += 1
        if cause != NO_EXPLANATION or "locate" in record.details.get("made_by", {}):  # or `label` is still to write it
            reason = f"left out of the configs {', '.join(names)}: {cause}"
            facts.notices.append(Notice(record.id, reason, skipped=False))
    return rows


def _write_split(folder: Path, split: str, items: Iterable[Record | Notice]) -> SplitFacts:
    facts, seen, features = SplitFacts(), set(), message_features()
    # Neighbours often share their picture.
    load = lru_cache(maxsize=1)(load_picture)
    bare = lru_cache(maxsize=1)(untagged)
    digest = lru_cache(maxsize=1)(lambda image: hashlib.sha256(image).digest())
    with (
        closing(Shards(folder / "data", split, record_features(), "image", _RECORD_COPIES)) as plain,
        closing(Shards(folder / CONVERSATIONS, split, features, "images", _CONVERSATION_COPIES)) as chats,
        closing(Shards(folder / OWN_FILES, split, features, "images", _CONVERSATION_COPIES)) as apart,
    ):
        for item in items:
            if isinstance(item, Notice):
                facts.notices.append(item)
                facts.repairs += not item.skipped
                continue
            if item.id in seen:
                facts.notices.append(Notice(item.id, "an earlier record has the same id"))
                continue
            seen.add(item.id)
            item = replace(item, image=bare(item.image))
            plain.add([item.to_row()])
            facts.rows += 1
            facts.entities += len(item.solution.entities)
            facts.made_by.update(item.details.get("made_by", {}).items())
            facts.pictures.add(digest(item.image))
            rows = _conversations(item, cropper(item.image, load), facts)
            chats.add([row for name, row in rows.items() if name != Recipe.format])
            apart.add([row for name, row in rows.items() if name == Recipe.format])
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
    subfolders = ("data", CONVERSATIONS, OWN_FILES)
    plain, chats, own = (Split(tuple(sorted(folder.glob(f"{sub}/*.parquet")))).digest() for sub in subfolders)
    configs = [{**_config("default", "data", plain, [split for split, f in facts.items() if f.rows]), "default": True}]
    for name in FORMATS:
        if having := [split for split, f in facts.items() if f.formats[name]]:
            shared = {**_config(name, CONVERSATIONS, chats, having), "filters": [["format", "==", name]]}
            configs.append(_config(name, OWN_FILES, own, having) if name == Recipe.format else shared)
    return Written(facts, configs)
