"""Reading a built dataset, from a folder or the Hub, straight from its parquet files."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from modeling_rivcot.limits import InputError

from .record import DATASET_VERSION, Record
from .stored_pictures import untagged

_SHARD = re.compile(r"(.+?)-\d{5}(?:-of-\d{5})?\.parquet")


@dataclass(frozen=True)
class Split:
    files: tuple[Path, ...]

    def __len__(self) -> int:
        return sum(pq.read_metadata(path).num_rows for path in self.files)

    def digest(self) -> str:
        """A hash of the split's content."""
        digest = hashlib.sha256()
        for path in self.files:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    @cached_property
    def question_digests(self) -> dict[str, str]:
        """By id, a short hash of what is asked, its picture included."""
        picture = lru_cache(maxsize=1)(lambda image: hashlib.sha256(untagged(image)).hexdigest())
        asked = ((own.id, repr((astuple(own.question), picture(own.image)))) for own in self.records())
        return {id_: hashlib.sha256(text.encode()).hexdigest()[:8] for id_, text in asked}

    def records(self, *, pictures: bool = True) -> Iterator[Record]:
        """The records in order, one row group in memory at a time. Its records share the bytes of one picture."""
        for path in self.files:
            with pq.ParquetFile(path, read_dictionary=["image.bytes"], pre_buffer=False) as file:
                columns = [name for name in file.schema_arrow.names if name != "image"]
                for group in range(file.num_row_groups):
                    rows = file.read_row_group(group, columns=columns).to_pylist()
                    images = _pictures(file, group) if pictures else [None] * len(rows)
                    for row, image in zip(rows, images, strict=True):
                        try:
                            yield Record.from_row({**row, "image": {"bytes": image}})
                        except InputError as error:
                            raise InputError(f"row {row['id']} of {path}: {error}") from None


def _pictures(file: pq.ParquetFile, group: int) -> list[bytes | None]:
    pictures: list[bytes | None] = []
    for chunk in file.read_row_group(group, columns=["image.bytes"], use_threads=False).flatten().column(0).chunks:
        files = chunk.dictionary.to_pylist()
        pictures += [None if place is None else files[place] for place in chunk.indices.to_pylist()]
    return pictures


def locate(dataset: str) -> Path:
    if Path(dataset).is_dir():
        return Path(dataset)
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", dataset) or Path(dataset).parent.is_dir():
        raise InputError(f"there is no dataset folder {dataset!r}; `rivcot build` writes one")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(dataset, repo_type="dataset", allow_patterns=["data/*.parquet", "README.md"]))
    except Exception as error:  # the Hub client raises the errors of whichever HTTP library it uses
        raise InputError(f"{dataset!r} is not a folder, and the Hub did not give it ({type(error).__name__})") from None


def _check(path: Path) -> None:
    try:
        if "format_version" not in pq.read_schema(path).names:
            raise InputError(f"{path} was not written by `rivcot build`")
        versions = pq.read_table(path, columns=["format_version"])["format_version"].unique().to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if unknown := set(versions) - {DATASET_VERSION}:
        raise InputError(f"{path} has format version {unknown.pop()}, and we read {DATASET_VERSION}: upgrade rivcot")


def _shards(dataset: str) -> dict[str, list[Path]]:
    shards: dict[str, list[Path]] = {}
    for path in sorted((locate(dataset) / "data").glob("*.parquet")):
        if match := _SHARD.fullmatch(path.name):
            shards.setdefault(match[1], []).append(path)
    if not shards:
        raise InputError(f"{dataset} is not a built dataset (it has no data/*.parquet); `rivcot build` writes one")
    return {split: shards[split] for split in in_order(shards)}


def is_test(split: str) -> bool:
    """Whether nothing may be learnt from this split.

    >>> [is_test(name) for name in ("test", "testmini", "ood_test", "train", "latest")]
    [True, True, True, False, False]
    """
    return bool(re.search("(?<![a-z])test", split.lower()))


def in_order(splits: Iterable[str]) -> list[str]:
    return sorted(set(splits), key=lambda split: ({"train": 0, "validation": 1, "test": 2}.get(split, 3), split))


def open_splits(dataset: str, splits: Iterable[str] | None = None) -> dict[str, Split]:
    """The named splits, or all."""
    shards, opened = _shards(dataset), {}
    for split in splits or shards:
        if split not in shards:
            raise InputError(f"{dataset} has no split {split!r}; it has {', '.join(shards)}")
        for path in shards[split]:
            _check(path)
        opened[split] = Split(tuple(shards[split]))
    return opened


def open_split(dataset: str, split: str) -> Split:
    return open_splits(dataset, [split])[split]
