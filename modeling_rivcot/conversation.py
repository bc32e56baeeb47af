"""The conversation formats: pure functions from a question and its solution to text and crops."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .boxes import Box, round_box, write_box
from .configuration_rivcot import Recipe
from .limits import MAX_CROPS, InputError
from .question import Entity, Passage, Question, Solution

ENTITIES_MARK = "Entities:"
REASONING_MARK = "Reasoning:"
ANSWER_MARK = "Answer(s):"
QUARTERS: tuple[Box, ...] = tuple((x, y, x + 0.5, y + 0.5) for y in (0.0, 0.5) for x in (0.0, 0.5))
_PLACEHOLDER = re.compile(r"\{(context|question|instruction)\}(\n?)")


@dataclass(frozen=True)
class Turn:
    """What the model writes in one go, and the regions of the picture that it is handed next."""

    text: str
    regions: tuple[Box, ...] = ()


def write_question(question: Question) -> str:
    """Each part on a line with its options.

    >>> write_question(Question(("May I pass?",), ("Yes", "No")))
    'May I pass? (A) Yes (B) No.'
    """
    texts = question.lettered
    lines = []
    for part, letters in zip(question.parts, question.letter_groups, strict=True):
        line = " ".join([part.strip(), *(f"({letter}) {texts[letter].strip()}" for letter in letters)])
        lines.append(line + "." if letters and not line.endswith(".") else line)
    return "\n".join(lines)


def _instruction(question: Question, recipe: Recipe) -> str:
    wanted, layout = "the letter of every right option" if question.options else "a short answer", recipe.layout
    if not layout.explains:
        return f'Write "{ANSWER_MARK}" and {wanted}.'
    if layout.entities == "listed":
        boxes = ", each with its box [x1, y1, x2, y2]" if layout.boxes else ""
        task = f'After "{ENTITIES_MARK}", name the things that matter{boxes}. Then explain what decides it'
    else:
        boxes = ", giving a box [x1, y1, x2, y2] after each thing that you look at" if layout.writes_boxes else ""
        task = f"Explain what decides it{boxes}"
    return f'{task}. Finish with "{ANSWER_MARK}" and {wanted}.'


def _entity_list(entities: Sequence[Entity], recipe: Recipe) -> str:
    boxes = [f" {write_box(entity.box, recipe.box_digits)}" if recipe.layout.boxes else "" for entity in entities]
    names = [entity.label.strip() + box for entity, box in zip(entities, boxes, strict=True)]
    return f"{ENTITIES_MARK} {', '.join(names) or 'none'}."


def _regions(entities: Sequence[Entity], recipe: Recipe) -> tuple[Box, ...]:
    if len(entities) > MAX_CROPS:
        raise InputError(f"it has {len(entities)} crops; the limit is {MAX_CROPS}")
    return tuple(recipe.region(round_box(entity.box, recipe.box_digits)) for entity in entities)


def write_prompt(question: Question, recipe: Recipe, entities: Sequence[Entity] = ()) -> str:
    """Fill the recipe's prompt in one pass, so that braces in the user's text stay text.

    Only the oracle formats read the gold `entities`.
    """
    values = {
        "context": question.context.strip(),
        "question": write_question(question) + ("\n" + _entity_list(entities, recipe) if recipe.layout.given else ""),
        "instruction": _instruction(question, recipe),
    }
    return _PLACEHOLDER.sub(lambda m: values[m[1]] and values[m[1]] + m[2], recipe.prompt).strip()


def prompt_regions(recipe: Recipe, entities: Sequence[Entity] = ()) -> tuple[Box, ...]:
    """What the first turn shows after the scene: its quarters under AnyRes, then any given crops."""
    given = _regions(entities, recipe) if recipe.layout.given and recipe.layout.crops else ()
    return (QUARTERS if recipe.anyres else ()) + given


def first_mark(recipe: Recipe) -> str:
    """The words with which the model's first turn starts."""
    if recipe.layout.entities == "listed":
        return ENTITIES_MARK
    return REASONING_MARK if recipe.layout.explains else ANSWER_MARK


def write_turns(question: Question, solution: Solution, recipe: Recipe) -> list[Turn]:
    """The model's side of the conversation. In `rivcot`, K boxes give K + 1 turns; in `crops`, two."""
    if not solution.answers:
        raise InputError("it has no answer")
    answer = ", ".join(sorted(solution.answers)) if question.options else solution.answers[0].strip()
    ending, layout = f"{ANSWER_MARK} {answer}.", recipe.layout
    if not layout.explains:
        return [Turn(ending)]

    interleaved = layout.entities == "interleaved" and solution.steps
    passages = solution.steps if interleaved else (Passage(solution.explanation.strip()),)
    if not any(passage.text.strip() for passage in passages):
        raise InputError("it has no explanation, which every format but 'direct' needs")
    turns, text = [], REASONING_MARK + " "
    if layout.crops_after_list and solution.entities:
        turns.append(Turn(_entity_list(solution.entities, recipe), _regions(solution.entities, recipe)))
    elif layout.entities == "listed":
        text = f"{_entity_list(solution.entities, recipe)}\n{text}"
    for passage in passages:
        text += passage.text
        if passage.entity is None or not layout.boxes:
            continue
        entity = solution.entities[passage.entity]
        text = f"{text.rstrip()} {write_box(entity.box, recipe.box_digits)}"
        if layout.crops:
            turns.append(Turn(text, _regions([entity], recipe)))
            text = ""
    if len(turns) > MAX_CROPS:
        raise InputError(f"it has {len(turns)} crops; the limit is {MAX_CROPS}")
    return [*turns, Turn(f"{text.rstrip()}\n{ending}")]
