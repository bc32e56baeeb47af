"""A PDF or a TIFF is its pages, each rendered when it is needed. A checkpoint carries this file only in a Space."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pypdfium2
from PIL import Image
from PIL.TiffImagePlugin import TiffImageFile

from .boxes import Box, Size
from .limits import MAX_DOWNLOAD_BYTES, MAX_PAGE_INCHES, MAX_PIXELS, InputError
from .pictures import crop_size, file_of, load_picture, opened, refuse_long, upright_size

_POINTS = 72  # in an inch
_DPI, _LONGEST = 200, 2200  # of a page that is not a scan
_SCAN_PIXELS = 32_000_000
_PICTURED = 0.05  # of a page; a logo takes less
_CROP_SIDE = 1024
_PDFIUM = threading.RLock()  # it serves one thread at a time


@dataclass(frozen=True)
class Page:
    """Of a TIFF."""

    file: bytes = field(repr=False)
    index: int
    size: Size

    def picture(self) -> Image.Image:
        with opened(self.file) as stored:
            stored.seek(self.index)
            return load_picture(stored)

    def crop(self, region: Box) -> Image.Image | None:
        """None if the page's picture has all the detail that there is."""
        return None

    def text(self) -> list[tuple[str, Box]]:
        """The runs of its text layer, with their boxes in pixels."""
        return []


@contextmanager
def _pdf(file: bytes, name: str = "the PDF") -> Iterator[Any]:
    try:
        with _PDFIUM, closing(pypdfium2.PdfDocument(file)) as document:
            yield document
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise InputError(f"{name} is locked with a password: save a copy without one") from None
        raise InputError(f"{name} is broken, and cannot be read: {error}") from None


@dataclass(frozen=True)
class PdfPage(Page):
    scale: float  # pixels in a point
    is_scan: bool
    is_pictured: bool  # its pictures could hold text that the text layer lacks

    def _rendered(self, scale: float, region: Box) -> Image.Image:
        with _pdf(self.file) as document:
            document.init_forms()  # or what has been typed into a form would not show
            page = document[self.index]
            (width, height), (x1, y1, x2, y2) = page.get_size(), region
            margins = x1 * width, (1 - y2) * height, (1 - x2) * width, y1 * height
            picture: Image.Image = page.render(scale, crop=margins).to_pil().convert("RGB")
        return picture

    def picture(self) -> Image.Image:
        whole = self._rendered(self.scale * (1 - 1e-9), (0, 0, 1, 1))  # the renderer rounds its sides up
        return whole if whole.size == self.size else whole.resize(self.size)

    def crop(self, region: Box) -> Image.Image | None:
        closer = _CROP_SIDE / max(size := crop_size(self.size, region))
        across, down = (region[2] - region[0]) * self.size[0], (region[3] - region[1]) * self.size[1]
        is_sliver = min(across, down) < 0.9 * min(size)  # which `cut` widens
        return None if self.is_scan or closer <= 1 or is_sliver else self._rendered(self.scale * closer, region)

    def text(self) -> list[tuple[str, Box]]:
        with _pdf(self.file) as document:
            page = document[self.index]
            if self.is_pictured or document.get_formtype():  # what is typed into a form is no part of the text layer
                return []
            layer, to_pixels = page.get_textpage(), pypdfium2.PdfPosConv(page, (0, 0, *self.size, 0)).to_bitmap
            runs = []
            for left, bottom, right, top in map(layer.get_rect, range(layer.count_rects())):
                (x1, x2), (y1, y2) = map(sorted, zip(to_pixels(left, top), to_pixels(right, bottom), strict=True))
                runs.append((layer.get_text_bounded(left, bottom, right, top), (x1, y1, x2, y2)))
        return runs


def _pdf_page(file: bytes, document: Any, index: int) -> PdfPage:
    """A scan keeps its own resolution."""
    width, height = document.get_page_size(index)
    if not 1 <= min(width, height) <= max(width, height) <= MAX_PAGE_INCHES * _POINTS:
        inches = f"{width / _POINTS:.0f} by {height / _POINTS:.0f} inches"
        raise InputError(f"page {index + 1} of the PDF is {inches}; the limit is {MAX_PAGE_INCHES} a side")
    scale, is_scan, pictured = min(_DPI / _POINTS, _LONGEST / max(width, height)), False, 0.0
    with closing(document[index]) as page:
        for image in (own for own in page.get_objects() if hasattr(own, "get_px_size")):
            pixels, (left, bottom, right, top) = math.prod(image.get_px_size()), image.get_bounds()
            if pixels > MAX_PIXELS:
                raise InputError(f"page {index + 1} of the PDF has a picture past {MAX_PIXELS // 10**6} megapixels")
            covered = (right - left) * (top - bottom)
            pictured += covered / (width * height)
            if covered > 0.8 * width * height and pixels > 200**2:  # fewer make a plain background
                scale, is_scan = math.sqrt(min(pixels / covered, _SCAN_PIXELS / (width * height))), True
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    scale = min(size[0] / width, size[1] / height)  # at one pixel more, a scan would be blurred
    return PdfPage(file, index, size, scale, is_scan, pictured > _PICTURED)


def pdf_pages(source: bytes | str | os.PathLike[str]) -> list[PdfPage]:
    if not isinstance(source, bytes) and Path(source).stat().st_size > MAX_DOWNLOAD_BYTES:
        raise InputError(f"the PDF is past the limit of {MAX_DOWNLOAD_BYTES // 2**20} MiB")
    name = "the PDF" if isinstance(source, bytes) else f"the PDF {Path(source).name!r}"
    with _pdf(data := file_of(source), name) as document:
        refuse_long(len(document), name)
        return [_pdf_page(data, document, index) for index in range(len(document))]


def tiff_pages(stored: TiffImageFile, file: bytes) -> list[Page]:
    try:
        refuse_long(stored.n_frames, "the TIFF")
    except (TypeError, KeyError):  # as Pillow meets a page's header that is cut short
        raise InputError("the TIFF is broken: a page of it cannot be read") from None
    pages = []
    for index in range(stored.n_frames):
        stored.seek(index)
        pages.append(Page(file, index, upright_size(stored)))
    return pages
