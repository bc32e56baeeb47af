"""A record as `messages` and `images`, the shape in which TRL reads a conversation."""

import io
from collections.abc import Callable
from functools import cache
from typing import Any

from PIL.Image import Image as Picture

from modeling_rivcot.boxes import Box
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.conversation import prompt_regions, write_prompt
from modeling_rivcot.pictures import cut, load_picture

from .record import DATASET_VERSION, Record
from .turns import in_order, write_turns


def message_features() -> Any:
    from datasets import Features, Image, Json, List, Value

    return Features(
        id=Value("string"),
        messages=List({"role": Value("string"), "content": List(Json())}),
        images=List(Image()),
        format=Value("string"),
        format_version=Value("int32"),
    )


def cropper(image: bytes, load: Callable[[bytes], Picture] = load_picture) -> Callable[[Box], bytes]:
    """Gives a region of the picture as a PNG file. The picture is decoded, and each region cut, at most once."""
    picture = cache(lambda: load(image))

    @cache
    def crop(region: Box) -> bytes:
        encoded = io.BytesIO()
        cut(picture(), region).save(encoded, "PNG", compress_level=3)
        return encoded.getvalue()

    return crop


def message_row(record: Record, recipe: Recipe, crop: Callable[[Box], bytes] | None = None) -> dict[str, Any]:
    """Several formats of one record can share a `crop` function."""
    turns, entities = write_turns(record.question, record.solution, recipe), record.solution.entities
    regions = list(prompt_regions(recipe, entities))

    def message(role: str, text: str, pictures: int = 0) -> dict[str, object]:
        parts = in_order(text, [{"type": "image"}] * pictures)
        return {
            "role": role,
            "content": [{"type": "text", "text": own} if isinstance(own, str) else own for own in parts],
        }

    messages = [message("user", write_prompt(record.question, recipe, entities), 1 + len(regions))]
    for turn in turns:
        messages.append(message("assistant", turn.text))
        if turn.regions:
            messages.append(message("user", turn.note, len(turn.regions)))
            regions += turn.regions
    images = [record.image, *map(crop or cropper(record.image), regions)]
    return {
        "id": record.id,
        "messages": messages,
        "images": [{"bytes": image, "path": None} for image in images],
        "format": recipe.format,
        "format_version": DATASET_VERSION,
    }
