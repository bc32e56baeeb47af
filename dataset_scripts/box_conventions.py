"""The ways in which sources write a box, and the grid on which they drew it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from modeling_rivcot.boxes import Box, clean_box, four_numbers
from modeling_rivcot.limits import InputError

CLIPPED = "a box that reached past its picture was clipped"
GRID = 1000
_SLACK = 0.005  # rounding may carry a box this far past the edge
CONVENTIONS = (
    *(f"{unit}-{form}" for unit in ("pixel", "normalised", "grid") for form in ("xyxy", "xywh", "cxcywh")),
    "grid-yxyx",
)


def _corners(numbers: Sequence[float], form: str) -> Box:
    a, b, c, d = numbers
    if form == "cxcywh":
        a, b = a - c / 2, b - d / 2
    if form == "yxyx":
        return b, a, d, c
    return (a, b, c, d) if form == "xyxy" else (a, b, a + c, b + d)


def degrees_of(rotation: object) -> float:
    with suppress(TypeError, ValueError):
        if not isinstance(rotation, bool) and math.isfinite(degrees := float(rotation or 0)):  # type: ignore[arg-type]
            return degrees
    raise InputError(f"its rotation must be a number of degrees, not {rotation!r:.80}")


def _around_turned(box: Box, degrees: float, aspect: float) -> Box:
    """The upright box around one that is turned about its centre, on a picture `aspect` times as wide as high."""
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    across, down = abs(box[2] - x), abs(box[3] - y)
    cos, sin = (round(abs(part(math.radians(degrees))), 12) for part in (math.cos, math.sin))
    across, down = across * cos + down / aspect * sin, down * cos + across * aspect * sin
    return x - across, y - down, x + across, y + down


@dataclass(frozen=True)
class Frame:
    """The pixel grid of the raw boxes, and the EXIF orientation that makes it upright."""

    size: tuple[float, float]
    orientation: int = 1

    def box(self, numbers: object, convention: str, degrees: float = 0.0, repairs: list[str] | None = None) -> Box:
        """One of `CONVENTIONS`, turned about its centre by `degrees`, as our box. `repairs` is told of a clipping.

        >>> Frame((200, 100)).box([50, 50, 100, 50], "pixel-cxcywh")
        (0.0, 0.25, 0.5, 0.75)
        >>> Frame((200, 100)).box([375, 0, 625, 1000], "grid-xyxy", 90)
        (0.25, 0.25, 0.75, 0.75)
        """
        unit, form = convention.split("-")
        a, b, c, d = _corners(four_numbers(numbers), form)
        width, height = {"pixel": self.size, "normalised": (1, 1), "grid": (GRID, GRID)}[unit]
        corners = a / width, b / height, c / width, d / height
        if degrees:
            corners = _around_turned(corners, degrees, self.size[0] / self.size[1])
        x1, y1, x2, y2 = clean_box(corners)
        if repairs is not None and (min(corners) < -_SLACK or max(corners) > 1 + _SLACK):
            repairs.append(CLIPPED)
        if self.orientation > 4:
            x1, y1, x2, y2 = y1, x1, y2, x2
        if self.orientation in (6, 7):
            x1, x2 = 1 - x1, 1 - x2
        if self.orientation in (7, 8):
            y1, y2 = 1 - y1, 1 - y2
        return clean_box((x1, y1, x2, y2))
