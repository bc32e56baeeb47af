"""The builder for DrivingVQA's raw format: `train.json`, `test.json` and their pictures."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from string import ascii_uppercase

from pydantic import Field

from modeling_rivcot.boxes import four_numbers
from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Entity, Question

from ..box_conventions import Frame
from ..mentions import split_mentions
from ..raw_files import RawFiles, download_source
from ..raw_json import JsonObject, RawItem, parse_json
from ..record import Notice, Record, converted
from ..solution import Passage, Solution
from ..stored_pictures import stored_picture

HUB_ID = "EPFL-DrivingVQA/DrivingVQA"
_CONTEXT = "You are driving a {vehicle} in France."
HUB_REVISION = "02ce870cfe037b93cc034034cd747a7eecdd455c"
SPLITS = ("train", "validation", "test")
Items = list[tuple[str, object]]


def download() -> Path:
    return download_source(HUB_ID, ["train.json", "test.json", "images.zip"], HUB_REVISION)


class _Item(RawItem):
    questions: str | list[object]
    possible_answers: dict[str, object]
    exam_type: str = ""
    img_filename: str
    img_size: object = None
    true_answers: str | list[object]
    relevant_entities: list[object] = Field(default_factory=list)  # a bad box costs only its entity
    explanation: str = ""
    interleaved_explanation: str = ""
    has_multiple_questions: object = False


def read_items(files: RawFiles, holdout: float = 0.0) -> dict[str, Items]:
    """The raw items of each split. `holdout` moves the last share of the training pictures to `validation`."""
    splits = {}
    for split in SPLITS:
        name = f"{split}.json"
        if files.find(name):
            items = parse_json(files.read(name), name, keep_repeats=True)
            if not isinstance(items, JsonObject):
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


def convert(items: Items, files: RawFiles, context: str | None = None) -> Iterator[Record | Notice]:
    def record_of(item_id: str, raw: object, repairs: list[str]) -> Record:
        item = _Item.of(raw)
        question, name = _question(item, context or _CONTEXT), item.img_filename
        image, frame = stored_picture(files.read(name), name, item.img_size, "img_size")
        record = Record(item_id, image, question, _solution(item, frame, repairs))
        repairs += _oddities(item, record)
        return record

    return converted(items, record_of)


def _oddities(item: _Item, record: Record) -> Iterator[str]:
    """What is kept as it is, though it looks like a mistake in the source."""
    question, solution = record.question, record.solution
    if item.has_multiple_questions and len(question.parts) == 1:
        yield "it is marked has_multiple_questions but has one question, and is kept as one"
    if not all(set(letters) & set(solution.answers) for letters in question.letter_groups):
        yield "one of its questions has no right option, which constrained decoding cannot match"
    for entity in solution.entities:
        if entity.box[0] == entity.box[2] or entity.box[1] == entity.box[3]:
            yield f"entity {entity.label!r} has no area: its crop is grown to the minimum, and no box can match it"


def _question(item: _Item, context: str) -> Question:
    parts = [item.questions] if isinstance(item.questions, str) else item.questions
    options = {letter.strip().upper(): text for letter, text in item.possible_answers.items()}
    if len(options) < 2 or sorted(options) != list(ascii_uppercase[: len(options)]):
        raise InputError(f"its options must be two or more, lettered from A, not {sorted(options)}")
    if len(parts) > 2:
        raise InputError(f"it has {len(parts)} questions, and the format allows two")
    vehicle = item.exam_type.strip().lower()
    return Question.from_row(
        {
            "questions": parts,
            "options": [options[letter] for letter in sorted(options)],
            "option_counts": [2, len(options) - 2] if len(parts) == 2 else None,
            "context": context.strip().replace("{vehicle}", vehicle) if vehicle else "",
        }
    )


def _solution(item: _Item, frame: Frame, repairs: list[str]) -> Solution:
    answers = item.true_answers
    letters = re.findall(r"[^\s,;]+", answers) if isinstance(answers, str) else answers
    if not letters:
        raise InputError("it has no true_answers")

    entities, pixel_boxes = [], []
    for entry in item.relevant_entities:
        if not isinstance(entry, JsonObject):
            raise InputError(f"an entity must be an object from label to box, not {entry!r:.80}")
        for label, xywh in entry.pairs:
            try:
                entities.append(Entity(label, frame.box(xywh, "pixel-xywh", repairs=repairs)))
                pixel_boxes.append(four_numbers(xywh))
            except InputError as error:
                repairs.append(f"entity {label!r} left out: {error}")

    explanation = item.explanation.strip()
    steps, unmatched = split_mentions(item.interleaved_explanation, pixel_boxes)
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
