"""The model's side of a conversation, as a pure function of a question and its solution."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from dataset_scripts.solution import Passage, Solution
from modeling_rivcot.boxes import Box
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.conversation import ANSWER_MARK, PICTURE, REASONING_MARK, crop_regions, crops_note, entity_list
from modeling_rivcot.limits import MAX_CROPS, InputError
from modeling_rivcot.notation import Notation
from modeling_rivcot.question import Entity, Question

NO_EXPLANATION = "it has no explanation or boxes, which every format but 'direct' needs"
T = TypeVar("T")


@dataclass(frozen=True)
class Turn:
    """What the model writes in one go, and the regions of the picture that it is handed next."""

    text: str
    regions: tuple[Box, ...] = ()
    pointed: Entity | None = None  # the thing on whose box it ends, if the pointer places that box
    note: str = ""  # the text that it is handed next

    def written(self, opener: str) -> str:
        """The language model's part of the text. Of a box that the pointer places, that is the opener alone."""
        return "".join(self.text.rpartition(opener)[:2]) if self.pointed else self.text


def in_order(text: str, pictures: Sequence[T]) -> list[str | T]:
    """The parts of a user's turn. The last pictures take the text's places, and the others come first.

    >>> in_order(f"sign {PICTURE}, car {PICTURE}.", [0, 1, 2])
    [0, 'sign ', 1, ', car ', 2, '.']
    """
    first, *later = text.split(PICTURE)
    leading = len(pictures) - len(later)
    parts: list[str | T] = [*pictures[:leading], first]
    for picture, piece in zip(pictures[leading:], later, strict=True):
        parts += [picture, piece]
    return [part for part in parts if part != ""]


def alike_after(turns: Sequence[Turn], index: int) -> list[Box]:
    """The boxes of other things that are pointed at after this turn, under the same name."""
    own = turns[index].pointed
    later = (turn.pointed for turn in turns[index + 1 :] if turn.pointed)
    return [entity.box for entity in later if own and entity.label == own.label and entity != own]


def write_turns(question: Question, solution: Solution, recipe: Recipe, notation: Notation | None = None) -> list[Turn]:
    """The model's side of the conversation. In `rivcot`, K boxes give K + 1 turns; in `crops`, two."""
    if not solution.answers:
        raise InputError("it has no answer")
    if recipe.layout.plain:
        raise InputError(f"the format {recipe.format} is for asking a stock model; train in another, such as direct")
    answer = ", ".join(sorted(solution.answers)) if question.options else solution.answers[0].strip()
    ending, layout = f"{ANSWER_MARK} {answer}.", recipe.layout
    if not layout.explains:
        return [Turn(ending)]

    notation = notation or recipe.box_notation
    interleaved = layout.entities == "interleaved" and solution.steps
    # A record with boxes and no explanation has only the sentences that look at them.
    explanation = solution.explanation.strip() or "".join(step.text for step in solution.steps).strip()
    passages = solution.steps if interleaved else (Passage(explanation),)
    if not any(passage.text.strip() for passage in passages):
        raise InputError(NO_EXPLANATION)
    turns, text = [], REASONING_MARK + " "
    if layout.crops_after_list and solution.entities:
        listed = entity_list(solution.entities, recipe, notation)
        regions = crop_regions(solution.entities, recipe, notation)
        turns.append(Turn(listed, regions, note=crops_note(listed, len(regions), recipe)))
    elif layout.entities == "listed":
        text = f"{entity_list(solution.entities, recipe, notation)}\n{text}"
    for passage in passages:
        text += passage.text
        if passage.entity is None or not layout.boxes:
            continue
        entity = solution.entities[passage.entity]
        text = notation.mention(text, entity.label, entity.box)
        if layout.crops:
            turns.append(Turn(text, crop_regions([entity], recipe, notation), entity if recipe.heads else None))
            text = ""
    if len(turns) > MAX_CROPS:
        raise InputError(f"it has {len(turns)} crops; the limit is {MAX_CROPS}")
    last = f"{text.rstrip()}\n{ending}"
    return [*turns, Turn(last.lstrip() if notation.is_call else last)]  # after a tool's response, a turn starts afresh
