"""The part of a picture that a locator's crop shows."""

import math

from modeling_rivcot.boxes import Box, Size, at_least

LARGEST = 0.19  # of the picture's area
_STEPS = 32


def window(centre: tuple[float, float], width: float, height: float, picture: Size) -> Box:
    """From pixels. It slides to stay on the picture.

    >>> window((10, 50), 40, 200, (100, 100))
    (0.0, 0.0, 0.4, 1.0)
    """
    x, y = centre[0] / picture[0], centre[1] / picture[1]
    (x1, x2), (y1, y2) = at_least(x, x, width / picture[0]), at_least(y, y, height / picture[1])
    return x1, y1, x2, y2


def windows_over(picture: Size) -> list[Box]:
    """The largest windows, as square as the picture allows, at small steps across and down it."""
    width, height = picture
    most = LARGEST * width * height
    across = min(most / min(math.sqrt(most), height), width)
    steps = [step / _STEPS for step in range(_STEPS + 1)]
    every = (window((x * width, y * height), across, most / across, picture) for y in steps for x in steps)
    return list(dict.fromkeys(every))


def shows(region: Box, point: tuple[float, float], picture: Size) -> bool:
    """Whether a point, in pixels, lies in a region."""
    return region[0] <= point[0] / picture[0] <= region[2] and region[1] <= point[1] / picture[1] <= region[3]
