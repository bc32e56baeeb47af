"""A source's picture as a dataset holds it: readable by other tools as it looks, and without its tags."""

import io
import math
import re
from functools import lru_cache

from PIL import ExifTags, Image

from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture, opened, orientation_of, refuse_pages

from .box_conventions import Frame

_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")  # of a JPEG file's segment, or of its end
_DECODING = (b"JFIF\0", b"ICC_PROFILE\0", b"Adobe")  # the application segments that colours depend on
# What Pillow finds in a PNG or WebP file that says nothing of who took it, or where.
_UNTELLING = {"dpi", "aspect", "gamma", "srgb", "chromaticity", "icc_profile", "transparency", "interlace"}
_UNTELLING |= {"loop", "background", "duration", "timestamp", "compression", "version"}


def _bare_jpeg(image: bytes, orientation: int) -> bytes:
    """The same compressed pixels. Of EXIF only the orientation stays, and nothing of a video after the end."""
    kept, position = [image[:2]], 2
    if orientation != 1:
        tags = Image.Exif()
        tags[ExifTags.Base.Orientation] = orientation
        kept += [b"\xff\xe1", (len(tags.tobytes()) + 2).to_bytes(2), tags.tobytes()]
    while (marker := _MARKER.search(image, position)) and marker[1] != b"\xd9":
        end = marker.end() + int.from_bytes(image[marker.end() : marker.end() + 2])
        is_tag = marker[1] >= b"\xe0" and not image.startswith(_DECODING, marker.end() + 2)
        kept.append(image[position : marker.start() if is_tag else end])
        position = end
    return b"".join([*kept, image[position : marker.end() if marker else None]])


def _encoded_anew(image: bytes, *, photo: bool = False) -> bytes:
    upright, file = load_picture(image), io.BytesIO()
    upright.info = {}
    upright.save(file, **({"format": "JPEG", "quality": 95, "subsampling": 0} if photo else {"format": "PNG"}))
    return file.getvalue()


def untagged(image: bytes) -> bytes:
    """Without what a camera or an editor has noted in it, such as the GPS place. It looks the same."""
    try:
        with opened(image) as stored:
            if stored.format in ("JPEG", "MPO"):
                return _bare_jpeg(image, orientation_of(stored))
            # A PNG's text may follow its pixels, where Pillow finds it only by decoding them.
            late = stored.format == "PNG" and re.search(b"eXIf|tEXt|iTXt|zTXt", image) and stored.load()
            if stored.format != "TIFF" and not (late and stored.text) and stored.info.keys() <= _UNTELLING:  # type: ignore[attr-defined]
                return image
        return _encoded_anew(image)
    except InputError:  # whoever needs its pixels says so
        return image


@lru_cache(maxsize=4)  # the questions about a picture are mostly neighbours
def _portable(image: bytes) -> tuple[bytes, tuple[int, int], int]:
    """A file in which other tools, too, see the picture as it looks; its upright size; and the given one's turn."""
    size = load_picture(image).size
    with opened(image) as stored:
        refuse_pages(stored, ("TIFF", "GIF", "PNG", "WEBP"))
        orientation, kind = orientation_of(stored), stored.format
        plain = stored.mode == "RGB" and not stored.has_transparency_data
    if plain and kind != "HEIF":
        return untagged(image), size, orientation
    return _encoded_anew(image, photo=plain), size, orientation  # as a PNG, a photo takes several times the bytes


def stored_picture(image: bytes, name: str, size: object = None, called: str = "size") -> tuple[bytes, Frame]:
    """The bytes to store, and the frame of boxes that were drawn on [width, height]; by default the upright picture."""
    try:
        image, (across, down), orientation = _portable(image)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None

    size = [across, down] if size is None else size
    if not isinstance(size, list) or len(size) != 2 or not all(isinstance(s, int | float) and s > 0 for s in size):
        raise InputError(f"its {called} must be [width, height], not {size!r:.80}")
    width, height = size
    if math.isclose(width / height, across / down, rel_tol=0.02):
        return image, Frame((width, height))
    if orientation in (5, 6, 7, 8) and math.isclose(height / width, across / down, rel_tol=0.02):
        return image, Frame((width, height), orientation)
    raise InputError(f"its {called} {size} does not fit {name}, which is {across}x{down}")
