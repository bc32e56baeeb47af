"""A row's entities: their labels, and their boxes as they are written."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from modeling_rivcot.boxes import four_numbers
from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Entity

from ...box_conventions import GRID, Frame, degrees_of
from .cells import first_of, keyed, structure, text_of
from .columns import is_empty

UNNAMED = "region"
_BOX_KEYS = ("box", "bbox", "bbox_2d", "box_2d", "boxes", "bboxes", "bndbox", "bounding_box", "boundingbox")
_LABEL_KEYS = ("label", "name", "category", "class", "ref", "caption", "labels", "categories")
# The names of a box's four numbers, and the form that they show. With x and y, that is as the convention says.
_SIDES = {
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("x1", "y1", "x2", "y2"): "xyxy",
    ("x0", "y0", "x1", "y1"): "xyxy",
    ("left", "top", "right", "bottom"): "xyxy",
    ("left", "top", "width", "height"): "xywh",
    ("xmin", "ymin", "width", "height"): "xywh",
    ("xcenter", "ycenter", "width", "height"): "cxcywh",
    ("cx", "cy", "width", "height"): "cxcywh",
    ("x", "y", "width", "height"): None,
}
_NUMBERS = re.compile(r"[(\[]?(?:([^\W\d][^\d,]*?)[\s,:]+)?((?:-?\d*\.?\d+[\s,]*){4,5})[)\]]?")


@dataclass(frozen=True)
class RawEntity:
    label: str
    box: object = None  # None for a label alone
    rotation: object = None  # in degrees
    angle: object = None  # in a unit that its source does not state
    convention: str | None = None  # if its source states one


def label_of(cell: object) -> str:
    return " ".join(text_of(cell, "entity's label").split()) or UNNAMED


def _is_points(box: object) -> bool:
    return isinstance(box, list | tuple) and all(isinstance(point, list | tuple) and len(point) == 2 for point in box)


def _named_sides(box: object) -> tuple[list[object], str | None] | None:
    fields = {{"w": "width", "h": "height"}.get(key, key.replace("_", "")): own for key, own in keyed(box).items()}
    found = (([fields[side] for side in sides], form) for sides, form in _SIDES.items() if fields.keys() >= {*sides})
    return next(found, None)


def _from_object(entry: object) -> Iterator[RawEntity]:
    fields = keyed(entry)
    box, label = first_of(fields, *_BOX_KEYS), first_of(fields, *_LABEL_KEYS)
    box = entry if box is None and _named_sides(entry) else box
    if box is None and fields.keys() - {"label"}:
        raise InputError(f"an entity's box must be four numbers under the key box: {entry!r:.80}")
    several = isinstance(box, list) and all(isinstance(own, list) for own in box) and not (box and _is_points(box))
    if isinstance(box, list) and several:  # a list for each key, as the Hub's detection sets have
        own = {key: values for key, values in fields.items() if isinstance(values, list)}
        if isinstance(label, list) and len(label) != len(box):
            raise InputError(f"it has {len(label)} labels for {len(box)} boxes")
        for place in range(len(box)):
            yield from _from_object(fields | {key: v[place] for key, v in own.items() if len(v) == len(box)})
    else:
        turned = keyed(fields.get("attributes")) | fields
        yield RawEntity(label_of(label), box, turned.get("rotation"), turned.get("angle"))


def raw_entities(cell: object) -> Iterator[RawEntity]:
    entries = structure(cell, "entities")
    if is_empty(entries):
        return
    if isinstance(entries, str):
        lines = [_NUMBERS.fullmatch(line.strip()) for line in re.split(r"[;|\n]", entries.strip()) if len(line) < 200]
        if lines and all(line and len(re.findall(r"[\d.]+", line[2])) > 3 for line in lines):  # as in YOLO's files
            yield from (RawEntity(label_of(own[1]), re.findall(r"[-\d.]+", own[2])) for own in lines if own)
            return
        if re.search(r"\d\s*[,\s]\s*\d.*\d", entries):
            raise InputError(f'its entities must be JSON such as [{{"label": "car", "box": [...]}}]: {entries!r:.80}')
        entries = re.split(r"[,;|\n]", entries)
    listed: list[object] = [entries]
    if isinstance(entries, list) and not all(isinstance(value, int | float) for value in entries):
        listed = entries
    for entry in listed:
        if isinstance(entry, RawEntity):
            yield entry
        elif keyed(entry).keys() & {"label", *_BOX_KEYS} or _named_sides(entry):
            yield from _from_object(entry)
        elif isinstance(entry, dict):
            pairs = getattr(entry, "pairs", entry.items())
            yield from (RawEntity(label_of(label), box) for label, box in pairs if box is not None)
        elif isinstance(entry, list | tuple):
            yield RawEntity(UNNAMED, entry)
        elif not is_empty(entry):
            yield RawEntity(text_of(entry, "entity"))


def _number(value: object) -> object:
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def _is_class(first: object, box: Sequence[object]) -> bool:
    """YOLO writes a class's number before four fractions."""
    return isinstance(first, int | float) and float(first).is_integer() and 0 < four_numbers(box)[3] <= 1


def _degrees(rotation: object, angle: object) -> float:
    turn = degrees_of(rotation or angle)
    if not rotation and 0 < abs(turn) <= math.tau:
        raise InputError(f"its angle {turn} could be degrees or radians; give degrees under the key rotation")
    return turn


def placed(raw: RawEntity, frame: Frame, convention: str, repairs: list[str]) -> tuple[Entity, Sequence[float]]:
    """The entity, and its four numbers as they were written. A turned box becomes the upright one around it."""
    unit, form = convention.split("-")
    box, angle = raw.box, raw.angle
    if sides := _named_sides(box):
        box, form = sides[0], sides[1] or ("cxcywh" if form == "cxcywh" else "xywh")
    if isinstance(box, list | tuple):
        box = list(map(_number, chain.from_iterable(box) if _is_points(box) else box))
        if len(box) == 5 and unit == "normalised" and _is_class(box[0], box[1:]):
            box = box[1:]
        elif len(box) == 5 and form == "cxcywh":  # after corners, a fifth number is as often a class or a score
            *box, angle = box
        elif len(box) == 8:
            first, second = four_numbers(box[::2]), four_numbers(box[1::2])
            box, form = [min(first), min(second), max(first), max(second)], form if form == "yxyx" else "xyxy"
    checked = four_numbers(box)
    numbers = box if isinstance(box, list) else list(checked)  # as written, for messages
    if (unit == "normalised") != (max(checked) <= 1.5) or (unit == "grid" and max(checked) > 1.05 * GRID):
        raise InputError(f"its box {numbers} does not look like {convention}")
    if form in ("xyxy", "yxyx") and (checked[2] < checked[0] or checked[3] < checked[1]):
        raise InputError(f"its box {numbers} ends before it starts, so it is not {convention}")
    return Entity(raw.label, frame.box(checked, f"{unit}-{form}", _degrees(raw.rotation, angle), repairs)), checked
