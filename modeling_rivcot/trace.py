"""What reasoning about one question gives, and its HTML for notebooks, reports and the app."""

import base64
import io
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from html import escape

from PIL import Image

from .boxes import Box, clean_box
from .conversation import Answer, write_question
from .limits import InputError
from .notation import find_boxes
from .pictures import HeldPicture, blank, cut, pages_of, shrunk
from .question import Entity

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


def picture_of(image: object, page: int | None) -> HeldPicture:
    pages = [own for source in (image if isinstance(image, list | tuple) else [image]) for own in pages_of(source)]
    return HeldPicture(pages[(page or 1) - 1], {})


@dataclass(frozen=True)
class Step:
    """A stretch of the model's text. Each but the last ends on a box."""

    text: str
    box: Box | None = None  # as written, then ordered and clipped
    region: Box | None = None  # what its crop showed; None if there was none, or not of this picture
    fault: str | None = None  # why the written box could not be used
    cropped: bool = True  # False in the formats that write boxes and get no crop
    confidence: float | None = None  # from 0 to 1, if the locator that placed the box gives one
    locator: str | None = None
    read: str = ""  # the text that the locator recognised there
    page: int | None = None  # which of several pictures or pages its box is on, from 1

    def crops(self, at: int) -> list["Crop"]:
        """Its crop, if it has one, as it stands in a trace whose text so far has `at` characters."""
        return [Crop(at, self.region, False, self.locator, self.confidence, self.read, self.page)] * self.cropped

    def crop(self, image: object) -> Image.Image | None:
        """The crop of this box, cut again from `image`, which may be a list. Traces hold no pixels."""
        if self.region is not None:
            return picture_of(image, self.page).crop(self.region)
        return blank() if self.cropped and (self.box or self.fault) else None


@dataclass(frozen=True)
class Crop:
    """A tile that the model was handed beside the scene, after `at` characters of its text."""

    at: int
    region: Box | None  # None: blank, or cut from another picture
    foreign: bool = False
    locator: str | None = None  # None: the format or the dataset gave it
    confidence: float | None = None
    read: str = ""
    page: int | None = None

    def to_dict(self) -> dict[str, object]:
        region = self.region and [round(value, 5) for value in self.region]
        found = {"foreign": self.foreign, "locator": self.locator, "read": self.read, "page": self.page}
        sure = {} if self.confidence is None else {"confidence": round(self.confidence, 3)}
        return {"at": self.at, "region": region, **{key: value for key, value in found.items() if value}, **sure}


