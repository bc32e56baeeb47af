"""The one box type, normalised xyxy on the upright picture, and the region that its crop covers."""

import math
from collections.abc import Sequence
from numbers import Real
from random import Random

from .limits import InputError

Box = tuple[float, float, float, float]
Size = tuple[int, int]  # width and height, in pixels
WHOLE: Box = (0.0, 0.0, 1.0, 1.0)
MIN_CROP_PIXELS = 8


def four_numbers(values: object) -> Box:
    if not (
        isinstance(values, Sequence)
        and len(values) == 4
        and all(isinstance(v, Real) and not isinstance(v, bool) and math.isfinite(v) for v in values)
    ):
        raise InputError(f"a box is four finite numbers, not {values!r:.80}")
    a, b, c, d = map(float, values)
    return a, b, c, d


def clean_box(xyxy: Sequence[float]) -> Box:
    """Order the corners and clip to the picture. A box that misses the picture is an error.

    >>> clean_box([0.5, 1.2, 0.25, 0.5])
    (0.25, 0.5, 0.5, 1.0)
    """
    a, b, c, d = four_numbers(xyxy)
    (x1, x2), (y1, y2) = sorted((a, c)), sorted((b, d))
    if any(high < 0 or low > 1 or (low < high and (high == 0 or low == 1)) for low, high in ((x1, x2), (y1, y2))):
        raise InputError("the box lies outside the picture")
    return max(x1, 0.0), max(y1, 0.0), min(x2, 1.0), min(y2, 1.0)


def to_pixel_xyxy(box: Box, size: Size) -> tuple[int, int, int, int]:
    """The nearest whole pixels.

    >>> to_pixel_xyxy((0.1, 0.1, 0.2, 0.2), (1920, 1080))
    (192, 108, 384, 216)
    """
    width, height = size
    return round(box[0] * width), round(box[1] * height), round(box[2] * width), round(box[3] * height)


def round_box(box: Box, digits: int) -> Box:
    """The box as it is written: on the grid of `digits` decimals, and at least one grid step wide and high.

    >>> round_box((0.501, 0.998, 0.502, 1.0), 2)
    (0.5, 0.99, 0.51, 1.0)
    """
    grid = 10**digits
    x1, y1 = (min(round(v * grid), grid - 1) for v in box[:2])
    x2, y2 = max(round(box[2] * grid), x1 + 1), max(round(box[3] * grid), y1 + 1)
    return x1 / grid, y1 / grid, x2 / grid, y2 / grid


def at_least(low: float, high: float, length: float, limit: float = 1.0) -> tuple[float, float]:
    """Widen a span about its centre to `length`, sliding it to stay within 0 and `limit`."""
    length = min(length, limit)
    if high - low >= length:
        return low, high
    low = min(max((low + high - length) / 2, 0.0), limit - length)
    return low, low + length


def crop_region(box: Box, growth: float, min_side: float) -> Box:
    """Grow a box by `growth` of its size on each side, clip it, and widen it to `min_side` of the picture.

    >>> crop_region((0.25, 0.0, 0.5, 0.25), 0.5, 0.0)
    (0.125, 0.0, 0.625, 0.375)
    """

    def span(low: float, high: float) -> tuple[float, float]:
        margin = (high - low) * growth
        return at_least(max(low - margin, 0.0), min(high + margin, 1.0), min_side)

    (x1, x2), (y1, y2) = span(box[0], box[2]), span(box[1], box[3])
    return x1, y1, x2, y2


def shifted(region: Box, share: float, rng: Random) -> Box:
    """Move a region along one axis by `share` of its own side: any way that has room, or else as far as it can go.

    >>> shifted((0.0, 0.0, 0.5, 1.0), 0.5, Random(0))
    (0.25, 0.0, 0.75, 1.0)
    """
    x1, y1, x2, y2 = region
    width, height = x2 - x1, y2 - y1
    ways = [(-width, 0.0, x1), (width, 0.0, 1 - x2), (0.0, -height, y1), (0.0, height, 1 - y2)]
    rng.shuffle(ways)
    reach, dx, dy = max(
        ((min(share, room / (abs(dx + dy) or 1)), dx, dy) for dx, dy, room in ways), key=lambda way: way[0]
    )
    return x1 + reach * dx, y1 + reach * dy, x2 + reach * dx, y2 + reach * dy


def on_picture(inner: Box, outer: Box) -> Box:
    """From the coordinates of a crop of `outer` to those of the picture."""
    x1, x2 = (outer[0] + x * (outer[2] - outer[0]) for x in inner[0::2])
    y1, y2 = (outer[1] + y * (outer[3] - outer[1]) for y in inner[1::2])
    return x1, y1, x2, y2
