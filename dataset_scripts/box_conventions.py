"""A source's picture as it is stored, and the grid on which the source drew its boxes."""

import io
import math
from dataclasses import dataclass

from PIL import ExifTags

from modeling_rivcot.boxes import Box, clean_box, four_numbers, from_pixel_xywh
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture, opened

CONVENTIONS = tuple(f"{unit}-{form}" for unit in ("pixel", "normalised") for form in ("xyxy", "xywh", "cxcywh"))


@dataclass(frozen=True)
class Frame:
    """The pixel grid of the raw boxes, and the EXIF orientation that makes it upright."""

    size: tuple[float, float]
    orientation: int = 1

    def box(self, numbers: object, convention: str) -> Box:
        """One of `CONVENTIONS` as our box.

        >>> Frame((200, 100)).box([50, 50, 100, 50], "pixel-cxcywh")
        (0.0, 0.25, 0.5, 0.75)
        """
        unit, form = convention.split("-")
        a, b, c, d = four_numbers(numbers)
        if form == "cxcywh":
            a, b = a - c / 2, b - d / 2
        width, height = self.size if unit == "pixel" else (1, 1)
        if form == "xyxy":
            x1, y1, x2, y2 = clean_box((a / width, b / height, c / width, d / height))
        else:
            x1, y1, x2, y2 = from_pixel_xywh((a, b, c, d), (width, height))
        if self.orientation > 4:
            x1, y1, x2, y2 = y1, x1, y2, x2
        if self.orientation in (6, 7):
            x1, x2 = 1 - x1, 1 - x2
        if self.orientation in (7, 8):
            y1, y2 = 1 - y1, 1 - y2
        return clean_box((x1, y1, x2, y2))


def stored_picture(image: bytes, name: str, size: object = None, called: str = "size") -> tuple[bytes, Frame]:
    """The bytes to store, and the frame of boxes that were drawn on [width, height]; by default the upright picture."""
    try:
        upright = load_picture(image)
        with opened(image) as stored:
            plain = stored.mode == "RGB" and not stored.has_transparency_data
            orientation = stored.getexif().get(ExifTags.Base.Orientation, 1)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if not plain:  # so that other tools, too, see the picture as it looks
        encoded = io.BytesIO()
        upright.save(encoded, "PNG", icc_profile=None)
        image = encoded.getvalue()

    size = list(upright.size) if size is None else size
    if not isinstance(size, list) or len(size) != 2 or not all(isinstance(s, int | float) and s > 0 for s in size):
        raise InputError(f"its {called} must be [width, height], not {size!r:.80}")
    width, height = size
    if math.isclose(width / height, upright.width / upright.height, rel_tol=0.02):
        return image, Frame((width, height))
    if orientation in (5, 6, 7, 8) and math.isclose(height / width, upright.width / upright.height, rel_tol=0.02):
        return image, Frame((width, height), orientation)
    raise InputError(f"its {called} {size} does not fit {name}, which is {upright.width}x{upright.height}")
