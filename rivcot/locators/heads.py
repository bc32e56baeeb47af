"""The few attention heads of a model that look at what is asked about: known, or found on drawn pictures."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from random import Random

import torch
from huggingface_hub import constants
from PIL import Image, ImageDraw, ImageFont

from modeling_rivcot.boxes import Box
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.pointer import coverage
from modeling_rivcot.tiles import TileEncoder

from ..outputs.writing import write_lines
from ..resources import model_identity
from .attention_maps import attention_maps

logger = logging.getLogger(__name__)
Heads = list[tuple[int, int]]  # each a layer and a head, from 0
# By the model's type, layers and heads, so that a copy or a fine-tune has them too.
KNOWN: dict[tuple[str, int, int], Heads] = {
    ("idefics3", 30, 9): [(22, 7), (21, 8), (22, 4), (21, 2), (23, 2), (23, 7)],  # SmolVLM-256M
    ("smolvlm", 32, 15): [(23, 12), (24, 10), (23, 9), (25, 12), (27, 11), (28, 8)],  # SmolVLM2-500M
    ("idefics3", 32, 15): [(23, 12), (23, 1), (20, 0), (20, 1), (23, 14), (27, 2)],  # SmolVLM-500M
}
_HEADS, _PICTURES, _SIDE = 6, 24, 512
_COLOURS = ("red", "green", "blue", "orange", "purple", "brown")
_SHAPES = {"triangle": 3, "square": 4, "circle": 48}
_LABELS = ("Price", "Room", "Weight", "Gate", "Age", "Seat")


def drawn_questions(count: int) -> Iterator[tuple[Image.Image, str, Box]]:
    """Three shapes and three labelled numbers at random places, a question about one of them, and its box."""
    for index in range(count):
        rng = Random(index)
        picture = Image.new("RGB", (_SIDE, _SIDE), tuple(rng.randint(200, 255) for _ in range(3)))
        draw, things, cell = ImageDraw.Draw(picture), [], _SIDE // 4
        for name, place in zip([*_SHAPES, *rng.sample(_LABELS, 3)], rng.sample(range(16), 6), strict=True):
            x, y = ((own + 0.5) * cell + rng.randint(-12, 12) for own in divmod(place, 4))
            if name in _SHAPES:
                draw.regular_polygon((x, y, 36), _SHAPES[name], fill=rng.choice(_COLOURS))
                question = f"What colour is the {name}?"
            else:
                draw.text((x, y), f"{name}\n{rng.randint(10, 99)}", "black", ImageFont.load_default(26), "mm")
                question = f"What is the {name.lower()} number?"
            things.append((question, ((x - 36) / _SIDE, (y - 36) / _SIDE, (x + 36) / _SIDE, (y + 36) / _SIDE)))
        yield picture, *things[index % len(things)]


def calibrate(model: RivCotModel, encode: TileEncoder) -> Heads:
    """The heads that put most of their attention on the thing that is asked about."""
    found = []
    for picture, question, box in drawn_questions(_PICTURES):
        maps, shape = attention_maps(model, encode, picture, question)
        found.append(maps.flatten(2) @ coverage([shape.to_tile(box)], torch.empty(shape.rows, shape.columns, 0)))
    scores = torch.stack(found).mean(0)
    best = scores.flatten().topk(min(_HEADS, scores.numel())).indices.tolist()
    return [divmod(index, scores.shape[1]) for index in best]


def heads_of(model: RivCotModel, encode: TileEncoder) -> Heads:
    """A calibration is kept in the Hugging Face cache."""
    text = model.config.get_text_config()
    if known := KNOWN.get((model.config.model_type, text.num_hidden_layers, text.num_attention_heads)):
        return known
    name = hashlib.sha256(repr(model_identity(model.name_or_path)).encode()).hexdigest()[:32]
    kept = Path(constants.HF_ASSETS_CACHE) / "rivcot" / "heads" / f"{name}.json"
    with suppress(OSError, TypeError, ValueError):
        return [(layer, head) for layer, head in json.loads(kept.read_bytes())]
    logger.info("Finding this model's attention heads on %d drawn pictures. This is done once.", _PICTURES)
    heads = calibrate(model, encode)
    with suppress(OSError):  # a cache that cannot be written costs only time
        write_lines(kept, [json.dumps(heads)])
    return heads
