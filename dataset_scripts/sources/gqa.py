"""The builder for GQA: a sample of its questions, each with its program, as examples for a prompt."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from random import Random

from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Question

from ..picture_paths import PictureFolder
from ..raw_json import Id, RawItem
from ..record import Notice, Record, converted
from ..solution import Solution
from ..stored_pictures import stored_picture

Facts = Callable[[str, set[str]], list[str]]  # of a picture, about the objects with these ids
_OBJECT_IDS = re.compile(r"\s*\(([\d,\s-]*)\)\s*$")  # as in "wall (722332)"; an absent thing has "(-)"
_ATTRIBUTES = {"color": "colour", "hposition": "horizontal position", "vposition": "vertical position"}
_READ = ("imageId", "question", "answer", "semantic")


class _Operation(RawItem):
    operation: str
    argument: str
    dependencies: list[int]


class _Item(RawItem):
    imageId: Id
    question: str
    answer: str
    semantic: list[object]


class _Packed(bytes):
    """The JSON of a question's fields. As Python objects, a million questions would take several gigabytes."""


def _packed(item: dict[str, object]) -> object:
    if "imageId" not in item:
        return item
    return _Packed(json.dumps({key: item.get(key) for key in _READ}, default=repr).encode())


def sample(file: Path, limit: int, seed: int) -> dict[str, object]:
    """Raw questions by id. Those about one picture are neighbours, so that they share its stored bytes."""
    if limit < 1:
        raise InputError("--limit must be above 0")
    if not file.is_file():
        raise InputError(f"there is no file {file}")
    try:
        whole = json.loads(file.read_text(encoding="utf-8-sig"), object_hook=_packed)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from None
    if not isinstance(whole, dict) or not any(isinstance(item, _Packed) for item in whole.values()):
        raise InputError(f"{file} does not hold GQA's questions by id, as train_balanced_questions.json does")
    chosen = Random(seed).sample(sorted(whole), min(limit, len(whole)))
    items = {id_: json.loads(whole[id_]) if isinstance(whole[id_], _Packed) else whole[id_] for id_ in chosen}
    return dict(sorted(items.items(), key=lambda own: (_picture_id(own[1]), own[0])))


def _picture_id(item: object) -> str:
    return str(item.get("imageId")) if isinstance(item, dict) else ""


def _relation(argument: str) -> tuple[str, str]:
    """The other thing's name, or `_`, and the relation. The third part says which of the two is the subject."""
    parts = [part.strip() for part in argument.split(",")]
    if len(parts) != 3:
        raise InputError(f"its program has the relation {argument!r:.80}, which is not NAME,RELATION,SIDE")
    return parts[0], parts[1]


def _steps(operation: _Operation) -> list[tuple[str, str]]:
    verb, _, attribute = operation.operation.strip().partition(" ")
    argument = _OBJECT_IDS.sub("", operation.argument).strip()
    argument = re.sub(r"^not\((.*)\)$", r"not \1", argument).replace("|", " or ")
    about = _ATTRIBUTES.get(attribute or argument, attribute or argument)
    match verb, attribute:
        case "select", _:
            return [("Find", argument)]
        case "filter", _:
            return [("Filter", argument)]
        case "relate", _:
            name, relation = _relation(argument)
            return [("Relate", relation)] + [("Filter", name)] * (name != "_")
        case "verify", "rel":
            name, relation = _relation(argument)
            return [("Relate", relation), ("Identify", "" if name == "_" else name)]
        case "choose", "rel":
            name, relation = _relation(argument)
            return [("Find", name), ("Compare", relation)]
        case "verify", _:
            return [("Identify", argument)]
        case "exist", _:
            return [("Identify", "")]
        case "query" | "choose", _:
            return [("Compare" if len(operation.dependencies) > 1 else "Describe", about)]
        case "same" | "different" | "common", _:
            return [("Compare", about or verb)]
        case "and" | "or", _:
            return [(verb.capitalize(), "")]
    raise InputError(f"its program has the unknown operation {operation.operation!r:.80}")


def _object_ids(operations: Sequence[_Operation]) -> set[str]:
    found = (_OBJECT_IDS.search(operation.argument) for operation in operations)
    return {id_ for match in found if match for id_ in re.findall(r"\d+", match[1])}


def read_records(
    items: Mapping[str, object], pictures: PictureFolder, facts: Facts | None
) -> Iterator[Record | Notice]:
    def convert(id_: str, raw: object, repairs: list[str]) -> Record:
        item = _Item.of(raw)
        operations, scene = [_Operation.of(step) for step in item.semantic], str(item.imageId)
        if not operations or not item.answer.strip():
            raise InputError(f"its {'answer' if operations else 'program'} is empty")
        program = [step for operation in operations for step in _steps(operation)]
        image, _ = stored_picture(pictures.read(f"{scene}.jpg"), f"{scene}.jpg")
        try:
            knowledge = facts(scene, _object_ids(operations)) if facts else []
        except InputError as error:
            knowledge = []
            repairs.append(f"it has no facts: {error}")
        details = {"program": program, "scene": scene, "knowledge": knowledge}
        return Record(id_, image, Question((item.question.strip(),)), Solution((item.answer.strip(),)), "", details)

    return converted(items.items(), convert)
