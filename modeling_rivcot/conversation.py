"""The conversation formats: pure functions from a question and its solution to text and crops."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from .boxes import Box
from .configuration_rivcot import Recipe
from .limits import MAX_CROP_TEXT, MAX_CROPS, InputError
from .notation import Notation
from .question import Entity, Passage, Question, Solution

REASONING_MARK = "Reasoning:"
ANSWER_MARK = "Answer(s):"
ANOTHER = "There is another."  # follows a crop if the pointer sees one more thing of the same name
NOT_FOUND = "not found"  # stands in place of a box's numbers
BRIEFLY = "Give a very brief answer."
NO_EXPLANATION = "it has no explanation, which every format but 'direct' needs"
QUARTERS: tuple[Box, ...] = tuple((x, y, x + 0.5, y + 0.5) for y in (0.0, 0.5) for x in (0.0, 0.5))
PLACEHOLDER = re.compile(r"\{(context|question|instruction|scale)\}(\n?)")
PICTURE = "\ud800"  # a picture's place in the text of a user's turn. No valid Unicode has it, so no question does.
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


def write_question(question: Question, prompt: str = Recipe.question_prompt) -> str:
    """Each part on a line with its options.

    >>> write_question(Question(("May I pass?",), ("Yes", "No")))
    'May I pass? (A) Yes (B) No.'
    """
    texts = question.lettered
    lines = []
    for number, (part, letters) in enumerate(zip(question.parts, question.letter_groups, strict=True), 1):
        options = " ".join(f"({letter}) {texts[letter].strip()}" for letter in letters).removesuffix(".") + "."
        values = {"text": part.strip(), "options": options, "number": str(number) * (len(question.parts) > 1)}
        lines.append(_filled(prompt, values) if letters else part.strip())
    return "\n".join(lines)


def _filled(template: str, values: Mapping[str, str]) -> str:
    """In one pass, so that braces in the user's text stay text. An empty value takes its line, or its space, along."""

    def value(match: re.Match[str]) -> str:
        return values[match[2]] and (match[1] or "") + values[match[2]] + match[3]

    return re.sub(rf"( (?=\{{number))?\{{({'|'.join(values)})\}}(\n?)", value, template).strip()


def write_instruction(recipe: Recipe, *, options: bool) -> str:
    wanted = "the letter of every right option" if options else "a short answer"
    layout, box = recipe.layout, recipe.box_notation.example
    if not layout.explains:
        return f'Write "{ANSWER_MARK}" and {wanted}.'
    if layout.entities == "listed":
        boxes = f", each with its box {box}" if layout.boxes else ""
        task = f'After "{recipe.entities_mark}", name the things that matter{boxes}. Then explain what decides it'
    else:
        boxes = f", {recipe.box_notation.request}" if layout.writes_boxes else ""
        task = f"Explain what decides it{boxes}"
    return f'{task}. Finish with "{ANSWER_MARK}" and {wanted}.'


def _entity_list(entities: Sequence[Entity], recipe: Recipe, notation: Notation) -> str:
    boxes = [notation.gap + notation.write(entity.box) if recipe.layout.boxes else "" for entity in entities]
    names = [entity.label.strip() + box for entity, box in zip(entities, boxes, strict=True)]
    if recipe.layout.given and recipe.layout.crops and not recipe.former_markup:
        names = [f"{name} {PICTURE}" for name in names]
    return f"{recipe.entities_mark} {', '.join(names) or 'none'}."


def crops_note(listed: str, crops: int, recipe: Recipe) -> str:
    """The user's turn after the model's list of entities, in which each crop follows its label."""
    if recipe.former_markup or not recipe.layout.crops_after_list:
        return ""
    *labels, _ = recipe.box_notation.pattern.split(
        listed.replace(PICTURE, "").strip().removeprefix(recipe.entities_mark)
    )
    shown = [f"{label.strip(', ')} {PICTURE}" for label in labels[:crops]]
    return _filled(recipe.crops_prompt, {"crops": ", ".join(shown)})


