"""The builder for DrivingVQA's raw format: `train.json`, `test.json` and their pictures."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Entity, Passage, Question, Solution

from ..box_conventions import Frame, stored_picture
from ..mentions import split_mentions
from ..raw_files import RawFiles, download_source
from ..raw_json import field_of, parse_json
from ..record import Notice, Record, converted

HUB_ID = "EPFL-DrivingVQA/DrivingVQA"
HUB_REVISION = "02ce870cfe037b93cc034034cd747a7eecdd455c"
SPLITS = ("train", "validation", "test")
Items = list[tuple[str, Any]]


def download() -> Path:
    return download_source(HUB_ID, ["train.json", "test.json", "images.zip"], HUB_REVISION)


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
            items = parse_json(files.read(name), name, object_pairs_hook=_Object)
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
    def record_of(item_id: str, item: Any, repairs: list[str]) -> Record:
        question, name = _question(item), field_of(item, "img_filename", str)
        image, frame = stored_picture(files.read(name), name, item.get("img_size"), "img_size")
        record = Record(item_id, image, question, _solution(item, frame, repairs))
        repairs += _oddities(item, record)
        return record

    return converted(items, record_of)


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


def _question(item: dict[str, Any]) -> Question:
    parts = field_of(item, "questions", str | list)
    parts = [parts] if isinstance(parts, str) else parts
    options = {letter.strip().upper(): text for letter, text in field_of(item, "possible_answers", dict).items()}
    if len(options) < 2 or sorted(options) != list(ascii_uppercase[: len(options)]):
        raise InputError(f"its options must be two or more, lettered from A, not {sorted(options)}")
    if len(parts) > 2:
        raise InputError(f"it has {len(parts)} questions, and the format allows two")
    vehicle = field_of(item, "exam_type", str, "").strip().lower()
    return Question.from_row(
        {
            "questions": parts,
            "options": [options[letter] for letter in sorted(options)],
            "option_counts": [2, len(options) - 2] if len(parts) == 2 else None,
            "context": f"You are driving a {vehicle} in France." if vehicle else "",
        }
    )


def _solution(item: dict[str, Any], frame: Frame, repairs: list[str]) -> Solution:
    answers = field_of(item, "true_answers", str | list)
    letters = re.findall(r"[^\s,;]+", answers) if isinstance(answers, str) else answers
    if not letters:
        raise InputError("it has no true_answers")

    entities, pixel_boxes = [], []
    for entry in field_of(item, "relevant_entities", list, []):
        if not isinstance(entry, _Object):
            raise InputError(f"an entity must be an object from label to box, not {entry!r:.80}")
        for label, xywh in entry.pairs:
            try:
                entities.append(Entity(label, frame.box(xywh, "pixel-xywh")))
                pixel_boxes.append(xywh)
            except InputError as error:
                repairs.append(f"entity {label!r} left out: {error}")

    explanation = field_of(item, "explanation", str, "").strip()
    steps, unmatched = split_mentions(field_of(item, "interleaved_explanation", str, ""), pixel_boxes)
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
