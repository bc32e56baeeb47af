"""The builder for DrivingVQA's raw format: `train.json`, `test.json` and their pictures."""

import io
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from PIL import ExifTags

from modeling_rivcot.boxes import Box, clean_box, from_pixel_xywh
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture, opened
from modeling_rivcot.question import Entity, Passage, Question, Solution

from .mentions import split_mentions
from .raw_files import RawFiles
from .record import Notice, Record

HUB_ID = "EPFL-DrivingVQA/DrivingVQA"
HUB_REVISION = "02ce870cfe037b93cc034034cd747a7eecdd455c"
SPLITS = ("train", "validation", "test")
Items = list[tuple[str, Any]]


def download() -> Path:
    from huggingface_hub import snapshot_download

    files = ["train.json", "test.json", "images.zip"]
    try:
        return Path(snapshot_download(HUB_ID, repo_type="dataset", revision=HUB_REVISION, allow_patterns=files))
    except Exception as error:  # the Hub client raises the errors of whichever HTTP library it uses
        raise InputError(
            f"could not download {HUB_ID} ({type(error).__name__}). Fetch {', '.join(files)} yourself and pass --source"
        ) from None


class _Object(dict[str, Any]):
    """A JSON object that also keeps the entries whose key repeats."""

    def __init__(self, pairs: Items) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def read_items(files: RawFiles, holdout: float = 0.0) -> dict[str, Items]:
    """The raw items of each split. `holdout` moves the last share of the training pictures to `validation`."""
    splits = {}
    for split in SPLITS:
        if files.find(name := f"{split}.json"):
            try:
                items = json.loads(files.read(name), object_pairs_hook=_Object)
            except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
                raise InputError(f"{name} is not valid JSON: {error}") from None
            if not isinstance(items, _Object):
                raise InputError(f"{name} must hold one object keyed by id, not a {type(items).__name__}")
            splits[split] = items.pairs
    if not splits:
        raise InputError("the source has neither train.json nor test.json")
    if holdout:
        if not 0 < holdout < 1 or "train" not in splits or "validation" in splits:
            raise InputError("a holdout is a share between 0 and 1, and needs a train.json with no validation.json")
        items = splits["train"]
        names = [str(item.get("img_filename")) if isinstance(item, dict) else "" for _, item in items]
        pictures = list(dict.fromkeys(names))
        held = set(pictures[-math.ceil(len(pictures) * holdout) :])
        splits["train"] = [item for item, name in zip(items, names, strict=True) if name not in held]
        splits["validation"] = [item for item, name in zip(items, names, strict=True) if name in held]
    return {split: splits[split] for split in SPLITS if split in splits}


def convert(items: Items, files: RawFiles) -> Iterator[Record | Notice]:
    """Each item as a record with notices of its repairs, or as a notice of why it cannot be used."""
    for item_id, item in items:
        repairs: list[str] = []
        try:
            if not isinstance(item, dict):
                raise InputError("it is not a JSON object")
            question = _question(item)
            image, frame = _picture(item, files)
            record = Record(item_id, image, question, _solution(item, frame, repairs))
            repairs += _oddities(item, record)
        except InputError as error:
            yield Notice(item_id, str(error))
        else:
            yield from (Notice(item_id, repair, skipped=False) for repair in repairs)
            yield record


def _oddities(item: dict[str, Any], record: Record) -> Iterator[str]:
    """What is kept as it is, though it looks like a mistake in the source."""
    question, solution = record.question, record.solution
    if item.get("has_multiple_questions") and len(question.parts) == 1:
        yield "it is marked has_multiple_questions but has one question, and is kept as one"
    if not all(set(letters) & set(solution.answers) for letters in question.letter_groups):
        yield "one of its questions has no right option, which constrained decoding cannot match"
    for entity in solution.entities:
        if entity.box[0] == entity.box[2] or entity.box[1] == entity.box[3]:
            yield f"entity {entity.label!r} has no area: its crop is grown to the minimum, and no box can match it"


def _field(item: dict[str, Any], name: str, kind: Any, default: Any = None) -> Any:
    value = default if item.get(name) is None else item[name]
    if value is None:
        raise InputError(f"it has no {name}")
    if not isinstance(value, kind):
        raise InputError(f"its {name} has the wrong type: {value!r:.80}")
    return value


