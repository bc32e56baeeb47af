"""Reading a question out of a chat, as the ecosystem's calls pass one."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

from .configuration_rivcot import Recipe
from .conversation import PLACEHOLDER, write_instruction
from .notation import Notation
from .options import with_options
from .pictures import PictureSource
from .question import Question

if TYPE_CHECKING:
    from .families import Family

Message = Mapping[str, object]
_PICTURE_KEYS = ("image", "url", "path", "base64", "image_url")
_BASE64 = re.compile(r"(?:/9j/|iVBOR|R0lGO|UklGR)[\w+/=\s]{40,}")  # of a JPEG, PNG, GIF or WebP file


def _picture(part: Mapping[str, object]) -> PictureSource | None:
    value = next((part[key] for key in _PICTURE_KEYS if part.get(key) is not None), None)
    if isinstance(value, Mapping) and "url" in value:
        value = value["url"]
    if isinstance(value, str) and _BASE64.fullmatch(value):
        return f"data:;base64,{value}"
    return cast(PictureSource | None, value)  # what is no picture is refused when it is loaded


def _joined(pieces: Sequence[str | None]) -> str:
    """The texts of a message, in which None stands for a picture.

    The pictures are shown before the text, so where words stand between two of them, their places are marked.
    """
    pieces = [piece and piece.strip() for piece in pieces if piece is None or piece.strip()]
    places = [index for index, piece in enumerate(pieces) if piece is None]
    if places and any(pieces[places[0] : places[-1]]):
        return " ".join(piece or f"(picture {places.index(index) + 1})" for index, piece in enumerate(pieces))
    return "\n".join(filter(None, pieces))


def read_chat(chat: Sequence[Message]) -> tuple[list[PictureSource], str] | None:
    """The pictures and the text of a chat that is one question about pictures. None for any other chat."""
    if [message.get("role") for message in chat] not in (["user"], ["system", "user"]):
        return None
    pictures, texts = [], []
    for message in chat:
        content = message.get("content")
        pieces: list[str | None] = []
        for part in content if isinstance(content, list | tuple) else [{"type": "text", "text": content}]:
            if part.get("type") == "text":
                pieces.append(str(part.get("text") or ""))
            elif part.get("type") in ("image", "image_url") and (picture := _picture(part)) is not None:
                pictures.append(picture)
                pieces.append(None)
            else:
                return None
        texts.append(_joined(pieces))
    return (pictures, _joined(texts)) if pictures and texts[-1] else None


def read_rendered(text: str, family: "Family") -> tuple[int, str] | None:
    """The same for a text with placeholders, bare or after the saved chat template. It gives the pictures' number."""
    ending = family.user_end + family.assistant
    if text.endswith(ending) and (start := next(filter(text.startswith, (family.first_user, family.system)), None)):
        text = text.removeprefix(start).removesuffix(ending)
    system, _, user = text.rpartition(family.user_end + family.next_user)
    if family.placeholder in system or family.end in system + user:
        return None
    first, *later = user.split(family.placeholder)
    asked = _joined([first, *(piece for after in later for piece in (None, after))])
    return (len(later), _joined([system, asked])) if later and asked else None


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
