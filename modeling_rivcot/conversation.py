"""The words of a conversation: writing a prompt, reading a question back from one, and reading the answer."""

import re
from collections.abc import Mapping, Sequence

from .boxes import Box
from .configuration_rivcot import Recipe
from .limits import MAX_CROP_TEXT, MAX_CROPS, InputError
from .notation import Notation
from .question import Entity, Question, with_options

REASONING_MARK = "Reasoning:"
ANSWER_MARK = "Answer(s):"
ANOTHER = "There is another."  # follows a crop if the pointer sees one more thing of the same name
NOT_FOUND = "not found"  # stands in place of a box's numbers
QUARTERS: tuple[Box, ...] = tuple((x, y, x + 0.5, y + 0.5) for y in (0.0, 0.5) for x in (0.0, 0.5))
PLACEHOLDER = re.compile(r"\{(context|question|instruction|scale)\}(\n?)")
PICTURE = "\ud800"  # a picture's place in the text of a user's turn. No valid Unicode has it, so no question does.
Answer = list[str] | str | None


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


def entity_list(entities: Sequence[Entity], recipe: Recipe, notation: Notation) -> str:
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


def crop_regions(entities: Sequence[Entity], recipe: Recipe, notation: Notation) -> tuple[Box, ...]:
    if len(entities) > MAX_CROPS:
        raise InputError(f"it has {len(entities)} crops; the limit is {MAX_CROPS}")
    return tuple(recipe.region(notation.snap(entity.box)) for entity in entities)


def write_prompt(
    question: Question, recipe: Recipe, entities: Sequence[Entity] = (), notation: Notation | None = None
) -> str:
    """Only the oracle formats read the gold `entities`."""
    notation = notation or recipe.box_notation
    given = "\n" + entity_list(entities, recipe, notation) if recipe.layout.given else ""
    instruction = "" if recipe.own_wording else write_instruction(recipe, options=bool(question.options))
    asked = write_question(question, recipe.question_prompt) + given
    return fill_prompt(recipe, question.context.strip(), asked, instruction, notation)


def fill_prompt(recipe: Recipe, context: str, question: str, instruction: str, notation: Notation) -> str:
    scale = notation.scale if recipe.layout.boxes else ""
    return _filled(
        recipe.prompt, {"context": context, "question": question, "instruction": instruction, "scale": scale}
    )


def prompt_regions(
    recipe: Recipe, entities: Sequence[Entity] = (), notation: Notation | None = None
) -> tuple[Box, ...]:
    """What the first turn shows after the scene: its quarters under AnyRes, then any given crops."""
    notation = notation or recipe.box_notation
    given = crop_regions(entities, recipe, notation) if recipe.layout.given and recipe.layout.crops else ()
    return (QUARTERS if recipe.anyres else ()) + given


def first_mark(recipe: Recipe) -> str:
    """The words with which the model's first turn starts."""
    if recipe.layout.entities == "listed":
        return recipe.entities_mark
    return REASONING_MARK if recipe.layout.explains else ANSWER_MARK


def read_question(text: str, recipe: Recipe, notation: Notation) -> Question:
    """The question in a text, which may be a whole prompt of the recipe, and may hold lettered options.

    >>> recipe = Recipe()
    >>> read_question("May I pass? (A) Yes (B) No.", recipe, recipe.box_notation).options
    ('Yes', 'No')
    """
    match = prompt_pattern(recipe, notation).fullmatch(text.strip())
    found = match.groupdict("") if match else {"question": text}
    return with_options(found["question"].strip(), found.get("context", ""))


def prompt_pattern(recipe: Recipe, notation: Notation) -> re.Pattern[str]:
    instructions = [re.escape(write_instruction(recipe, options=options)) for options in (True, False)]
    patterns = {
        "context": "(?P<context>.*?)",
        "question": "(?P<question>.+)",
        "instruction": f"(?:{'|'.join(instructions)})" + "?" * recipe.own_wording,
        "scale": f"(?:{re.escape(notation.scale)})?",
    }
    # Nothing shows where a context ends that runs straight into the question, and trying each place is quadratic.
    prompt, pattern, end = recipe.prompt.replace("{context}\n{question}", "{question}"), "", 0
    for match in PLACEHOLDER.finditer(prompt):
        pattern += re.escape(prompt[end : match.start()]) + patterns.pop(match[1], ".*") + "\n?" * len(match[2])
        end = match.end()
    return re.compile(pattern + re.escape(prompt[end:].rstrip()), re.DOTALL)


def read_ending(text: str, question: Question) -> Answer:
    """All that follows the last mark, less its full stop: sorted letters, or text if there are no options.

    >>> read_ending("A car is ahead.\\nAnswer(s): B, D.", Question(("Which?",), ("w", "x", "y", "z")))
    ['B', 'D']
    >>> read_ending("Answer(s): 1. Mai 2020.", Question(("When?",)))
    '1. Mai 2020'
    """
    _, mark, ending = text.rpartition(ANSWER_MARK)
    ending = ending.strip().removesuffix(".") if mark else ""
    if not question.options:
        return ending or None
    letters = set(re.split(", ?", ending))
    return sorted(letters) if letters <= set(question.letters) else None
