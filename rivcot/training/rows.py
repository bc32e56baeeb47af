"""From the rows that `load_dataset` gives to records."""

import io
from collections.abc import Collection, Mapping
from typing import Any

from dataset_scripts.reader import is_test
from dataset_scripts.record import DATASET_VERSION, Record, record_features
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture

Row = Mapping[str, Any]  # as `datasets` gives it
_OPTIONAL = ("details", "format_version")


def refuse_test_split(split: object) -> None:
    if is_test(str(split)):
        raise InputError(f"the split {split} is for testing, and a model that has learnt from it could not be scored")


def is_conversation(columns: Collection[str]) -> bool:
    return "messages" in columns and "steps" not in columns


def check_columns(columns: Collection[str]) -> None:
    missing = [name for name in record_features() if name not in columns and name not in _OPTIONAL]
    if not missing:
        return
    if "messages" in columns:
        raise InputError("these rows are conversations, which have no answers to score; give `load_dataset(NAME)`")
    if set(columns) == {"image"}:
        raise InputError("the trainer kept only the column `image`: set remove_unused_columns=False in its SFTConfig")
    raise InputError(
        f"the rows lack `messages`, or else the columns {', '.join(missing)}; `rivcot build` writes a dataset with them"
    )


def record_of(row: Row) -> Record:
    """The row's picture may be encoded, decoded or a path."""
    if row.get("format_version", DATASET_VERSION) != DATASET_VERSION:
        raise InputError(
            f"it has format version {row['format_version']}, and we read {DATASET_VERSION}: upgrade rivcot"
        )
    return Record.from_row({**row, "image": {"bytes": file_of_picture(row["image"])}})


def file_of_picture(picture: Any) -> bytes:
    if isinstance(picture, Mapping) and picture.get("bytes"):
        return bytes(picture["bytes"])
    file = io.BytesIO()
    load_picture(picture).save(file, "PPM")  # lossless and quick, and with no tag that would turn it again
    return file.getvalue()
