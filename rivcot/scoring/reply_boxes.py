"""The boxes of a prediction row, in our convention or in the one that the user names."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from PIL import ExifTags, Image

from dataset_scripts.box_conventions import Frame
from dataset_scripts.record import Record
from modeling_rivcot.boxes import Box, Size, clean_box, four_numbers
from modeling_rivcot.limits import InputError
from modeling_rivcot.notation import box_numbers
from modeling_rivcot.pictures import opened

from ..storage.prediction_files import PredictionRow

logger = logging.getLogger(__name__)
SIZE = "picture_size"  # the key in a record's details
_TAGGED_GRID = 1000
_FAR = 2  # a fraction may overshoot the picture, but not by this much


def upright_size(record: Record) -> Size:
    """From the picture's header."""
    try:
        with opened(record.image) as stored:
            # A PNG's own `getexif` decodes it, and a TIFF's size is upright already.
            turn = Image.Image.getexif(stored).get(ExifTags.Base.Orientation) if stored.format != "TIFF" else 1
            return (stored.height, stored.width) if turn in (5, 6, 7, 8) else stored.size
    except InputError as error:
        raise InputError(f"row {record.id}: {error}") from None


def _is_settled(row: PredictionRow) -> bool:
    """Whether `predict` has read the row's boxes, by the model's own recipe."""
    return "format_version" in row and bool(row.get("boxes"))


def _as_written(row: PredictionRow) -> Sequence[object]:
    """The boxes whose convention is open. Where `predict` made out no box, the text may hold some of another kind."""
    if _is_settled(row):
        return []
    listed = None if "format_version" in row else row.get("boxes")
    return [numbers for numbers, _ in box_numbers(row.get("text", ""))] if listed is None else listed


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


def warn_of_scale(rows: Sequence[PredictionRow], convention: str | None, lead: str) -> None:
    """Say so if at least half of the boxes are plainly not on the scale on which they are read."""
    reaches = []
    for numbers in (numbers for row in rows for numbers in _as_written(row)):
        with suppress(InputError):
            reaches.append(max(four_numbers(numbers)))
    far, count = sum(reach > _FAR for reach in reaches), len(reaches)
    settled = sum(len(row.get("boxes") or ()) for row in rows if _is_settled(row))
    if not convention or convention.startswith("normalised"):
        if far and 2 * far >= count + settled:
            logger.warning(
                "%s%d of %d boxes are not from 0 to 1: their numbers reach %g. Name their convention with --boxes of "
                "`score` or `compare`, such as grid-xyxy (0 to 1000), grid-yxyx (y first) or pixel-xyxy.",
                *(lead, far, count + settled, max(reaches)),
            )
    elif count and not far:
        logger.warning("%sThe boxes look like fractions from 0 to 1, and are read as %s.", lead, convention)
