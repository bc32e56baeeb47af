"""Reading a question out of a chat, as the ecosystem's calls pass one."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from .configuration_rivcot import Recipe
from .conversation import PLACEHOLDER, write_instruction
from .families import Family
from .notation import Notation
from .pictures import PictureSource
from .question import Question

Message = Mapping[str, object]
_PICTURE_KEYS = ("image", "url", "path", "base64", "image_url")
_OPTION_LINE = re.compile(r"\s*\(?([A-Z])[.):]\s+(\S.*)")


def _picture(part: Mapping[str, object]) -> PictureSource | None:
    for key in _PICTURE_KEYS:
        if (value := part.get(key)) is not None:
            if key == "base64" and not str(value).startswith("data:"):
                return f"data:image/*;base64,{value}"
            return value.get("url", value) if isinstance(value, Mapping) else value  # type: ignore[return-value]
    return None


def read_chat(chat: Sequence[Message]) -> tuple[list[PictureSource], str] | None:
    """The pictures and the text of a chat that is one question about pictures. None for any other chat."""
    roles = [message.get("role") for message in chat]
    if roles not in (["user"], ["system", "user"]):
        return None
    pictures, texts = [], []
    for message in chat:
        content = message.get("content")
        for part in content if isinstance(content, list | tuple) else [{"type": "text", "text": content}]:
            if part.get("type") == "text":
                texts.append(str(part.get("text") or ""))
            elif part.get("type") in ("image", "image_url") and (picture := _picture(part)) is not None:
                pictures.append(picture)
            else:
                return None
    text = "\n".join(text.strip() for text in texts if text.strip())
    return (pictures, text) if pictures and text else None


def read_rendered(text: str, family: Family) -> tuple[int, str] | None:
    """The number of pictures and the text, if `text` is such a question after the saved chat template."""
    ending = family.end + family.assistant
    if not text.startswith(family.first_user) or not text.endswith(ending):
        return None
    turns = text.removeprefix(family.first_user).removesuffix(ending).split(family.end + family.next_user)
    if len(turns) > 2 or family.placeholder in "".join(turns[:-1]) or family.end in "".join(turns):
        return None  # the template writes a system message as a turn of the user without a picture
    pieces = [piece.strip() for turn in turns for piece in turn.split(family.placeholder)]
    count, asked = turns[-1].count(family.placeholder), "\n".join(filter(None, pieces))
    return (count, asked) if count and asked else None


def read_question(text: str, recipe: Recipe, notation: Notation) -> Question:
    """The question in a text, which may be a whole prompt of the recipe, and may hold lettered options.

    >>> recipe = Recipe()
    >>> read_question("May I pass? (A) Yes (B) No.", recipe, recipe.box_notation).options
    ('Yes', 'No')
    >>> read_question("Which?\\nA. left\\nB. right\\nGive a letter.", recipe, recipe.box_notation).parts
    ('Which?\\nGive a letter.',)
    """
    match = _prompt_pattern(recipe, notation).fullmatch(text.strip())
    found = match.groupdict("") if match else {"question": text}
    lines, context = found["question"].strip().split("\n"), found.get("context", "")
    return (
        _inline_options(lines, context)
        or _option_lines(lines, context)
        or Question(("\n".join(lines),), (), (), context)
    )


def _prompt_pattern(recipe: Recipe, notation: Notation) -> re.Pattern[str]:
    instructions = [re.escape(write_instruction(recipe, options=options)) for options in (True, False)]
    patterns = {
        "context": "(?P<context>.*?)",
        "question": "(?P<question>.+)",
        "instruction": f"(?:{'|'.join(instructions)})",
        "scale": f"(?:{re.escape(notation.scale)})?",
    }
    pattern, end = "", 0
    for match in PLACEHOLDER.finditer(recipe.prompt):
        pattern += re.escape(recipe.prompt[end : match.start()]) + patterns.pop(match[1], ".*") + "\n?" * len(match[2])
        end = match.end()
    return re.compile(pattern + re.escape(recipe.prompt[end:].rstrip()), re.DOTALL)


def _inline_options(lines: Sequence[str], context: str) -> Question | None:
    """As `write_question` writes them. Lines without options join the next part, or else the last."""
    parts: list[str] = []
    options: list[str] = []
    counts: list[int] = []
    loose: list[str] = []
    for line in lines:
        pieces, rest = [], line
        for letter in ascii_uppercase[len(options) :]:
            before, marker, after = f" {rest}".partition(f" ({letter}) ")
            if not marker:
                break
            pieces.append(before.strip())
            rest = after
        own = [*pieces[1:], rest.strip().removesuffix(".")]
        if len(own) < 2 or not all(own):
            loose.append(line)
            continue
        parts.append("\n".join([*loose, pieces[0]]).strip())
        options += own
        counts.append(len(own))
        loose = []
    if not parts or not all(parts):
        return None
    parts[-1] = "\n".join([parts[-1], *loose])
    return Question(tuple(parts), tuple(options), tuple(counts), context)


def _option_lines(lines: Sequence[str], context: str) -> Question | None:
    """One option a line, as benchmarks write them."""
    options: list[str] = []
    others: list[str] = []
    for line in lines:
        match = _OPTION_LINE.fullmatch(line)
        if match and match[1] == ascii_uppercase[len(options) : len(options) + 1]:
            options.append(match[2].strip())
        else:
            others.append(line)
    asked = "\n".join(others).strip()
    return Question((asked,), tuple(options), (), context) if len(options) > 1 and asked else None
