"""The lines of text in a picture, as a PDF's text layer has them, or as RapidOCR finds and reads them."""

import hashlib
import math
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from rapidocr import RapidOCR
from rapidocr.utils.process_img import get_rotate_crop_image

from dataset_scripts.geometry import shared_area
from modeling_rivcot.boxes import Box, Size
from modeling_rivcot.limits import MAX_PAGES
from modeling_rivcot.pictures import HeldPicture, shrunk

from .relevance import embeddings
from .windows import shows

_SIDE, _LEAST_SIDE = 1600, 736  # of what the text detector is shown at once
_OVERLAP = 96  # of the windows in which a large picture is searched
_FINE_FROM = 1.4  # a picture that has been reduced by more is searched again in windows
_MOST_PIXELS = 32_000_000  # of those windows together
_CLEAR = 20  # a line of this height in the reduced picture has been found whole
_MOST_LINES = 1000
_SURE = 0.5  # the least confidence of a reading
_KEPT = 2 * MAX_PAGES  # pictures, for the next questions about them
_MARGIN = 0.2  # that the recogniser leaves above and below a line, in heights of its letters
Corners = NDArray[np.float32]  # [4, 2], clockwise from the top left


@dataclass(frozen=True)
class Line:
    text: str
    box: Box  # in pixels
    height: float  # of its print, which on a slant is less than the box's

    @property
    def centre(self) -> tuple[float, float]:
        return (self.box[0] + self.box[2]) / 2, (self.box[1] + self.box[3]) / 2


@cache
def _engine() -> RapidOCR:
    settings = {
        "Global.log_level": "critical",
        "Global.use_cls": False,
        "Global.use_preprocess_img": False,  # we choose the size
        "Global.use_vertical_padding": False,
        "Det.limit_type": "max",
        "Det.limit_side_len": 2 * _SIDE,
        "Rec.rec_img_shape": [3, 48, 96],  # by default a short word is padded to 320 pixels, and costs as much
        "EngineConfig.onnxruntime.intra_op_num_threads": torch.get_num_threads(),
        "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
    }
    return RapidOCR(params=settings)


def _around(corners: Corners) -> Box:
    (x1, y1), (x2, y2) = corners.min(0).tolist(), corners.max(0).tolist()
    return x1, y1, x2, y2


def _height(corners: Corners) -> float:
    return float(np.linalg.norm(corners[[1, 3]] - corners[0], axis=1).min())


def _detect(picture: Image.Image, scale: float) -> list[Corners]:
    size = np.maximum(np.round(np.array(picture.size) * scale), 32).astype(int)
    found = _engine()(picture.resize(tuple(size), Image.Resampling.BILINEAR), use_det=True, use_rec=False)
    boxes = getattr(found, "boxes", None)  # its result has another class if there is nothing
    return [] if boxes is None else list((boxes * picture.size / size).astype(np.float32))


def _starts(length: int) -> Iterator[tuple[int, int]]:
    count = max(math.ceil((length - _OVERLAP) / (_SIDE - _OVERLAP)), 1)
    step = (length - _OVERLAP) / count
    return ((round(index * step), round((index + 1) * step) + _OVERLAP) for index in range(count))


def _same_line(a: Corners, b: Corners) -> bool:
    first, second = _around(a), _around(b)
    shared_height = min(first[3], second[3]) - max(first[1], second[1])
    return shared_area(first, second) > 0 and shared_height > 0.6 * min(first[3] - first[1], second[3] - second[1])


def _detect_in_windows(picture: Image.Image) -> list[Corners]:
    """A line that two windows have each seen a part of is joined."""
    scale = min(math.sqrt(_MOST_PIXELS / (picture.width * picture.height)), 1)
    whole, found = shrunk(picture, round(max(picture.size) * scale)), list[Corners]()
    for top, bottom in _starts(whole.height):
        for left, right in _starts(whole.width):
            own = []
            for corners in _detect(whole.crop((left, top, right, bottom)), 1):
                corners = corners + np.array([left, top], np.float32)
                if parts := [other for other in found if _same_line(corners, other)]:
                    found = [other for other in found if not any(other is part for part in parts)]
                    x1, y1, x2, y2 = _around(np.concatenate([corners, *parts]))
                    corners = np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]], np.float32)
                own.append(corners)
            found += own
    return [corners / scale for corners in found]