@dataclass(frozen=True)
class Trace:
    text: str
    answer: Answer  # sorted letters; text if the question has no options; None if there is no answer
    steps: tuple[Step, ...]
    stop_reason: str  # end, early_end, max_crops, max_new_tokens, context, no_match or error; while watched, writing
    probabilities: dict[str, float] | None = None
    votes: dict[str, int] | None = None
    error: str | None = None
    tokens: tuple[int, ...] = field(default=(), repr=False)  # the whole conversation
    crops: tuple[Crop, ...] = field(default=(), repr=False)
    # In the format `plain`: the probability of the least sure token, or of the least sure option that was chosen.
    confidence: float | None = field(default=None, compare=False)
    tiled: bool = False  # whether the answer came from the model's own tiling
    page: int | None = None  # of several pictures or pages, the one that the answer rests on, from 1
    usage: dict[str, int] | None = field(default=None, compare=False)  # of a server's tokens

    @property
    def boxes(self) -> list[Box]:
        return [step.box for step in self.steps if step.box is not None]

    def about(self, job: Callable[[], object]) -> "Trace":
        """Tell the trace how to find its `Job`, should it be shown. This is no part of its value."""
        object.__setattr__(self, "_job", job)
        return self

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_job"}

    def _repr_html_(self) -> str:
        job = vars(self)["_job"]() if "_job" in vars(self) else None
        blocks = [f'<p class="rv-asked">{as_text(write_question(job.question))}</p>'] if job else []
        for page in dict.fromkeys(filter(None, [self.page, *(step.page for step in self.steps)])) or [None]:
            try:
                picture = picture_of(job.sources, page)() if job else None
            except InputError:  # it never was readable, or its file has gone since
                picture = None
            text = "" if len(blocks) > bool(job) else self.error or self.text
            boxes = [step.box for step in self.steps if step.box and step.page == page]
            crops = [crop for crop in self.crops if crop.page in (page, None)]
            blocks.append((f"<p>Page {page}</p>" if page else "") + trace_html(picture, text, boxes, crops))
        return f"<style>{STYLE}</style>{''.join(blocks)}"

    def to_dict(self) -> dict[str, object]:
        """The trace as JSON values, as a prediction row and `ask --json` hold it."""
        optional = {
            "probabilities": self.probabilities and {key: round(p, 3) for key, p in self.probabilities.items()},
            "confidences": [round(step.confidence, 3) for step in self.steps if step.confidence is not None],
            "confidence": self.confidence and round(self.confidence, 3),
            "tiled": self.tiled,
            "page": self.page,
            "box_pages": [step.page for step in self.steps if step.box and step.page],
            "usage": self.usage,
            "votes": self.votes,
            "error": self.error,
        }
        return {
            "text": self.text,
            "answer": self.answer,
            "boxes": [list(box) for box in self.boxes],
            "invalid_boxes": sum(step.fault is not None for step in self.steps),
            "crops": [crop.to_dict() for crop in self.crops],
            "stop_reason": self.stop_reason,
            **{key: value for key, value in optional.items() if value},
        }


def failed(error: Exception) -> Trace:
    return Trace("", None, (), "error", error=str(error))


def majority(traces: Sequence[Trace]) -> Trace:
    """The first trace with the commonest answer. Traces without an answer do not vote."""
    if len(traces) == 1:
        return traces[0]
    ballots = [", ".join(t.answer) if isinstance(t.answer, list) else (t.answer or "").casefold() for t in traces]
    votes = Counter(ballot for ballot in ballots if ballot)
    winner = ballots.index(votes.most_common(1)[0][0]) if votes else 0
    return replace(traces[winner], votes=dict(votes.most_common()))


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


def _tile(picture: Image.Image, crop: Crop, index: int | None, source: Source) -> str:
    tile = blank() if crop.region is None else shrunk(cut(picture, crop.region), CROP_PIXELS)
    return f'<span style="{_colour(index)}"><img alt="A crop" {source(tile)}>{_caption(crop)}</span>'


def _caption(crop: Crop) -> str:
    if crop.region is None:
        return "another picture's" if crop.foreign else "blank"
    read = f'<span class="rv-read">{as_text(crop.read)}</span>' if crop.read else ""
    return read if crop.confidence is None else f"{as_text(crop.locator or '')}, confidence {crop.confidence:.2f}{read}"


def trace_html(
    picture: Image.Image | None,
    text: str,
    boxes: Sequence[Box],
    crops: Sequence[Crop],
    gold: Sequence[Entity] = (),
    source: Source = _inline,
) -> str:
    """The scene with its boxes, and the text with each crop where it was read."""
    written, valid = list(find_boxes(text))[:_MOST_BOXES], {}
    for index, match in enumerate(written):
        with suppress(InputError):
            valid[index] = clean_box(match.corners)
    if len(written) == len(boxes):  # the model's own notation has read them, on a scale that the text does not show
        valid = dict(enumerate(boxes))
    drawn = dict(zip(valid if len(valid) == len(boxes) else range(_MOST_BOXES), boxes, strict=False))

    tiles: dict[int, list[str]] = {}
    if picture and crops:
        beside_scene = sum(crop.at == 0 for crop in crops)
        for index, crop in enumerate(crops[:_MOST_BOXES], -beside_scene):
            own = index + beside_scene if crop.at == 0 and crop.locator else index  # a locator's has a box of its own
            tile = _tile(picture, crop, None if own < 0 else own, source)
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
