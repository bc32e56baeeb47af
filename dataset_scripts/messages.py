"""A record as `messages` and `images`, the shape in which TRL reads a conversation."""

import io
from typing import Any

from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.conversation import write_prompt, write_turns
from modeling_rivcot.pictures import cut, load_picture

from .record import DATASET_VERSION, Record


def message_features() -> Any:
    from datasets import Features, Image, Json, List, Value

    return Features(
        id=Value("string"),
        messages=List({"role": Value("string"), "content": List(Json())}),
        images=List(Image()),
        format_version=Value("int32"),
    )


def message_row(record: Record, recipe: Recipe) -> dict[str, Any]:
    turns = write_turns(record.question, record.solution, recipe)
    prompt = {"type": "text", "text": write_prompt(record.question, recipe)}
    messages: list[dict[str, Any]] = [{"role": "user", "content": [{"type": "image"}, prompt]}]
    images = [record.image]
    picture = None
    for turn in turns:
        messages.append({"role": "assistant", "content": [{"type": "text", "text": turn.text}]})
        if turn.region is not None:
            picture = picture or load_picture(record.image)
            encoded = io.BytesIO()
            cut(picture, turn.region).save(encoded, "PNG", compress_level=3)
            images.append(encoded.getvalue())
            messages.append({"role": "user", "content": [{"type": "image"}]})
    return {
        "id": record.id,
        "messages": messages,
        "images": [{"bytes": image, "path": None} for image in images],
        "format_version": DATASET_VERSION,
    }
