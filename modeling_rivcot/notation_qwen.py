"""The notation `qwen`: whole numbers between Qwen's tags."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .boxes import Box, Size
from .notation import ANY_BOX, BOX_END, BOX_START, CORNERS, Notation

if TYPE_CHECKING:
    from .families import Family
    from .tiles import TileShape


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
    tile: "TileShape | None" = None  # None: the model is sent the picture as it is

    pattern = ANY_BOX
    opener, closers, gap = BOX_START, (BOX_END, "]"), ""
    tags = (BOX_START, BOX_END, "<|object_ref_start|>", "<|object_ref_end|>")
    example = f"{BOX_START}(x1,y1),(x2,y2){BOX_END}"

    @classmethod
    def of(cls, digits: int, family: "Family | None" = None, scene: "TileShape | None" = None) -> Notation:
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
        return BOX_START + "({},{}),({},{})".format(*self._on_grid(box)) + BOX_END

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
        separator = (",", "),(", ",", ")" + BOX_END)[place]
        return sorted(longer) + [separator] * (current in valid)

    def retag(self, text: str) -> str:
        return re.sub(
            f"(?:{re.escape(BOX_START)})?({CORNERS})(?:{re.escape(BOX_END)})?", rf"{BOX_START}\1{BOX_END}", text
        )
