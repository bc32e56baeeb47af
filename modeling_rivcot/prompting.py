"""Ways of asking that no checkpoint is trained in: a plain question, and worked examples ahead of it."""

from typing import TYPE_CHECKING

from .boxes import Size
from .jobs import Examples
from .question import Question

if TYPE_CHECKING:
    from .renderer import Renderer
    from .tiles import TileShape

BRIEFLY = "Give a very brief answer."


def example_shape(renderer: "Renderer", examples: Examples, picture: Size = (1, 1)) -> "TileShape":
    """Always a square, so that a prompt's length is known without its pictures."""
    family = renderer.family
    return family.tile_shape(picture, examples.size or family.example_tokens * family.token_side or renderer.crop_size)


def preamble(renderer: "Renderer", examples: Examples) -> list[int]:
    """The start of a first turn that has examples, up to its scene."""
    ids = [*renderer.markup(renderer.first_user + renderer.family.picture_lead)]
    picture = renderer.pictures("", [example_shape(renderer, examples)])
    for own in examples.parts:
        ids += renderer.encode(own) if isinstance(own, str) else picture
    return ids


def write_plainly(question: Question, after_note: bool = False) -> str:
    """The question as a person would type it. Its options have no letters, since their texts are scored.

    After a note of the picture's text they are left out, or a small model would copy from the list and not the note.
    """
    lines = [question.context.strip()]
    for part, letters in zip(question.parts, question.letter_groups, strict=True):
        options = "" if after_note else ", ".join(question.lettered[letter].strip() for letter in letters)
        lines += [part.strip(), options and f"Options: {options}."]
    return "\n".join(filter(None, [*lines, BRIEFLY if question.options else ""]))
