"""What a box looks like in text. A notation writes a box, finds it again, and gives its grammar."""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .boxes import Box, Size, round_box
from .tiles import TileShape

if TYPE_CHECKING:
    from .families import Family

DIGITS = "0123456789"
_START, _END = "<|box_start|>", "<|box_end|>"
_NUMBER = r"\s*-?(?:\d{1,9}(?:\.\d*)?|\.\d+)\s*"
_BRACKETED = rf"\[{_NUMBER},{_NUMBER},{_NUMBER},{_NUMBER}\]"
_CORNERS = rf"\({_NUMBER},{_NUMBER}\), ?\({_NUMBER},{_NUMBER}\)"
_TAGGED = re.escape(_START) + _CORNERS + re.escape(_END)
_ANY_BOX = re.compile(f"{_BRACKETED}|{_TAGGED}")
_CALL = r"<tool_call>(?:(?!<tool_call>)[\s\S]){0,2000}?</tool_call>"
_COORDINATE = r"-?(?:\d{1,9}(?:\.\d{0,20})?|\.\d{1,20})"
_PAIR = rf"[(\[]{_NUMBER},{_NUMBER}[)\]]"
# Beside our two notations, the ways in which other models spell four numbers.
_FOREIGN_BOX = re.compile(
    rf"{_ANY_BOX.pattern}|{_PAIR}\s{{0,20}},\s{{0,20}}{_PAIR}|\({_NUMBER},{_NUMBER},{_NUMBER},{_NUMBER}\)"
    rf"|<b?box>\s?{_COORDINATE}(?:[, ] ?{_COORDINATE}){{3}}\s?</b?box>"
)


@dataclass(frozen=True)
class WrittenBox:
    """Where a box stands in a text, and its corners on the picture. They may be out of order or out of bounds."""

    start: int
    end: int
    corners: Box
    picture: int | None = None  # which of those that were shown, if it says


def _numbers(written: str) -> Box:
    a, b, c, d = map(float, re.findall(_NUMBER, written))
    return a, b, c, d


class Notation(ABC):
    pattern: re.Pattern[str]
    opener: str  # from here on, a constrained model must write a valid box
    closers: tuple[str, ...]
    gap: str  # between a thing's name and its box
    tags: tuple[str, ...] = ()  # control tokens that the model may write
    example: str  # for the prompt
    is_call = False  # of a tool, whose response brings the crop
    response = ("", "")  # the markup around a crop, within its turn

    @classmethod
    @abstractmethod
    def of(cls, digits: int, family: "Family | None" = None, scene: TileShape | None = None) -> "Notation":
        """For a model that sees this scene, or else for a picture that fills its tile."""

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
        return WrittenBox(match.start(), match.end(), self._on_picture(_numbers(match[0]))) if match else None

    def snap(self, box: Box) -> Box:
        """The box as it reads once it has been written."""
        x1, y1, x2, y2 = (min(max(value, 0.0), 1.0) for value in self._on_picture(_numbers(self.write(box))))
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

    pattern = re.compile(_BRACKETED)
    opener, closers, gap = "[", ("]",), " "
    example = "[x1, y1, x2, y2]"

    @classmethod
    def of(cls, digits: int, family: "Family | None" = None, scene: TileShape | None = None) -> Notation:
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

    @staticmethod
    def decimals(text: str, box: WrittenBox) -> list[range]:
        """Where in the text each coordinate's decimals stand."""
        return [range(*match.span()) for match in re.compile(r"(?<=\.)\d+").finditer(text, box.start, box.end)]


@dataclass(frozen=True)
class QwenNotation(Notation):
    """Whole numbers on a grid over the tile, padding included, because the tile is what a grounding model sees.

    Qwen's models also write the four numbers as a JSON list, which is read on the same grid.

    >>> QwenNotation().write((0.1, 0.1, 0.2, 0.25))
    '<|box_start|>(100,100),(200,250)<|box_end|>'
    >>> QwenNotation().find('{"bbox_2d": [100, 100, 200, 250]}').corners
    (0.1, 0.1, 0.2, 0.25)
    """

    grid: Size = (1000, 1000)
    tile: TileShape | None = None  # None: the model is sent the picture as it is

    pattern = _ANY_BOX
    opener, closers, gap = _START, (_END, "]"), ""
    tags = (_START, _END, "<|object_ref_start|>", "<|object_ref_end|>")
    example = f"{_START}(x1,y1),(x2,y2){_END}"

    @classmethod
    def of(cls, digits: int, family: "Family | None" = None, scene: TileShape | None = None) -> Notation:
        return cls(family.box_grid(scene), scene) if family and scene else cls()

    @property
    def scale(self) -> str:
        return "A box's numbers run from (0,0) at the top left to ({},{}) at the bottom right.".format(*self.grid)

    def _on_grid(self, box: Box) -> list[int]:
        shown = self.tile.to_tile(box) if self.tile else box
        width, height = self.grid
        x1, y1 = min(round(shown[0] * width), width - 1), min(round(shown[1] * height), height - 1)
        return [x1, y1, max(round(shown[2] * width), x1 + 1), max(round(shown[3] * height), y1 + 1)]

    def write(self, box: Box) -> str:
        return _START + "({},{}),({},{})".format(*self._on_grid(box)) + _END

    def _on_picture(self, numbers: Box) -> Box:
        x1, y1, x2, y2 = (value / side for value, side in zip(numbers, self.grid * 2, strict=True))
        return self.tile.to_picture((x1, y1, x2, y2)) if self.tile else (x1, y1, x2, y2)

    def continuations(self, written: str) -> list[str]:
        if not written:
            return ["("]
        *done, current = re.split(r"\D+", written[1:])
        place, axis = len(done), len(done) % 2
        whole = self._on_grid((0.0, 0.0, 1.0, 1.0))  # the padding is out of bounds
        low = whole[axis] if place < 2 else int(done[axis]) + 1
        high = whole[axis + 2] - (place < 2)
        valid = [str(number) for number in range(low, high + 1)]
        longer = {number[len(current)] for number in valid if number.startswith(current) and number != current}
        separator = (",", "),(", ",", ")" + _END)[place]
        return sorted(longer) + [separator] * (current in valid)

    def retag(self, text: str) -> str:
        return re.sub(f"(?:{re.escape(_START)})?({_CORNERS})(?:{re.escape(_END)})?", rf"{_START}\1{_END}", text)


