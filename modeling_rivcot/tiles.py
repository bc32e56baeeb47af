"""A tile is a picture as the vision tower reads it. Its shape knows its size, its tokens and its padding."""

from dataclasses import dataclass

from PIL import Image

from .boxes import Box, Size
from .pictures import GREY


@dataclass(frozen=True)
class TileShape:
    width: int
    height: int
    rows: int  # of tokens
    columns: int
    tokens: int  # the grid's, and any that the family adds
    content: tuple[int, int, int, int]  # the pixels that the picture covers, as xyxy; the rest is padding
    ids: tuple[int, ...] = ()  # its tokens among their markup, if the stock processor has cut the picture

    @property
    def size(self) -> Size:
        return self.width, self.height

    def to_tile(self, box: Box) -> Box:
        """From coordinates of the picture to coordinates of the tile, both from 0 to 1."""
        left, top, right, bottom = self.content
        x1, x2 = ((left + x * (right - left)) / self.width for x in box[0::2])
        y1, y2 = ((top + y * (bottom - top)) / self.height for y in box[1::2])
        return x1, y1, x2, y2

    def to_picture(self, box: Box) -> Box:
        """The way back. What lies in the padding comes out below 0 or above 1.

        >>> TileShape(100, 100, 2, 2, 4, (0, 25, 100, 75)).to_picture((0.0, 0.25, 0.5, 1.0))
        (0.0, 0.0, 0.5, 1.5)
        """
        left, top, right, bottom = self.content
        x1, x2 = ((x * self.width - left) / (right - left) for x in box[0::2])
        y1, y2 = ((y * self.height - top) / (bottom - top) for y in box[1::2])
        return x1, y1, x2, y2

    def draw(self, picture: Image.Image, resampling: Image.Resampling) -> Image.Image:
        left, top, right, bottom = self.content
        tile = Image.new("RGB", self.size, GREY)
        tile.paste(picture.resize((right - left, bottom - top), resampling), (left, top))
        return tile


def centred(picture: Size, side: int) -> tuple[int, int, int, int]:
    """Where a picture lies on a square of `side` pixels, at its own aspect ratio.

    >>> centred((200, 100), 32)
    (0, 8, 32, 24)
    """
    scale = side / max(picture)
    width, height = (max(round(length * scale), 1) for length in picture)
    left, top = (side - width) // 2, (side - height) // 2
    return left, top, left + width, top + height


def fitted_grid(picture: Size, budget: int) -> tuple[int, int]:
    """The rows and columns of at most `budget` tokens that show a picture largest, at about its aspect ratio.

    >>> fitted_grid((500, 500), 16), fitted_grid((1360, 800), 16), fitted_grid((800, 100), 16)
    ((4, 4), (3, 5), (1, 8))
    """
    width, height = picture
    scale = max(min(rows / height, (budget // rows) / width) for rows in range(1, budget + 1))
    return max(round(height * scale), 1), max(round(width * scale), 1)
