"""Reading a picture upright and in RGB, holding the pictures and pages of a question, and cutting crops."""

import io
import math
import os
import re
import struct
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import numpy as np
from numpy.typing import ArrayLike
from PIL import ExifTags, Image, UnidentifiedImageError

from .boxes import MIN_CROP_PIXELS, Box, Size, at_least, to_pixel_xyxy
from .limits import MAX_DOWNLOAD_BYTES, MAX_PAGES, MAX_PIXELS, MAX_SIDE, InputError
from .parts import part

PictureSource = Image.Image | str | os.PathLike[str] | bytes | Mapping[str, object] | ArrayLike
GREY = (127, 127, 127)
is_url = re.compile(r"(?:https?|file)://|data:[\w/+*;=-]*,", re.IGNORECASE).match
_TIMEOUT = 30  # seconds without a byte
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TAGS = ("exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp")  # where Pillow looks for an orientation
# What Pillow raises on tags that are damaged, or that have another type than the standard's.
_EXIF_ERRORS = (AttributeError, KeyError, OSError, OverflowError, SyntaxError, TypeError, ValueError, struct.error)
_SMALL = 1_500_000  # pixels, which take the memory of two tiles
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@cache
def _reads_heic() -> bool:
    try:
        import pillow_heif
    except ImportError:  # a checkpoint's code runs without our dependencies
        return False
    pillow_heif.register_heif_opener()
    return True


def _download(url: str, name: str) -> bytes:
    with urlopen(Request(url, headers={"User-Agent": "rivcot"}), timeout=_TIMEOUT) as response:
        announced = int(response.headers.get("Content-Length", 0))
        data = response.read(MAX_DOWNLOAD_BYTES + 1) if announced <= MAX_DOWNLOAD_BYTES else b""
    if max(announced, len(data)) > MAX_DOWNLOAD_BYTES:
        raise InputError(f"{name} is past the limit of {MAX_DOWNLOAD_BYTES // 2**20} MiB")
    return bytes(data)


def file_of(source: bytes | str | os.PathLike[str]) -> bytes:
    """The bytes of a path or a URL."""
    if isinstance(source, bytes):
        return source
    name = f"the picture {os.fspath(source)!r:.300}"
    try:
        return _download(source, name) if isinstance(source, str) and is_url(source) else Path(source).read_bytes()
    except InputError:
        raise
    except (OSError, ValueError, HTTPException) as error:
        raise InputError(f"{name} cannot be read: {error}") from None


def _from_array(array: object) -> Image.Image:
    """Height, width and channels as NumPy has them, or the channels first as torch has."""
    values = np.asarray(array.detach().cpu() if hasattr(array, "detach") else array)
    if values.ndim == 3 and values.shape[0] <= 4 and (values.shape[2] > 4 or hasattr(array, "detach")):
        values = values.transpose(1, 2, 0)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if values.ndim not in (2, 3) or values.shape[2:] > (4,) or not values.size or values.dtype.kind not in "biuf":
        raise InputError(f"a picture's array holds numbers by height, width and up to 4 channels, not {values.shape}")
    if values.dtype != np.uint8:
        top = 65535 if values.dtype == np.uint16 else 1 if values.dtype.kind in "bf" and values.max() <= 1 else 255
        if not (values.min() >= 0 and values.max() <= top):
            raise InputError("a picture's array holds values from 0 to 1, or from 0 to 255; undo any normalisation")
        values = np.round(values * (255 / top)).astype(np.uint8)
    return Image.fromarray(values)