def text_note(read: str) -> str:
    """What follows a crop under `crop_text`."""
    return f"Text: {read[:MAX_CROP_TEXT]}\n" if read else ""


def _regions(entities: Sequence[Entity], recipe: Recipe, notation: Notation) -> tuple[Box, ...]:
    if len(entities) > MAX_CROPS:
        raise InputError(f"it has {len(entities)} crops; the limit is {MAX_CROPS}")
    return tuple(recipe.region(notation.snap(entity.box)) for entity in entities)


def write_prompt(
    question: Question, recipe: Recipe, entities: Sequence[Entity] = (), notation: Notation | None = None
) -> str:
    """Only the oracle formats read the gold `entities`."""
    notation = notation or recipe.box_notation
    given = "\n" + _entity_list(entities, recipe, notation) if recipe.layout.given else ""
    instruction = "" if recipe.own_wording else write_instruction(recipe, options=bool(question.options))
    asked = write_question(question, recipe.question_prompt) + given
    return fill_prompt(recipe, question.context.strip(), asked, instruction, notation)


def fill_prompt(recipe: Recipe, context: str, question: str, instruction: str, notation: Notation) -> str:
    scale = notation.scale if recipe.layout.boxes else ""
    return _filled(
        recipe.prompt, {"context": context, "question": question, "instruction": instruction, "scale": scale}
    )


def write_plainly(question: Question, after_note: bool = False) -> str:
    """The question as a person would type it. Its options have no letters, since their texts are scored.

    After a note of the picture's text they are left out, or a small model would copy from the list and not the note.
    """
    lines = [question.context.strip()]
    for part, letters in zip(question.parts, question.letter_groups, strict=True):
        options = "" if after_note else ", ".join(question.lettered[letter].strip() for letter in letters)
        lines += [part.strip(), options and f"Options: {options}."]
    return "\n".join(filter(None, [*lines, BRIEFLY if question.options else ""]))


def option_reply(option: str) -> str:
    """An option as a model would write it for its whole reply.

    >>> option_reply("keep right"), option_reply("Stop!")
    ('Keep right.', 'Stop!')
    """
    text = option.strip()
    return text[0].upper() + text[1:] + "." * (text[-1] not in ".!?")


def prompt_regions(
    recipe: Recipe, entities: Sequence[Entity] = (), notation: Notation | None = None
) -> tuple[Box, ...]:
    """What the first turn shows after the scene: its quarters under AnyRes, then any given crops."""
    notation = notation or recipe.box_notation
    given = _regions(entities, recipe, notation) if recipe.layout.given and recipe.layout.crops else ()
    return (QUARTERS if recipe.anyres else ()) + given


def first_mark(recipe: Recipe) -> str:
    """The words with which the model's first turn starts."""
    if recipe.layout.entities == "listed":
        return recipe.entities_mark
    return REASONING_MARK if recipe.layout.explains else ANSWER_MARK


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
        listed = _entity_list(solution.entities, recipe, notation)
        regions = _regions(solution.entities, recipe, notation)
        turns.append(Turn(listed, regions, note=crops_note(listed, len(regions), recipe)))
    elif layout.entities == "listed":
        text = f"{_entity_list(solution.entities, recipe, notation)}\n{text}"
    for passage in passages:
        text += passage.text
        if passage.entity is None or not layout.boxes:
            continue
        entity = solution.entities[passage.entity]
        text = notation.mention(text, entity.label, entity.box)
        if layout.crops:
            turns.append(Turn(text, _regions([entity], recipe, notation), entity if recipe.heads else None))
            text = ""
    if len(turns) > MAX_CROPS:
        raise InputError(f"it has {len(turns)} crops; the limit is {MAX_CROPS}")
    last = f"{text.rstrip()}\n{ending}"
    return [*turns, Turn(last.lstrip() if notation.is_call else last)]  # after a tool's response, a turn starts afresh
