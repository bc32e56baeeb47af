"""The conversation formats: pure functions from a question and its solution to text and crops."""

import re
from dataclasses import dataclass

from .boxes import Box, round_box, write_box
from .configuration_rivcot import Recipe
from .limits import MAX_CROPS, InputError
from .question import Passage, Question, Solution

REASONING_MARK = "Reasoning:"
ANSWER_MARK = "Answer(s):"
_PLACEHOLDER = re.compile(r"\{(context|question|instruction)\}(\n?)")


@dataclass(frozen=True)
class Turn:
    """What the model writes in one go, and the region of the picture that it is handed next, if any."""

    text: str
    region: Box | None = None


def write_question(question: Question) -> str:
    """Each part on a line with its options.

    >>> write_question(Question(("May I pass?",), ("Yes", "No")))
    'May I pass? (A) Yes (B) No.'
    """
    texts = dict(zip(question.letters, question.options, strict=True))
    lines = []
    for part, letters in zip(question.parts, question.letter_groups, strict=True):
        line = " ".join([part.strip(), *(f"({letter}) {texts[letter].strip()}" for letter in letters)])
        lines.append(line + "." if letters and not line.endswith(".") else line)
    return "\n".join(lines)


def _instruction(question: Question, recipe: Recipe) -> str:
    wanted = "the letter of every right option" if question.options else "a short answer"
    if not recipe.traits.explains:
        return f'Write "{ANSWER_MARK}" and {wanted}.'
    boxes = ", giving a box [x1, y1, x2, y2] after each thing that you look at" if recipe.traits.boxes else ""
    return f'Explain what decides it{boxes}. Finish with "{ANSWER_MARK}" and {wanted}.'


def write_prompt(question: Question, recipe: Recipe) -> str:
    """Fill the recipe's prompt in one pass, so that braces in the user's text stay text."""
    values = {
        "context": question.context.strip(),
        "question": write_question(question),
        "instruction": _instruction(question, recipe),
    }
    return _PLACEHOLDER.sub(lambda m: values[m[1]] and values[m[1]] + m[2], recipe.prompt).strip()


def write_turns(question: Question, solution: Solution, recipe: Recipe) -> list[Turn]:
    """The model's side of the conversation. With crops, K boxes give K + 1 turns."""
    if not solution.answers:
        raise InputError("it has no answer")
    answer = ", ".join(sorted(solution.answers)) if question.options else solution.answers[0].strip()
    ending = f"{ANSWER_MARK} {answer}."
    if not recipe.traits.explains:
        return [Turn(ending)]

    passages = solution.steps if recipe.traits.boxes and solution.steps else (Passage(solution.explanation.strip()),)
    if not any(passage.text.strip() for passage in passages):
        raise InputError(f"it has no explanation, which the format {recipe.format!r} needs")
    turns, text = [], REASONING_MARK + " "
    for passage in passages:
        text += passage.text
        if passage.entity is None:
            continue
        box = round_box(solution.entities[passage.entity].box, recipe.box_digits)
        text = f"{text.rstrip()} {write_box(box, recipe.box_digits)}"
        if recipe.traits.crops:
            turns.append(Turn(text, recipe.region(box)))
            text = ""
    if len(turns) > MAX_CROPS:
        raise InputError(f"it has {len(turns)} crops; the limit is {MAX_CROPS}")
    return [*turns, Turn(f"{text.rstrip()}\n{ending}")]
