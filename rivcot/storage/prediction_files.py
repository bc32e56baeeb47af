"""A prediction file: JSON lines with an `id` and a `text`, or another tool's file that is read as such."""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypedDict, cast

from modeling_rivcot.limits import InputError
from modeling_rivcot.trace import Trace

from .foreign_predictions import id_of, raw_rows, text_of

PREDICTION_VERSION = 1


class CropRow(TypedDict, total=False):
    at: int
    region: list[float] | None
    foreign: bool
    locator: str
    confidence: float
    read: str


class PredictionRow(TypedDict, total=False):
    """What is read of a row. Another program's rows need only `id` and `text`."""

    id: str
    text: str
    boxes: list[list[float]] | None
    invalid_boxes: int | None
    crops: list[CropRow]
    stop_reason: str
    error: str
    probabilities: dict[str, float]
    options_order: str
    program: str
    untrained: bool  # its model was not trained on our ending, so all of its text is prose
    format_version: int
    place: int  # of its question in the split, where a file has that and no id


def prediction_row(id_: str, trace: Trace, options_order: str | None = None) -> dict[str, Any]:
    shuffled = {"options_order": options_order} if options_order else {}
    return {"id": id_, "format_version": PREDICTION_VERSION, **trace.to_dict(), **shuffled}


def _checked(row: Any) -> PredictionRow:
    if not isinstance(row, dict):
        raise InputError("a row must be an object with `id` and `text`")
    if row.get("format_version", PREDICTION_VERSION) != PREDICTION_VERSION:
        raise InputError(
            f"it has format version {row['format_version']}, and we read {PREDICTION_VERSION}: upgrade rivcot"
        )
    row = {key: value for key, value in row.items() if key != "place"}
    id_ = id_of(row)
    if id_ is None and type(row.get("doc_id")) is int:  # lmms-eval counts the split's rows from 0
        id_, row["place"] = f"doc_id {row['doc_id']}", row["doc_id"]
    if type(id_) not in (str, int):
        raise InputError("it needs an `id`, or a `question_id` or `index`, as a string or a whole number")
    if not isinstance(row.get("boxes"), list | None) or not isinstance(row.get("invalid_boxes"), int | None):
        raise InputError("`boxes` must be a list of boxes, and `invalid_boxes` a count")
    return cast(PredictionRow, {**row, "id": str(id_), "text": text_of(row)})


def read_predictions(path: Path) -> Iterator[PredictionRow]:
    if not path.exists() or path.is_dir():
        raise InputError(f"there is no prediction file {path}")
    for where, row in raw_rows(path):
        try:
            yield _checked(row)
        except InputError as error:
            raise InputError(f"{path}, {where}: {error}") from None


def _short_names(paths: Sequence[Path]) -> list[str]:
    """The files' paths without their suffix, and without the folders or the file name that all share."""
    names = [list(path.resolve().with_suffix("").parts) for path in paths]
    for end in (0, -1):
        while len({name[end] for name in names}) == 1 and min(map(len, names)) > 1:
            for name in names:
                del name[end]
    return ["/".join(name) for name in names]


def named_files(arguments: Sequence[str]) -> dict[str, list[Path]]:
    """Read `FILE` and `NAME=FILE` arguments, in which FILE may be a pattern. Files of one name are its seeds."""
    entries: list[tuple[str, Path]] = []
    for argument in arguments:
        name, _, file = (
            ("", "", argument) if Path(argument).exists() or "=" not in argument else argument.partition("=")
        )
        matches = [file] if Path(file).exists() else sorted(glob.glob(file))  # noqa: PTH207 (the pattern may be absolute)
        if not matches or not all(Path(match).is_file() for match in matches):
            raise InputError(f"there is no prediction file {file}")
        entries += [(name, Path(match)) for match in matches]
    short = iter(_short_names([path for name, path in entries if not name]))
    chosen, files = {name for name, _ in entries}, dict[str, list[Path]]()
    for name, path in entries:
        if not name and (name := next(short)) in chosen:
            name = str(path)
        if path.resolve() in map(Path.resolve, files.setdefault(name, [])):
            raise InputError(f"{path} is given twice; to set it against itself, give each a NAME=")
        files[name].append(path)
    return files
