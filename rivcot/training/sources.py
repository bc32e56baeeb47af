"""What `dataset_name` names: the records of a built dataset, or conversations in any dataset or file."""

import glob
import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from datasets import Dataset, load_dataset, load_from_disk

from dataset_scripts.reader import Split, open_split
from modeling_rivcot.limits import InputError

from .conversations import Conversation
from .corpus import Source, undecoded
from .rows import is_conversation


@dataclass(frozen=True)
class OpenedSplit:
    name: str
    rows: Split | Dataset  # records, or conversations
    copies: int = 1

    def digest(self) -> str:
        if isinstance(self.rows, Split):
            return self.rows.digest()
        digest = hashlib.sha256()
        for row in self.rows:
            digest.update(repr(row).encode())
            with suppress(InputError):  # a path says nothing of its picture
                for file in Conversation.from_row(row).files:
                    digest.update(file)
        return digest.hexdigest()

    def source(self, scratch: Path) -> Source:
        if isinstance(self.rows, Dataset):
            return Source(self.name, self.rows, self.copies)
        files = [str(path) for path in self.rows.files]
        return Source(self.name, Dataset.from_parquet(files, cache_dir=str(scratch)), self.copies)


def open_rows(name: str, config: str | None, split: str) -> Split | Dataset:
    if Path(name).suffix in (".json", ".jsonl", ".parquet") and not Path(name).exists():
        raise InputError(f"there is no file {name}")
    if config or Path(name).is_file():
        return _conversations(name, config, split)
    try:
        return open_split(name, split)
    except InputError as not_built:
        if not Path(name).is_dir() and "/" not in name:
            raise
        try:
            return _conversations(name, None, split)
        except InputError:
            raise not_built from None


def _conversations(name: str, config: str | None, split: str) -> Dataset:
    path = Path(name)
    try:
        if path.is_file():
            loaded = load_dataset("parquet" if path.suffix == ".parquet" else "json", data_files=glob.escape(name))
        elif (path / "state.json").is_file() or (path / "dataset_dict.json").is_file():
            loaded = load_from_disk(name)
        else:
            loaded = load_dataset(name, config)
    except Exception as error:  # `datasets` raises those of Arrow, fsspec and whichever HTTP library it uses
        raise InputError(
            f"{name} cannot be read as a dataset: {str(error.__cause__ or error) or 'it has no rows':.400}"
        ) from None
    splits = {"train": loaded} if isinstance(loaded, Dataset) else loaded
    if split not in splits:
        raise InputError(f"{name} has no split {split!r}; it has {', '.join(splits)}")
    if not is_conversation((table := undecoded(splits[split])).column_names):
        raise InputError(f"{name} has no column `messages`; `rivcot build table` makes a dataset of other tables")
    return table.with_transform(partial(_with_paths, path.parent if path.is_file() else path))


def _with_paths(folder: Path, batch: dict[str, list[object]]) -> dict[str, object]:
    """A picture's path starts at the folder of its rows."""

    def placed(cell: object) -> object:
        if isinstance(cell, list):
            return list(map(placed, cell))
        return str(folder / cell) if isinstance(cell, str) and ":" not in cell else cell

    return {column: placed(cells) if column in ("image", "images") else cells for column, cells in batch.items()}
