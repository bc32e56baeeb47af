"""The boxes of a prediction row, in our convention or in the one that the user names."""

from collections.abc import Sequence
from contextlib import suppress

from dataset_scripts.box_conventions import Frame
from dataset_scripts.record import Record
from modeling_rivcot.boxes import Box, Size, clean_box, four_numbers
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import picture_size

from .prediction_files import PredictionRow
from .written_boxes import box_numbers

SIZE = "picture_size"  # the key in a record's details
_TAGGED_GRID = 1000
_FAR = 2  # a fraction may overshoot the picture, but not by this much


def _is_settled(row: PredictionRow) -> bool:
    """Whether `predict` has read the row's boxes, by the model's own recipe."""
    return "format_version" in row and bool(row.get("boxes"))


def _as_written(row: PredictionRow, tagged_too: bool = True) -> Sequence[object]:
    """The boxes whose convention is open. Where `predict` made out no box, the text may hold some of another kind."""
    if _is_settled(row):
        return []
    listed = None if "format_version" in row else row.get("boxes")
    if listed is not None:
        return listed
    return [numbers for numbers, tagged in box_numbers(row.get("text", "")) if tagged_too or not tagged]


def read_boxes(row: PredictionRow, record: Record, convention: str | None) -> tuple[list[Box], int]:
    """The row's valid boxes, and how many are not."""
    text, listed = row.get("text", ""), row.get("boxes")
    written: Sequence[object]
    frame, invalid = Frame(record.details.get(SIZE, (1, 1))), 0
    if convention and not _is_settled(row):
        written = _as_written(row)
    elif listed is not None:
        written, convention, invalid = listed, None, min(max(row.get("invalid_boxes") or 0, 0), len(text))
    else:
        written = [[v / _TAGGED_GRID for v in numbers] if tagged else numbers for numbers, tagged in box_numbers(text)]
    boxes = []
    for numbers in written:
        try:
            boxes.append(frame.box(numbers, convention) if convention else clean_box(four_numbers(numbers)))
        except InputError:
            invalid += 1
    return boxes, invalid


def has_open_boxes(rows: Sequence[PredictionRow]) -> bool:
    """Whether naming a convention could change anything."""
    return any(map(_as_written, rows))


def refuse_other_scale(rows: Sequence[PredictionRow], convention: str | None, path: object) -> None:
    """Refuse a file if at least half of its boxes are plainly not on the scale on which they would be read."""
    reaches = []
    for numbers in (numbers for row in rows for numbers in _as_written(row, bool(convention))):
        with suppress(InputError):
            reaches.append(max(four_numbers(numbers)))
    far, count = sum(reach > _FAR for reach in reaches), len(reaches)
    settled = sum(len(row.get("boxes") or ()) for row in rows if _is_settled(row))
    if not convention and far and 2 * far >= count + settled:
        raise InputError(
            f"{path}: {far} of {count + settled} boxes are not from 0 to 1: their numbers reach {max(reaches):g}. Name "
            "their convention with --boxes, such as grid-xyxy (0 to 1000), grid-yxyx (y first) or pixel-xyxy"
        )
    if convention and not convention.startswith("normalised") and count and not far:
        raise InputError(f"{path}: the boxes are fractions from 0 to 1, and not {convention} as --boxes says")


def size_of(record: Record) -> Size:
    try:
        return picture_size(record.image)
    except InputError as error:
        raise InputError(f"row {record.id}: {error}") from None
