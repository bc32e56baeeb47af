"""Reading a picture upright and in RGB, and cutting crops from it."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from .boxes import MIN_CROP_PIXELS, Box, at_least, to_pixel_xyxy
from .limits import MAX_PIXELS, InputError

PictureSource = Image.Image | str | os.PathLike[str] | bytes | Mapping[str, Any]
GREY = (127, 127, 127)


@contextmanager
def opened(source: PictureSource) -> Iterator[Image.Image]:
    """The picture as it is stored, not yet decoded. Any failure to read it becomes an `InputError`."""
    if isinstance(source, Mapping):  # an undecoded `datasets.Image` cell
        source = source.get("bytes") or source.get("path") or b""
    if not isinstance(source, Image.Image | str | os.PathLike | bytes):
        raise InputError(f"a picture is a path, a PIL image or bytes, not {type(source).__name__}")
    name = f"the picture {os.fspath(source)!r:.300}" if isinstance(source, str | os.PathLike) else "the picture"
    too_large = f"{name} is past the limit of {MAX_PIXELS // 10**6} megapixels"
    image = None
    try:
        if isinstance(source, Image.Image):
            image = source
        else:
            image = Image.open(io.BytesIO(source) if isinstance(source, bytes) else source)
        if image.width * image.height > MAX_PIXELS:
            raise InputError(too_large)
        if not image.width or not image.height:
            raise InputError(f"{name} has no pixels")
        yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except FileNotFoundError:
        hint = "; download it first, addresses are not fetched" if "://" in name else ""
        raise InputError(f"{name} does not exist{hint}") from None
    except UnidentifiedImageError:
        raise InputError(f"{name} is corrupt, or in a format that Pillow does not read") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{name} cannot be read: {error}") from None
    finally:
        if image is not None and image is not source:
            image.close()


def load_picture(source: PictureSource) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit RGB, on white where it is transparent.

    The result carries no orientation tag, so loading it again does not turn it again.
    """
    with opened(source) as stored:
        image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I") or image.mode == "F":
            image = _to_8_bits(image)
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image if image.mode == "RGB" else image.convert("RGB")


def _to_8_bits(image: Image.Image) -> Image.Image:
    # Pillow's own conversion clips at 255, which turns a 16-bit picture white.
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    if image.mode.startswith("I;16") or values.max() > 255:
        values /= 257
    elif image.mode == "F" and values.max() <= 1:
        values *= 255
    return Image.fromarray(values.round().clip(0, 255).astype(np.uint8))


def cut(picture: Image.Image, region: Box) -> Image.Image:
    """The pixels of `region`, never fewer than `MIN_CROP_PIXELS` a side unless the picture is smaller."""
    left, top, right, bottom = to_pixel_xyxy(region, picture.size)
    x1, x2 = at_least(left, right, MIN_CROP_PIXELS, picture.width)
    y1, y2 = at_least(top, bottom, MIN_CROP_PIXELS, picture.height)
    return picture.crop((int(x1), int(y1), int(x2), int(y2)))


def shrunk(picture: Image.Image, side: int) -> Image.Image:
    """The picture with no side longer than `side`."""
    if (scale := side / max(picture.size)) >= 1:
        return picture
    width, height = (max(round(length * scale), 1) for length in picture.size)
    return picture.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2)


def blank() -> Image.Image:
    """A crop that shows nothing."""
    return Image.new("RGB", (MIN_CROP_PIXELS, MIN_CROP_PIXELS), GREY)
