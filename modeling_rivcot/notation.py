"""What a box looks like in text. A notation writes a box, finds it again, and gives its grammar."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .boxes import Box, round_box
from .parts import Parts

if TYPE_CHECKING:
    from .families import Family
    from .tiles import TileShape

DIGITS = "0123456789"
BOX_START, BOX_END = "<|box_start|>", "<|box_end|>"
NUMBER = r"\s*-?(?:\d{1,9}(?:\.\d*)?|\.\d+)\s*"
BRACKETED = rf"\[{NUMBER},{NUMBER},{NUMBER},{NUMBER}\]"
CORNERS = rf"\({NUMBER},{NUMBER}\), ?\({NUMBER},{NUMBER}\)"
_TAGGED = re.escape(BOX_START) + CORNERS + re.escape(BOX_END)
ANY_BOX = re.compile(f"{BRACKETED}|{_TAGGED}")
CALL = r"<tool_call>(?:(?!<tool_call>)[\s\S]){0,2000}?</tool_call>"


@dataclass(frozen=True)
class WrittenBox:
    """Where a box stands in a text, and its corners on the picture. They may be out of order or out of bounds."""

    start: int
    end: int
    corners: Box
    picture: int | None = None  # which of those that were shown, if it says


def numbers_in(written: str) -> Box:
    a, b, c, d = map(float, re.findall(NUMBER, written))
    return a, b, c, d


class Notation(ABC):
    pattern: re.Pattern[str]
    opener: str  # from here on, a constrained model must write a valid box
    closers: tuple[str, ...]
    gap: str  # between a thing's name and its box
    tags: tuple[str, ...] = ()  # control tokens that the model may write
    example: str  # for the prompt
    is_call = False  # of a tool, whose response brings the crop
    crop_tokens = 0  # a side, of a crop of no set size; 0: the scene's
    response = ("", "")  # the markup around a crop, within its turn

    @classmethod
    @abstractmethod
    def of(cls, digits: int, family: "Family | None" = None, scene: "TileShape | None" = None) -> "Notation":
        """For a model that sees this scene, or else for a picture that fills its tile."""

    def first_user(self, family: "Family", tokenizer: Any) -> str:
        """A chat up to the user's first words."""
        return family.first_user

    def mention(self, text: str, label: str, box: Box) -> str:
        """The model's text, which names a thing, and then the thing's box."""
        return text.rstrip() + self.gap + self.write(box)

    def spoken(self, text: str) -> str:
        """A trace's text, for a client that would take a call of our tool for one of its own."""
        return text

    @property
    def request(self) -> str:
        """The words that ask a model for its boxes."""
        return f"giving a box {self.example} after each thing that you look at"

    @property
    @abstractmethod
    def scale(self) -> str:
        """A sentence that tells an untrained model what the numbers mean."""

    @abstractmethod
    def write(self, box: Box) -> str: ...

    @abstractmethod
    def continuations(self, written: str) -> list[str]:
        """What may come next after `opener` and `written`, on the way to a box with x1 < x2 and y1 < y2."""

    def _on_picture(self, numbers: Box) -> Box:
        return numbers

    def find(self, text: str, start: int = 0) -> WrittenBox | None:
        match = self.pattern.search(text, start)
        return WrittenBox(match.start(), match.end(), self._on_picture(numbers_in(match[0]))) if match else None

    def snap(self, box: Box) -> Box:
        """The box as it reads once it has been written."""
        x1, y1, x2, y2 = (min(max(value, 0.0), 1.0) for value in self._on_picture(numbers_in(self.write(box))))
        return x1, y1, x2, y2

    def retag(self, text: str) -> str:
        """A server's reply, with the tags that it leaves out put back."""
        return text


@dataclass(frozen=True)
class PaperNotation(Notation):
    """Fractions of the picture, whatever its tile looks like.

    >>> PaperNotation(3).write((0.1, 0.1, 0.2, 0.2))
    '[0.100, 0.100, 0.200, 0.200]'
    >>> PaperNotation(2).continuations("0.25, 0.97, 0.50, 0.9")
    ['8', '9']
    """

    digits: int = 3

    pattern = re.compile(BRACKETED)
    opener, closers, gap = "[", ("]",), " "
    example = "[x1, y1, x2, y2]"

    @classmethod
    def of(cls, digits: int, family: "Family | None" = None, scene: "TileShape | None" = None) -> Notation:
        return cls(digits)

    @property
    def scale(self) -> str:
        return "A box's numbers are fractions of the picture's width and height, from 0 at the top left to 1."

    def write(self, box: Box) -> str:
        return "[" + ", ".join(f"{value:.{self.digits}f}" for value in round_box(box, self.digits)) + "]"

    def continuations(self, written: str) -> list[str]:
        *done, current = written.split(", ")
        if len(current) == self.digits + 2:
            return ["]" if len(done) == 3 else ", "]
        if len(current) == 1:
            return ["."]
        grid = 10**self.digits
        low, high = (0, grid - 1) if len(done) < 2 else (int(done[-2].replace(".", "")) + 1, grid)
        so_far = current.replace(".", "")
        span = 10 ** (self.digits - len(so_far))  # how many values share a prefix that is one digit longer
        return [digit for digit in DIGITS if low - span < int(so_far + digit) * span <= high]


NOTATIONS = Parts[type[Notation]](
    {"paper": "notation.PaperNotation", "qwen": "notation_qwen.QwenNotation", "tool": "notation_tool.ToolNotation"}
)


def find_boxes(text: str) -> Iterator[WrittenBox]:
    """The boxes in a text whose recipe is unknown: bracketed ones as fractions, the others on a grid of 1000."""
    for match in re.finditer(f"{CALL}|{ANY_BOX.pattern}", text):
        written, grid = ANY_BOX.search(match[0]), 1000 if match[0].startswith("<") else 1
        x1, y1, x2, y2 = (value / grid for value in numbers_in(written[0])) if written else (math.nan,) * 4
        yield WrittenBox(match.start(), match.end(), (x1, y1, x2, y2))
