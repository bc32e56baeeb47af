"""A trace as one picture: the scene with its boxes, beside the reasoning with each crop where it was read."""

import textwrap
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps

from modeling_rivcot.boxes import to_pixel_xyxy
from modeling_rivcot.conversation import write_question
from modeling_rivcot.pictures import HeldPicture
from modeling_rivcot.question import Question
from modeling_rivcot.trace import Trace

_COLOURS = ("#e6198c", "#e07000", "#008f6b", "#6a3df0", "#0a84d0")
_SCENE, _CROP, _COLUMN, _GAP, _LINE, _CHARACTERS = 560, 170, 500, 16, 26, 50


def _paragraph(text: str, colour: str) -> Image.Image:
    lines = [line for part in text.strip().splitlines() for line in textwrap.wrap(part, _CHARACTERS)]
    block = Image.new("RGB", (_COLUMN, _LINE * max(len(lines), 1)), "white")
    for i, line in enumerate(lines):
        ImageDraw.Draw(block).text((0, i * _LINE), line, colour, ImageFont.load_default(18))
    return block


def _fit(picture: Image.Image, side: int) -> Image.Image:
    scale = side / max(picture.size)
    return picture.resize((max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)))


def draw_trace(pictures: Sequence[HeldPicture], question: Question, trace: Trace) -> Image.Image:
    """Of several pictures, the scene is the one that the answer rests on."""
    scene = _fit(pictures[(trace.page or 1) - 1](), _SCENE)
    column = [_paragraph(write_question(question) + f"\nPage {trace.page}" * bool(trace.page), "#666666")]
    for index, step in enumerate(trace.steps):
        colour = _COLOURS[index % len(_COLOURS)]
        column.append(_paragraph(step.text or (f"Chosen by {step.locator}:" if step.locator else ""), "black"))
        if step.box is not None and step.page in (trace.page, None):
            ImageDraw.Draw(scene).rectangle(to_pixel_xyxy(step.box, scene.size), outline=colour, width=3)
        if crop := pictures[(step.page or 1) - 1].crop(step.region) if step.region else step.crop(None):
            column.append(ImageOps.expand(_fit(crop, _CROP), 3, colour))

    height = max(scene.height + _GAP, sum(block.height + _GAP for block in column)) + _GAP
    page = Image.new("RGB", (scene.width + _COLUMN + 3 * _GAP, height), "white")
    page.paste(scene, (_GAP, _GAP))
    top = _GAP
    for block in column:
        page.paste(block, (scene.width + 2 * _GAP, top))
        top += block.height + _GAP
    return page
