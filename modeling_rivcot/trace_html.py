"""A trace as HTML, for notebooks, reports and the app: the scene with its boxes, and each crop where it was read."""

import base64
import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from html import escape
from typing import TYPE_CHECKING

from PIL import Image

from .boxes import Box, clean_box, crop_region
from .limits import InputError
from .notation import find_boxes
from .pictures import blank, cut, shrunk
from .question import Entity

if TYPE_CHECKING:
    from .trace import Crop

SCENE_PIXELS, CROP_PIXELS = 560, 160
_MOST_BOXES = 100  # drawn of one text
_COLOURS = ("#d6117f", "#c75b00", "#00805f", "#6a3df0", "#0a76bd")
STYLE = """
.rv-trace { display: flex; flex-wrap: wrap; gap: 12px 16px; align-items: flex-start; line-height: 1.5; }
.rv-trace .rv-scene { position: relative; flex: none; max-width: 100%; }
.rv-trace .rv-scene img { display: block; width: 100%; max-width: none; margin: 0; border-radius: 4px; }
.rv-trace .rv-box { position: absolute; outline: 2px solid var(--rv); box-shadow: 0 0 0 3px #fff9; }
.rv-trace .rv-gold { outline: 2px dashed #ffd400; box-shadow: 0 0 0 2px #000; }
.rv-trace .rv-text { flex: 1 1 220px; min-width: 0; white-space: pre-wrap; overflow-wrap: anywhere; }
.rv-trace .rv-written { padding: 1px 4px; border-radius: 3px; background: var(--rv); color: #fff; font-size: .85em; }
.rv-trace .rv-crops { display: flex; flex-wrap: wrap; gap: 8px; margin: 6px 0; font-size: .8em; }
.rv-trace .rv-crops img { display: block; width: 120px; height: 120px; margin: 0; object-fit: contain;
  border: 3px solid var(--rv); border-radius: 4px; background: #8882; }
.rv-trace .rv-read { display: block; max-width: 240px; max-height: 8em; overflow: auto; opacity: .8; }
.rv-asked { margin: 0 0 8px; font-weight: 600; white-space: pre-wrap; overflow-wrap: anywhere; }
"""
Source = Callable[[Image.Image], str]  # gives the attribute from which an `img` takes a picture


def data_url(picture: Image.Image) -> str:
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=78)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def _inline(picture: Image.Image) -> str:
    return f'src="{data_url(picture)}"'


def as_text(text: str) -> str:
    """Escaped for HTML. A dollar sign stands alone, or a notebook would read a pair of them as mathematics."""
    return escape(text.encode(errors="replace").decode()).replace("$", "<span>$</span>")


def _colour(index: int | None) -> str:
    return f"--rv:{'#777' if index is None else _COLOURS[index % len(_COLOURS)]}"


def _box(box: Box, kind: str, title: str, colour: str = "") -> str:
    x1, y1, x2, y2 = box
    place = f"left:{x1:.2%};top:{y1:.2%};width:{x2 - x1:.2%};height:{y2 - y1:.2%};{colour}"
    return f'<div class="{kind}" style="{place}" title="{escape(title)}"></div>'


def _scene(picture: Image.Image, boxes: dict[int, Box], gold: Sequence[Entity], source: Source) -> str:
    drawn = [_box(entity.box, "rv-box rv-gold", f"gold: {entity.label}") for entity in gold]
    drawn += [_box(box, "rv-box", f"box {index + 1}", _colour(index)) for index, box in boxes.items()]
    width = max(round(min(480, 400 * picture.width / picture.height)), 1)
    image = f'<img alt="The picture" {source(shrunk(picture, SCENE_PIXELS))}>'
    return f'<div class="rv-scene" style="width:{width}px">{image}{"".join(drawn)}</div>'


def _tile(picture: Image.Image, region: Box | None, caption: str, index: int | None, source: Source) -> str:
    tile = blank() if region is None else shrunk(cut(picture, region), CROP_PIXELS)
    return f'<span style="{_colour(index)}"><img alt="A crop" {source(tile)}>{caption}</span>'


def _caption(crop: "Crop") -> str:
    if crop.region is None:
        return "another picture's" if crop.foreign else "blank"
    if crop.confidence is None:
        return ""
    read = f'<span class="rv-read">{as_text(crop.read)}</span>' if crop.read else ""
    return f"{as_text(crop.locator or '')}, confidence {crop.confidence:.2f}{read}"


def trace_html(
    picture: Image.Image | None,
    text: str,
    boxes: Sequence[Box],
    crops: Sequence["Crop"] | None,
    gold: Sequence[Entity] = (),
    source: Source = _inline,
) -> str:
    """`crops` are the `Crop`s that the model was handed. If they are unknown, each box's region is shown as such."""
    written, valid = list(find_boxes(text))[:_MOST_BOXES], {}
    for index, match in enumerate(written):
        with suppress(InputError):
            valid[index] = clean_box(match.corners)
    if len(written) == len(boxes):  # the model's own notation has read them, on a scale that the text does not show
        valid = dict(enumerate(boxes))
    drawn = dict(zip(valid if len(valid) == len(boxes) else range(_MOST_BOXES), boxes, strict=False))

    tiles: dict[int, list[str]] = {}
    if picture and crops is None:
        for index, box in valid.items():
            tile = _tile(picture, crop_region(box, 0.5, 0), "around the box", index, source)
            tiles.setdefault(written[index].end, []).append(tile)
    elif picture and crops:
        beside_scene = sum(crop.at == 0 for crop in crops)
        for index, crop in enumerate(crops[:_MOST_BOXES], -beside_scene):
            own = index + beside_scene if crop.at == 0 and crop.locator else index  # a locator's has a box of its own
            tile = _tile(picture, crop.region, _caption(crop), None if own < 0 else own, source)
            tiles.setdefault(min(crop.at, len(text)), []).append(tile)

    colours = {match.start: _colour(index if index in valid else None) for index, match in enumerate(written)}
    cuts = sorted({0, len(text), *tiles, *(edge for match in written for edge in (match.start, match.end))})
    pieces = []
    for start, end in zip(cuts, [*cuts[1:], len(text)], strict=True):
        piece = as_text(text[start:end])
        if start in tiles:
            pieces.append(f'<span class="rv-crops">{"".join(tiles[start])}</span>')
            piece = piece.lstrip()
        pieces.append(
            f'<span class="rv-written" style="{colours[start]}">{piece}</span>' if start in colours else piece
        )
    scene = _scene(picture, drawn, gold, source) if picture else ""
    return f'<div class="rv-trace">{scene}<div class="rv-text">{"".join(pieces)}</div></div>'
