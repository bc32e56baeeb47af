"""The rows of a Hugging Face dataset: a parquet file, a folder, a Hub name or an object. No picture is decoded."""

import glob
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modeling_rivcot.limits import InputError

from .cells import typed
from .columns import Columns, Row, folded
from .files import SUFFIXES

if TYPE_CHECKING:
    from datasets import IterableDataset

Splits = dict[str, "IterableDataset"]
_READ_AT_ONCE = 8  # rows, each of which may hold a large picture


@contextmanager
def _reading(name: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # `datasets` raises those of Arrow, fsspec and whichever HTTP library it uses
        cause = " ".join(str(error).split())[:400] or type(error).__name__
        hint = ". --sheet names a config" * ("onfig" in cause)
        raise InputError(f"{name} cannot be read as a dataset: {cause}{hint}") from None


def _is_hub_name(path: Path) -> bool:
    named = re.fullmatch(r"\w[\w.-]*/[\w.-]+", path.as_posix())
    return bool(named) and not path.parent.exists() and path.suffix.lower() not in (*SUFFIXES, ".parquet")


def is_dataset(source: object) -> bool:
    if not isinstance(source, Path):
        return True
    return source.is_dir() or (source.is_file() and source.suffix.lower() == ".parquet") or _is_hub_name(source)


def _load(path: Path, config: str | None) -> object:
    import datasets

    if path.is_file():
        shard = re.match(r"(\w+)-\d{5}", path.name)
        pattern = glob.escape(os.fspath(path.resolve()))
        return {
            shard[1] if shard else "train": datasets.IterableDataset.from_parquet(pattern, batch_size=_READ_AT_ONCE)
        }
    if (path / "state.json").is_file() or (path / "dataset_dict.json").is_file():
        return datasets.load_from_disk(os.fspath(path))
    if path.is_dir():  # streamed, because the cache would give a changed folder's old rows
        return datasets.load_dataset(os.fspath(path.resolve()), config, streaming=True)
    with _reading(f"{path.as_posix()} is no file or folder here, and on the Hub it"):
        return datasets.load_dataset(path.as_posix(), config)


def text_tables(source: object, config: str | None) -> list[tuple[str, Path, Path]]:
    """If a folder's rows are in CSV or JSON files: each one's split, the file, and where its pictures' paths start.

    `datasets` would guess their types, and make 7 of the answer 007.
    """
    if not isinstance(source, Path) or not source.is_dir() or any(source.glob("**/state.json")):
        return []
    import datasets

    with _reading(source):
        builder = datasets.load_dataset_builder(os.fspath(source.resolve()), config)
    files = [(str(split), Path(name)) for split, names in (builder.config.data_files or {}).items() for name in names]
    if builder.name == "imagefolder":
        return [(split, own, own.parent) for split, own in files if own.name in ("metadata.csv", "metadata.jsonl")]
    is_text = builder.name in ("csv", "json") and all(own.suffix.lower() in SUFFIXES for _, own in files)
    return [(split, own, source) for split, own in files if is_text]


def open_dataset(source: object, config: str | None, name: object) -> Splits:
    from datasets import Dataset, IterableDataset

    with _reading(name):
        loaded: Any = _load(source, config) if isinstance(source, Path) else source
        if not isinstance(loaded, Mapping):
            named = re.match(r"\w+", str(getattr(loaded, "split", None) or "train"))
            loaded = {named[0] if named else "train": loaded}
        splits = {}
        for split, own in loaded.items():
            if not isinstance(own, Dataset | IterableDataset):
                raise InputError(f"a table is a path, a Hub name or a `datasets.Dataset`, not {type(source).__name__}")
            own = own.with_format(None)
            own = own.to_iterable_dataset() if isinstance(own, Dataset) else own
            if not own.features:  # a stream of JSON or CSV states none
                own = own._resolve_features()
            splits[str(split)] = own.decode(False)
    return splits


def _is_picture(feature: object) -> bool:
    from datasets import Image

    feature = getattr(feature, "feature", feature)
    binary = getattr(feature, "dtype", None) in ("binary", "large_binary")
    return isinstance(feature, Image) or binary or (isinstance(feature, dict) and "bytes" in feature)


def _pictured(features: Mapping[str, object], columns: Columns) -> list[str]:
    """The columns that together are a row's `image`, where their headers do not say so: one, or numbered ones."""
    pictured = [header for header, feature in features.items() if _is_picture(feature)]
    if columns.is_chosen("image") or {"image", "images"} & set(map(folded, pictured)):
        return []
    return pictured if len({re.sub(r"\d", "", header) for header in pictured}) == 1 else []


def _cell(value: object, feature: Any) -> object:
    """With the names of classes, and without what pandas makes of whole numbers and empty cells."""
    if isinstance(value, float):
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    if isinstance(value, int) and hasattr(feature, "int2str"):
        return feature.int2str(value) if value >= 0 else None
    if isinstance(value, list):
        return [_cell(entry, getattr(feature, "feature", None)) for entry in value]
    if isinstance(value, dict) and isinstance(feature, dict):
        return {key: _cell(entry, feature.get(key)) for key, entry in value.items()}
    return value


def dataset_rows(splits: Splits, columns: Columns, name: object) -> Iterator[Row]:
    features = {header: feature for split in splits.values() for header, feature in split.features.items()}
    if {"format_version", "option_counts"} <= features.keys():
        raise InputError(f"{name} is a built dataset already; other commands take it as it is")
    pictured = _pictured(features, columns)
    headers = [header for header in features if header not in pictured and not (pictured and folded(header) == "image")]
    headers += [path for path in columns.chosen if "." in path and path.partition(".")[0] in map(folded, headers)]
    columns.check(headers + ["image"] * bool(pictured), name)
    ours = {own: header for own, header in zip(columns.names(headers), headers, strict=True) if own}
    for split, rows in splits.items():
        with _reading(name):
            for number, row in enumerate(rows):
                row.update(list(columns.nested(row)))
                cells = {own: typed(own, _cell(row.get(h), rows.features.get(h))) for own, h in ours.items()}
                if pictured:
                    held = [row.get(header) for header in pictured]
                    cells["image"] = held if len(held) > 1 else held[0]
                if list(splits) != ["train"]:  # which is the name that `datasets` gives where there is none
                    cells["split"] = split
                yield Row(f"{split}[{number}]", cells)