@contextmanager
def opened(given: PictureSource) -> Iterator[Image.Image]:
    """The picture as it is stored, not yet decoded. Any failure to read it becomes an `InputError`."""
    source: object = given
    if isinstance(source, Mapping):  # an undecoded `datasets.Image` cell
        source = source.get("bytes") or source.get("path") or b""
    name = f"the picture {os.fspath(source)!r:.300}" if isinstance(source, str | os.PathLike) else "the picture"
    too_large = f"{name} is past the limit of {MAX_PIXELS // 10**6} megapixels"
    image, heic = None, "" if _reads_heic() else " (for HEIC, install pillow-heif, which is the extra `heic`)"
    try:
        if isinstance(source, str) and is_url(source):
            source = file_of(source)
        if isinstance(source, Image.Image):
            image = source
        elif isinstance(source, str | os.PathLike | bytes):
            image = Image.open(io.BytesIO(source) if isinstance(source, bytes) else source)
        elif hasattr(source, "__array__"):
            image = _from_array(source)
        else:
            raise InputError(f"a picture is a path, a URL, a PIL image, an array or bytes, not {type(source).__name__}")
        if image.width * image.height > MAX_PIXELS:
            raise InputError(too_large)
        if max(image.size) > MAX_SIDE:
            raise InputError(f"{name} is {image.width}x{image.height}, past the limit of {MAX_SIDE:,} pixels a side")
        if not image.width or not image.height:
            raise InputError(f"{name} has no pixels")
        yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except FileNotFoundError:
        raise InputError(f"{name} does not exist") from None
    except UnidentifiedImageError:
        raise InputError(f"{name} is corrupt, or is no picture: save it as JPEG or PNG{heic}") from None
    except (OSError, EOFError, RuntimeError, SyntaxError, ValueError, HTTPException) as error:
        raise InputError(f"{name} cannot be read: {error}") from None
    finally:
        if image is not None and image is not source:
            image.close()


def orientation_of(stored: Image.Image) -> int:
    """Its EXIF orientation, from 1 to 8, as whichever type it is stored. Without one that can be read, 1."""
    try:
        value = Image.Image.getexif(stored).get(ExifTags.Base.Orientation, 1)  # a PNG's own would decode it
        if isinstance(value, bytes):
            value = value.strip(b"\0")
            value = value if value.isdigit() else int.from_bytes(value, "big")
        number = int(float(value.strip("\0") if isinstance(value, str) else value))
    except _EXIF_ERRORS:
        return 1
    return number if number in _TURNS else 1


def upright_size(stored: Image.Image) -> Size:
    """A TIFF's size is upright already."""
    turned = stored.format != "TIFF" and orientation_of(stored) > 4
    return (stored.height, stored.width) if turned else stored.size


def picture_size(source: PictureSource) -> Size:
    """Upright, and without decoding it."""
    with opened(source) as stored:
        return upright_size(stored)


def refuse_pages(stored: Image.Image, formats: Container[str] = ("TIFF",)) -> None:
    """A question about a file of several pages would be answered from the first alone."""
    if stored.format in formats and (pages := getattr(stored, "n_frames", 1)) > 1:
        raise InputError(f"the picture has {pages} pages or frames, and a question can have one: save that one alone")


