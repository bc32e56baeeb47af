"""A conversation in which each box is followed by its crop, as one question with a step for each box."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from modeling_rivcot.boxes import WHOLE, Box, four_numbers, on_picture
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.conversation import prompt_pattern
from modeling_rivcot.limits import InputError

from ...box_conventions import GRID
from .cells import first_of, keyed, structure
from .entities import UNNAMED, RawEntity, label_of
from .placeholders import without_placeholders

STEP = "\ue000"  # in an explanation, the place of the next entity's box; Unicode leaves it to private use
_CALL = re.compile(r"(?s)<(tool_call|grounding)>(.*?)</\1>")
_LAST_BOX = re.compile(
    r"(?i)(<sot>|<box>|<\|box_start\|>)?([\[(][\d\s.,()]{7,80}[\])])(?:<eot>|</box>|<\|box_end\|>)?\s*\Z"
)
_ELEMENT = re.compile(r"(?s)<parameter=(\w+)>(.*?)</parameter>")
# From the first sentence that tells the model how to call its tool, or how to lay out its reply.
_DIRECTIONS = re.compile(
    r"(?s)(?:\n|(?<=[.?!]) )\s*"
    r"(?:Guidelines:|[^\n.?!]{0,200}(?:_tool\b|crop_image|call tools|<(?:think|tool_call|grounding)>)).*"
)
_UNITS = {"normalised-xyxy": 1, "grid-xyxy": GRID}


@dataclass(frozen=True)
class Said:
    by_model: bool
    text: str
    pictures: int


@dataclass(frozen=True)
class Trajectory:
    question: str
    reasoning: str  # up to the last crop, with `STEP` for each entity
    reply: str  # after it
    entities: list[RawEntity]


def _call(tag: str, body: str) -> tuple[RawEntity, int]:
    """Its box, and the picture that it names: 0 for the scene, and then each crop."""
    if is_elements := "<function=" in body:
        name, arguments = body.partition("<function=")[2].partition(">")[0], keyed(dict(_ELEMENT.findall(body)))
    else:
        call = keyed(structure(body, "tool call"))
        name, arguments = (
            str(call.get("name", tag)),
            keyed(structure(first_of(call, "arguments", "parameters") or call, "call")),
        )
    if (box := structure(first_of(arguments, "bbox_2d", "bbox", "box"), "box")) is None:
        raise InputError(f"it calls {name!r:.80} without a bbox_2d; only calls that crop are read")
    source = str(first_of(arguments, "img_idx", "target_image", "source") or 0).strip()
    if not (number := re.fullmatch(r"(?:observation_)?(\d{1,4})(?:\.0)?|original_image", source)):
        raise InputError(f"its call names the picture {source!r:.80}, which is neither the scene nor a crop")
    convention = None  # the same tool takes pixels in DeepEyes, which has no img_idx
    if tag == "grounding" or "normalized" in str(name):
        convention = "normalised-xyxy"
    elif is_elements or "img_idx" in arguments:
        convention = "grid-xyxy"
    entity = RawEntity(label_of(arguments.get("label")), box, convention=convention)
    return entity, int(number[1] or 0) - ("target_image" in arguments)


def _boxes(text: str) -> list[tuple[re.Match[str], RawEntity, int]]:
    if calls := list(_CALL.finditer(text)):
        return [(call, *_call(call[1], call[2])) for call in calls]
    found = _LAST_BOX.search(text, max(len(text) - 200, 0))
    if not found or len(numbers := re.findall(r"\d*\.?\d+", found[2])) != 4:
        return []
    convention = "normalised-xyxy" if "." in found[2] and max(map(float, numbers)) <= 1 else None
    return [(found, RawEntity(UNNAMED, list(map(float, numbers)), convention=convention), 0)]


def _on_scene(entity: RawEntity, source: int, shown: Sequence[Box | None]) -> tuple[RawEntity, Box | None]:
    """The entity with its box on the scene, and that box as fractions unless its unit is left to --boxes."""
    if source not in range(len(shown)):
        raise InputError(f"its call names a crop that has not been shown: there are {len(shown) - 1} so far")
    outer, unit = shown[source], _UNITS.get(str(entity.convention))
    if not (outer and unit):
        if source:
            raise InputError("its call names a crop, and its unit is not known, so the box cannot be mapped back")
        return entity, None
    x1, y1, x2, y2 = (value / unit for value in four_numbers(entity.box))
    if max(x1, y1, x2, y2) > 1.05:
        raise InputError(f"its box {entity.box} does not look like {entity.convention}")
    box = on_picture((x1, y1, min(x2, 1), min(y2, 1)), outer)
    return replace(entity, box=list(box), convention="normalised-xyxy"), box


def is_trajectory(turns: Sequence[Said]) -> bool:
    return any(
        said.by_model and (_CALL.search(said.text) or (after.pictures and not after.by_model and _boxes(said.text)))
        for said, after in pairwise(turns)
    )


def read_trajectory(turns: Sequence[Said]) -> Trajectory:
    """A call that brought no crop, as a failed one does, is left out."""
    asked, *steps, last = turns
    if asked.by_model or not last.by_model or _CALL.search(last.text):
        raise InputError("its trajectory must start with a question and end with an answer")
    if asked.pictures > 1:
        raise InputError(f"it has {asked.pictures} pictures, and a question can have one")
    reasoning, entities, shown = "", list[RawEntity](), list[Box | None]([WHOLE])
    for said, result in zip(steps[::2], steps[1::2], strict=True):
        boxes, position = _boxes(said.text), 0
        if not boxes:
            raise InputError("it asks a second question, and a trajectory can have one")
        if result.pictures not in (0, len(boxes)):
            raise InputError(f"a turn has {len(boxes)} boxes, and {result.pictures} crops follow it")
        for mark, entity, source in boxes:
            text, position = _plain(said.text[position : mark.start()]), mark.end()
            reasoning += _gap(reasoning, text) + (text or f"I look at the {entity.label}." * bool(result.pictures))
            if result.pictures:
                entity, box = _on_scene(entity, source, shown)
                reasoning, entities, shown = reasoning + STEP, [*entities, entity], [*shown, box]
    question, recipe = without_placeholders(asked.text).strip(), Recipe()
    ours = prompt_pattern(recipe, recipe.box_notation).fullmatch(question)
    return Trajectory(ours["question"] if ours else _DIRECTIONS.sub("", question), reasoning, last.text, entities)


def _plain(text: str) -> str:
    return re.sub(r"(?i)</?think(?:ing)?>|\A\s*reasoning:", "", text).replace(STEP, "").strip()


def _gap(before: str, text: str) -> str:
    return " " * bool(before and not text.startswith((",", ".", ";", ":")))


def explanation_of(trajectory: Trajectory, last: object) -> str:
    """With the reasoning of its last turn."""
    return (trajectory.reasoning + _gap(trajectory.reasoning, text := str(last or "")) + text).strip()
