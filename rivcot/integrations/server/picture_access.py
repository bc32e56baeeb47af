"""Which pictures a client may name, and how large they may be."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from modeling_rivcot.boxes import Size
from modeling_rivcot.documents import Page
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import PictureSource, file_of, opened, pages_of

from ...settings import Settings, setting

ACCESS, LIMITS = "who and what it lets in", "limits"
# Pillow reads many more, some by starting another program.
_FORMATS = ("JPEG", "MPO", "PNG", "WEBP", "GIF", "BMP", "TIFF", "HEIF", "AVIF")


def _size(page: PictureSource | Page) -> Size:
    if isinstance(page, Page):
        return page.size
    with opened(page) as stored:
        if stored.format not in _FORMATS:
            raise InputError(f"a picture must be one of {', '.join(_FORMATS)} or a PDF, not {stored.format}")
        return stored.size


@dataclass(frozen=True)
class PictureAccess(Settings):
    allow_urls: bool = setting(False, "fetch the http(s) pictures that clients name, from any host", group=ACCESS)
    picture_folder: Path | None = setting(
        None, "let clients name the files in this folder", metavar="DIR", group=ACCESS
    )
    max_megapixels: float = setting(64, "of a request's pictures together", metavar="N", group=LIMITS)

    def files(self, addresses: Sequence[str]) -> list[bytes]:
        """Each picture's file, once its header shows that it may be decoded."""
        pictures, pixels = [], 0
        for address in addresses:
            pictures.append(file_of(self._source(address)))
            for page in pages_of(pictures[-1]):
                if (pixels := pixels + math.prod(_size(page))) > self.max_megapixels * 10**6:
                    limit = f"limit of {self.max_megapixels:g} megapixels (--max-megapixels)"
                    raise InputError(f"the pictures and pages together are past this server's {limit}")
        return pictures

    def _source(self, address: str) -> bytes | str | Path:
        start = address[:8].lower()
        if start.startswith("data:"):
            try:
                return base64.b64decode(address.partition(",")[2])
            except ValueError:
                raise InputError("a picture's data URL does not hold base64") from None
        if start.startswith(("http://", "https://")):
            if not self.allow_urls:
                raise InputError("this server fetches no URL without --allow-urls; send the picture as a data URL")
            return address
        if not self.picture_folder:
            raise InputError("send the picture as a data URL, data:image/...;base64,...; a path needs --picture-folder")
        folder = self.picture_folder.resolve()
        try:
            path = (folder / (unquote(address[7:]) if start.startswith("file://") else address)).resolve()
            if path.is_relative_to(folder) and path.is_file():
                return path
        except (OSError, RuntimeError, ValueError):  # no file can have such a name
            pass
        raise InputError(f"the server's picture folder has no file {address!r:.200}")