def load_picture(source: PictureSource) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit RGB, on white where it is transparent.

    The result carries no orientation tag, so loading it again does not turn it again.
    """
    with opened(source) as stored:
        if isinstance(source, str | os.PathLike):  # and not a dataset's picture, or a page that the caller has chosen
            refuse_pages(stored)
        stored.load()  # Pillow turns a TIFF as it loads it
        # Not `exif_transpose`, which writes every other tag again, and fails on one of the wrong type.
        turn = _TURNS.get(orientation_of(stored))
        if turn is not None:
            image = stored.transpose(turn)
        else:  # the pixels of a file that was opened here need no copy
            image = stored.copy() if stored is source else stored._new(stored.im)
        image.info = {key: value for key, value in image.info.items() if key not in _TAGS}
        if image.mode.startswith("I") or image.mode == "F":
            image = _to_8_bits(image)
        if image.has_transparency_data:
            above, image = (
                image if image.mode == "RGBA" else image.convert("RGBA"),
                Image.new("RGB", image.size, "white"),
            )
            image.paste(above, mask=above)
        return image if image.mode == "RGB" else image.convert("RGB")


def _to_8_bits(image: Image.Image) -> Image.Image:
    # Pillow's own conversion clips at 255, which turns a 16-bit picture white.
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    if image.mode.startswith("I;16") or values.max() > 255:
        values /= 257
    elif image.mode == "F" and values.max() <= 1:
        values *= 255
    return Image.fromarray(values.round().clip(0, 255).astype(np.uint8))


def _crop_corners(picture: Size, region: Box) -> tuple[int, int, int, int]:
    left, top, right, bottom = to_pixel_xyxy(region, picture)
    x1, x2 = at_least(left, right, MIN_CROP_PIXELS, picture[0])
    y1, y2 = at_least(top, bottom, MIN_CROP_PIXELS, picture[1])
    return int(x1), int(y1), int(x2), int(y2)


def cut(picture: Image.Image, region: Box) -> Image.Image:
    """The pixels of `region`, never fewer than `MIN_CROP_PIXELS` a side unless the picture is smaller."""
    return picture.crop(_crop_corners(picture.size, region))


def crop_size(picture: Size, region: Box) -> Size:
    """The size of what `cut` gives."""
    left, top, right, bottom = _crop_corners(picture, region)
    return right - left, bottom - top


def shrunk(picture: Image.Image, side: int) -> Image.Image:
    """The picture with no side longer than `side`."""
    if (scale := side / max(picture.size)) >= 1:
        return picture
    width, height = (max(round(length * scale), 1) for length in picture.size)
    return picture.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2)


def blank() -> Image.Image:
    """A crop that shows nothing."""
    return Image.new("RGB", (MIN_CROP_PIXELS, MIN_CROP_PIXELS), GREY)


def refuse_long(pages: int, kind: str) -> None:
    if not 1 <= pages <= MAX_PAGES:
        raise InputError(f"{kind} has {pages:,} pages, and a question may have from 1 to {MAX_PAGES}")


def pages_of(source: Any) -> list[Any]:
    """Those of a PDF or a TIFF. Any other picture is its own one page."""
    source = source.get("bytes") or source.get("path") or b"" if isinstance(source, Mapping) else source
    source = file_of(source) if isinstance(source, str) and is_url(source) else source
    start = source[:16] if isinstance(source, bytes) else b""
    if isinstance(source, str | os.PathLike):
        with suppress(OSError, ValueError), Path(source).open("rb") as file:  # loading it will say what is wrong
            start = file.read(16)
    if b"%PDF-" in start:
        return part("documents.pdf_pages", "a PDF")(source)
    if start.startswith(_TIFF_STARTS):
        with opened(source) as stored:
            if getattr(stored, "is_animated", False):
                return part("documents.tiff_pages", "a TIFF of several pages")(stored, file_of(source))
    return [source]


class HeldPicture:
    """A picture of a batch. A large one is kept as its file, and decoded again for each look."""

    def __init__(self, source: Any, latest: dict[object, Image.Image], *, now: bool = True) -> None:
        """`latest` is shared by the batch, and holds the one large picture that stays decoded."""
        self.page = source if hasattr(source, "picture") else None  # a `documents.Page`
        self._source, self._latest, self._key, self._decoded = source, latest, object(), None
        if not now:
            self.size = self.page.size if self.page else picture_size(source)
            return
        picture = self._load()
        self.size = picture.size
        if math.prod(self.size) <= _SMALL:
            self._decoded = picture
        else:
            latest.clear()
            latest[self._key] = picture

    def _load(self) -> Image.Image:
        return self.page.picture() if self.page else load_picture(self._source)

    def __call__(self) -> Image.Image:
        if picture := self._decoded or self._latest.get(self._key):
            return picture
        self._latest.clear()
        self._latest[self._key] = picture = self._load()
        return picture

    def crop(self, region: Box) -> Image.Image:
        return (self.page and self.page.crop(region)) or cut(self(), region)


def held_pictures(
    sources: Iterable[PictureSource], latest: dict[object, Image.Image] | None = None
) -> list[HeldPicture]:
    """Every page of a question. The first is decoded now."""
    pages, latest = [page for source in sources for page in pages_of(source)], {} if latest is None else latest
    refuse_long(len(pages), "all that it is asked about")
    return [HeldPicture(page, latest, now=not place) for place, page in enumerate(pages)]


def first_page(source: PictureSource) -> Image.Image:
    return held_pictures([source])[0]()