def _find(picture: Image.Image) -> list[Corners]:
    scale = min(_SIDE / max(picture.size), max(_LEAST_SIDE / min(picture.size), 1))
    found = _detect(picture, scale)
    if scale * _FINE_FROM >= 1:
        return found
    clear = [corners for corners in found if _height(corners) * scale >= _CLEAR]
    small = [corners for corners in _detect_in_windows(picture) if not any(_same_line(corners, own) for own in clear)]
    return clear + small


def _read(picture: Image.Image) -> list[Line]:
    found = sorted(_find(picture), key=_height, reverse=True)[:_MOST_LINES]
    if not found:
        return []
    pixels = np.ascontiguousarray(np.asarray(picture)[..., ::-1])  # OpenCV's order of colours
    read = _engine().recognize_txt([get_rotate_crop_image(pixels, corners.copy()) for corners in found])
    lines = [
        Line(" ".join(text.split()), _around(corners), _height(corners))
        for corners, text, score in zip(found, read.txts or (), read.scores, strict=True)
        if text.strip() and score >= _SURE
    ]
    return sorted(lines, key=lambda line: line.centre[::-1])


_lock, _kept = threading.Lock(), OrderedDict[bytes, list[Line]]()


def read_lines(picture: Image.Image) -> list[Line]:
    """From the top down. Each is read at the picture's own resolution."""
    key = hashlib.sha256(picture.tobytes()).digest() + repr(picture.size).encode()
    with _lock:
        if key not in _kept:
            _kept[key] = _read(picture)
            if len(_kept) > _KEPT:
                _kept.popitem(last=False)
        return _kept[key]


def _joined(runs: Sequence[tuple[str, Box]]) -> list[Line]:
    """A text layer can have a run for each word or letter."""
    rows: list[tuple[str, Box]] = []
    for text, box in runs:
        before, (x1, y1, x2, y2) = rows[-1] if rows else ("", box)
        gap = (box[0] - x2) / max(y2 - y1, box[3] - box[1], 1)
        if rows and -0.5 < gap < 1 and box[1] < y2 and y1 < box[3]:
            rows[-1] = before + " " * (gap > 0.3) + text, (x1, min(y1, box[1]), box[2], max(y2, box[3]))
        else:
            rows.append((text, box))
    lines = []
    for text, (x1, y1, x2, y2) in rows:
        if text.strip() and x1 < x2 and (margin := _MARGIN * (y2 - y1)):
            lines.append(Line(" ".join(text.split()), (x1, y1 - margin, x2, y2 + margin), y2 - y1 + 2 * margin))
    return lines


def lines_of(picture: HeldPicture) -> list[Line]:
    """From the top down. A text layer is passed over if it runs sideways, or does not say which letters it has."""
    (width, height), runs = picture.size, picture.page.text() if picture.page else []
    lines = [line for line in _joined(runs) if 0 <= line.centre[0] <= width and 0 <= line.centre[1] <= height]
    legible = [line for line in lines if line.text.isprintable() and "\ufffd" not in line.text]
    sideways = sum(len(text) > 3 and y2 - y1 > x2 - x1 for text, (x1, y1, x2, y2) in runs) > len(runs) / 2
    if sideways or len(legible) <= 0.9 * len(lines):
        return read_lines(picture())
    return sorted(legible[:_MOST_LINES], key=lambda line: line.centre[::-1])


def forget_lines() -> None:
    """For a timing, in which every picture must be new."""
    with _lock:
        _kept.clear()
    embeddings.clear()


def text_in(lines: Sequence[Line], region: Box, picture: Size) -> str:
    return as_text([line for line in lines if shows(region, line.centre, picture)])


def as_text(lines: Sequence[Line]) -> str:
    """Row by row, and each row from the left."""
    rows: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.centre[1]):
        if rows and line.centre[1] - rows[-1][0].centre[1] < line.height / 2:
            rows[-1].append(line)
        else:
            rows.append([line])
    return "\n".join(" ".join(line.text for line in sorted(row, key=lambda line: line.box[0])) for row in rows)
