"""The builder for Visual Commonsense Reasoning (VCR): each row becomes a question for each of its two stages."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Question

from ..outlines import with_numbered_outlines
from ..raw_files import RawFiles
from ..raw_json import Number, RawItem, numbered_lines, parse_json
from ..record import Notice, Record, converted
from ..solution import Passage, Solution
from ..stored_pictures import stored_picture

_FILES = {"train": "train.jsonl", "validation": "val.jsonl"}  # test.jsonl has no answers, which the second stage needs
_CONTEXT = "People and things are named by the numbers on their outlines in the picture."
Tokens = list[str | list[int]]  # a word, or the places in `objects` of what is meant


class _Item(RawItem):
    annot_id: str
    img_fn: str
    metadata_fn: str
    objects: list[str]
    question: Tokens
    answer_choices: list[Tokens]
    answer_label: int
    rationale_choices: list[Tokens]
    rationale_label: int


class _Metadata(RawItem):
    boxes: list[list[Number]]  # two corners in pixels, then the detector's confidence


def _names(places: Sequence[int], objects: Sequence[str]) -> str:
    if not places or not all(0 <= place < len(objects) for place in places):
        raise InputError(f"its text refers to {list(places)}, and it has {len(objects)} objects")
    return " and ".join(f"{objects[place]} {place + 1}" for place in places)


def _sentence(tokens: Tokens, objects: Sequence[str]) -> str:
    """
    >>> _sentence(["Why", "isn", "'", "t", [1], "near", [0, 2], "?"], ["person", "dog", "person"])
    "Why isn't dog 2 near person 1 and person 3?"
    """
    text = " ".join(token if isinstance(token, str) else _names(token, objects) for token in tokens)
    text = re.sub(r" ' ?(s|t|d|m|re|ve|ll)\b", r"'\1", text)
    return re.sub(r" (?=[.,?!;:])", "", text)


def _letter(question: Question, label: int, field: str) -> str:
    if not 0 <= label < len(question.options):
        raise InputError(f"its {field} {label} is not one of its choices")
    return question.letters[label]


def _stages(item: _Item, image: bytes) -> list[Record]:
    asked = _sentence(item.question, item.objects)
    answers = tuple(_sentence(choice, item.objects) for choice in item.answer_choices)
    rationales = tuple(_sentence(choice, item.objects) for choice in item.rationale_choices)

    first = Question((asked,), answers, context=_CONTEXT)
    answer = _letter(first, item.answer_label, "answer_label")
    why = f'The question "{asked}" has the answer "{first.lettered[answer]}" Which is the reason for that answer?'
    second = Question((why,), rationales, context=_CONTEXT)
    rationale = _letter(second, item.rationale_label, "rationale_label")

    def record(stage: str, question: Question, solution: Solution) -> Record:
        details = {"annot_id": item.annot_id, "stage": stage}
        return Record(f"{item.annot_id}-{stage}", image, question, solution, stage, details)

    reason = second.lettered[rationale]
    return [
        record("answer", first, Solution((answer,), reason, (), (Passage(reason),))),
        record("rationale", second, Solution((rationale,))),
    ]


def read_records(files: RawFiles, split: str) -> Iterator[Record | Notice]:
    # Every object is outlined: a choice of only those that the texts name would hint at the answer.
    @lru_cache(maxsize=1)  # the questions about a picture are neighbours
    def outlined(picture: str, metadata: str, objects: int) -> bytes:
        image, frame = stored_picture(files.read(picture), picture)
        boxes = _Metadata.of(parse_json(files.read(metadata), metadata)).boxes
        if len(boxes) != objects:
            raise InputError(f"it has {objects} objects, and {metadata} has {len(boxes)} boxes")
        return with_numbered_outlines(image, [frame.box(box[:4], "pixel-xyxy") for box in boxes])

    def convert(_: str, line: bytes, _repairs: list[str]) -> list[Record]:
        item = _Item.of(parse_json(line, "the line"))
        return _stages(item, outlined(item.img_fn, item.metadata_fn, len(item.objects)))

    name = _FILES[split]
    if not files.find(name):
        raise InputError(f"the source has no {name}, which is in VCR's vcr1annots.zip")
    return converted(((f"line {number}", line) for number, line in numbered_lines(files.read(name))), convert)