def _question(item: dict[str, Any]) -> Question:
    parts = _field(item, "questions", str | list)
    parts = [parts] if isinstance(parts, str) else parts
    options = {letter.strip().upper(): text for letter, text in _field(item, "possible_answers", dict).items()}
    if len(options) < 2 or sorted(options) != list(ascii_uppercase[: len(options)]):
        raise InputError(f"its options must be two or more, lettered from A, not {sorted(options)}")
    if len(parts) > 2:
        raise InputError(f"it has {len(parts)} questions, and the format allows two")
    vehicle = _field(item, "exam_type", str, "").strip().lower()
    return Question.from_row(
        {
            "questions": parts,
            "options": [options[letter] for letter in sorted(options)],
            "option_counts": [2, len(options) - 2] if len(parts) == 2 else None,
            "context": f"You are driving a {vehicle} in France." if vehicle else "",
        }
    )


@dataclass(frozen=True)
class _Frame:
    """The pixel grid on which the raw boxes were drawn, and the EXIF orientation that makes it upright."""

    size: tuple[float, float]
    orientation: int = 1

    def box(self, xywh: Any) -> Box:
        x1, y1, x2, y2 = from_pixel_xywh(xywh, self.size)
        if self.orientation > 4:
            x1, y1, x2, y2 = y1, x1, y2, x2
        if self.orientation in (6, 7):
            x1, x2 = 1 - x1, 1 - x2
        if self.orientation in (7, 8):
            y1, y2 = 1 - y1, 1 - y2
        return clean_box((x1, y1, x2, y2))


def _picture(item: dict[str, Any], files: RawFiles) -> tuple[bytes, _Frame]:
    name = _field(item, "img_filename", str)
    image = files.read(name)
    try:
        upright = load_picture(image)
        with opened(image) as stored:
            plain = stored.mode == "RGB" and not stored.has_transparency_data
            orientation = stored.getexif().get(ExifTags.Base.Orientation, 1)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if not plain:  # so that other tools, too, see the picture as it looks
        encoded = io.BytesIO()
        upright.save(encoded, "PNG", icc_profile=None)
        image = encoded.getvalue()

    size = _field(item, "img_size", list, list(upright.size))
    if len(size) != 2 or not all(isinstance(side, int | float) and side > 0 for side in size):
        raise InputError(f"its img_size must be [width, height], not {size!r:.80}")
    width, height = size
    if math.isclose(width / height, upright.width / upright.height, rel_tol=0.02):
        return image, _Frame((width, height))
    if orientation in (5, 6, 7, 8) and math.isclose(height / width, upright.width / upright.height, rel_tol=0.02):
        return image, _Frame((width, height), orientation)
    raise InputError(f"its img_size {size} does not fit {name}, which is {upright.width}x{upright.height}")


def _solution(item: dict[str, Any], frame: _Frame, repairs: list[str]) -> Solution:
    answers = _field(item, "true_answers", str | list)
    letters = re.findall(r"[^\s,;]+", answers) if isinstance(answers, str) else answers
    if not letters:
        raise InputError("it has no true_answers")

    entities, pixel_boxes = [], []
    for entry in _field(item, "relevant_entities", list, []):
        if not isinstance(entry, _Object):
            raise InputError(f"an entity must be an object from label to box, not {entry!r:.80}")
        for label, xywh in entry.pairs:
            try:
                entities.append(Entity(label, frame.box(xywh)))
                pixel_boxes.append(xywh)
            except InputError as error:
                repairs.append(f"entity {label!r} left out: {error}")

    explanation = _field(item, "explanation", str, "").strip()
    steps, unmatched = split_mentions(_field(item, "interleaved_explanation", str, ""), pixel_boxes)
    if unmatched:
        repairs.append(f"{unmatched} of the boxes in its explanation matched no entity, and were taken out")
    if unmentioned := len(set(range(len(entities))) - {step.entity for step in steps}):
        repairs.append(f"{unmentioned} of its entities are not mentioned in its explanation, and get no crop")
    return Solution(
        tuple(sorted({str(letter).strip().upper() for letter in letters})),
        explanation or "".join(step.text for step in steps),
        tuple(entities),
        tuple(steps or ([Passage(explanation)] if explanation else [])),
    )