_TOOL_NAME = "image_zoom_in_tool"
ZOOM_TOOL = {
    "type": "function",
    "function": {
        "name": _TOOL_NAME,
        "description": "Shows a region of one of the user's images enlarged. Use it for whatever is too small to see.",
        "parameters": {
            "type": "object",
            "properties": {
                "bbox_2d": {
                    "type": "array",
                    "items": {"type": "number"},
                    "description": "[x1, y1, x2, y2], from 0 at the image's top left to 1000 at its bottom right.",
                },
                "label": {"type": "string", "description": "What is in the region."},
                "img_idx": {"type": "number", "description": "Which of the user's images, from 0."},
            },
            "required": ["bbox_2d", "label", "img_idx"],
        },
    },
}


@dataclass(frozen=True)
class ToolNotation(QwenNotation):
    """A call of Qwen3-VL's zoom tool: as JSON or, for Qwen3.5, as elements. Either is read, and neither is constrained.

    >>> call = ToolNotation().mention("I zoom in.", "sign", (0.1, 0.1, 0.2, 0.25))
    >>> call.splitlines()[2]
    '{"name": "image_zoom_in_tool", "arguments": {"bbox_2d": [100, 100, 200, 250], "label": "sign", "img_idx": 0}}'
    >>> ToolNotation().find(call).corners
    (0.1, 0.1, 0.2, 0.25)
    """

    as_elements: bool = False

    pattern = re.compile(_CALL)
    opener, closers = "<tool_call>", ("</tool_call>",)  # type: ignore[assignment]
    tags = (opener, *closers)  # type: ignore[assignment]
    is_call, response = True, ("<tool_response>\n", "\n</tool_response>")

    @classmethod
    def of(cls, digits: int, family: "Family | None" = None, scene: TileShape | None = None) -> Notation:
        return cls(as_elements=bool(family and family.tool_calls == "elements"))

    @property
    def scale(self) -> str:
        return ""  # the tool's description has it

    @property
    def request(self) -> str:
        return "zooming in on each thing that you need to see"

    def spoken(self, text: str) -> str:
        return re.sub(rf"\s*(?:{_CALL}|<tool_call>.*)\s*", "\n", text).strip()

    def mention(self, text: str, label: str, box: Box) -> str:
        return self.after(text, self.write(box, label))

    def after(self, text: str, call: str) -> str:
        return (text.strip() + "\n" * (1 + self.as_elements) + call).lstrip()

    def write(self, box: Box, label: str = "") -> str:
        named = " ".join(label.replace("<", " ").split())[:200]
        return self.call(_TOOL_NAME, {"bbox_2d": self._on_grid(box), "label": named, "img_idx": 0})

    def call(self, name: object, arguments: Mapping[str, object]) -> str:
        call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
        if self.as_elements:
            parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
            call = f"<function={name}>\n{parameters}</function>"
        return f"<tool_call>\n{call.replace('tool_call>', '')[:1900]}\n</tool_call>"

    def find(self, text: str, start: int = 0) -> WrittenBox | None:
        """A call that cannot be read has corners that are no numbers."""
        if not (call := self.pattern.search(text, start)):
            return None
        box = re.search(rf"bbox_2d\W{{0,9}}?({_BRACKETED})", call[0]) if _TOOL_NAME in call[0] else None
        picture = re.search(r"img_idx\W{0,9}?(-?\d{1,9})", call[0])
        corners = self._on_picture(_numbers(box[1])) if box else (math.nan,) * 4
        return WrittenBox(call.start(), call.end(), corners, int(picture[1]) if picture else None)

    def snap(self, box: Box) -> Box:
        return QwenNotation().snap(box)

    def retag(self, text: str) -> str:
        return text


NOTATIONS: dict[str, type[Notation]] = {"paper": PaperNotation, "qwen": QwenNotation, "tool": ToolNotation}


def find_boxes(text: str) -> Iterator[WrittenBox]:
    """The boxes in a text whose recipe is unknown: bracketed ones as fractions, the others on a grid of 1000."""
    for match in re.finditer(f"{_CALL}|{_ANY_BOX.pattern}", text):
        kind = ToolNotation if match[0].startswith("<tool") else QwenNotation if match[0][0] == "<" else PaperNotation
        if box := kind().find(match[0]):
            yield WrittenBox(match.start(), match.end(), box.corners)


def box_numbers(text: str) -> Iterator[tuple[Box, bool]]:
    """The four numbers of each box in any model's text, as they are written, and whether it has Qwen's tags.

    >>> list(box_numbers("<ref>sign</ref><box>(600,200),(800,467)</box>"))
    [((600.0, 200.0, 800.0, 467.0), False)]
    """
    return ((_numbers(match[0]), match[0].startswith(_START)) for match in _FOREIGN_BOX.finditer(text))


def without_boxes(text: str) -> str:
    return re.sub(
        rf"\n{{0,2}}{_CALL}| ?(?:{_FOREIGN_BOX.pattern})|</?(?:ref|b?box)>",
        lambda box: " " * box[0].endswith("call>"),
        text,
    )
