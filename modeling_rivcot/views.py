"""What the pointer sees: a part of the picture, as the grid of patches part of the way up the vision tower.

The middle layers still know where a thing's edges are, and stopping there saves work. Printed words need later ones.
"""

import math
import threading
from contextlib import suppress
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor, nn
from transformers import PreTrainedModel

from .boxes import WHOLE, Box, Size, at_least
from .embedding import input_device, tower_of
from .families import Family
from .kernels import fast_tower
from .pictures import crop_size, cut
from .tiles import TileShape

_AROUND = 3.0  # a second look spans this many times the first guess
_LEAST_PATCHES = 5  # and at least this many patches of the first look, by which the guess may be off


@dataclass(frozen=True)
class View:
    window: Box  # on the picture
    shape: TileShape

    def to_view(self, box: Box) -> Box:
        """From coordinates of the picture to coordinates of the view, both from 0 to 1."""
        left, top, right, bottom = self.window
        x1, x2 = ((x - left) / (right - left) for x in box[0::2])
        y1, y2 = ((y - top) / (bottom - top) for y in box[1::2])
        return x1, y1, x2, y2

    def to_picture(self, box: Box) -> Box:
        left, top, right, bottom = self.window
        x1, x2 = (left + x * (right - left) for x in box[0::2])
        y1, y2 = (top + y * (bottom - top) for y in box[1::2])
        return x1, y1, x2, y2


def _shape(family: Family, part: Size, side: float) -> TileShape:
    """The part's own shape, with about the area of a square of `side` pixels."""
    scale, step = side / math.sqrt(part[0] * part[1]), family.view_step
    most = math.ceil(side / step) ** 2  # a sliver is one step thick, and would otherwise grow without bound
    width, height = (step * min(max(round(length * scale / step), 1), most) for length in part)
    return TileShape(width, height, 0, 0, 0, (0, 0, width, height))  # the language model reads none of it


def whole_view(family: Family, picture: Size, size: int) -> View:
    """The first look. A small picture is not enlarged, which would cost time and show nothing more."""
    return View(WHOLE, _shape(family, picture, min(size, math.sqrt(picture[0] * picture[1]))))


def closer_view(family: Family, picture: Size, first: View, guess: Box, size: int) -> View:
    """The second look, around the box that the `first` gave."""

    def span(low: float, high: float, pixels: int) -> tuple[float, float]:
        return at_least(low, high, max(_AROUND * (high - low), _LEAST_PATCHES * family.vision.patch_size / pixels))

    (x1, x2), (y1, y2) = span(*guess[0::2], first.shape.width), span(*guess[1::2], first.shape.height)
    return View((x1, y1, x2, y2), _shape(family, crop_size(picture, (x1, y1, x2, y2)), size))


def view_pixels(family: Family, picture: Image.Image, view: View) -> Tensor:
    return family.pixels(picture if view.window == WHOLE else cut(picture, view.window), view.shape)


class _DeepEnoughError(Exception):
    """Ends the tower's pass early."""


def tower_layers(backbone: PreTrainedModel) -> nn.ModuleList:
    return max((module for module in tower_of(backbone).modules() if isinstance(module, nn.ModuleList)), key=len)


def pointer_layer(backbone: PreTrainedModel) -> int:
    """The layer of the tower whose output the pointer reads."""
    return max(math.ceil(len(tower_layers(backbone)) * backbone.renderer.recipe.pointer_depth) - 1, 0)


@torch.no_grad()
def patch_grid(backbone: PreTrainedModel, pixels: Tensor) -> Tensor:
    """[3, height, width] to [rows, columns, features], normalised, and in 16 bits so that many can be kept."""
    family: Family = backbone.renderer.family
    last = tower_layers(backbone)[pointer_layer(backbone)]
    found, thread = list[Tensor](), threading.get_ident()

    def stop(layer: nn.Module, arguments: object, output: Tensor) -> None:
        if threading.get_ident() == thread:  # the hook is on the layer, which other threads run too
            found.append(output)
            raise _DeepEnoughError

    tiles = family.view_tiles(pixels.to(input_device(backbone), backbone.dtype))
    with last.register_forward_hook(stop), fast_tower(tower_of(backbone)), suppress(_DeepEnoughError):
        family.encode_image(backbone, tiles)
    grid = family.as_grid(backbone, found[0], (pixels.shape[2], pixels.shape[1])).float()
    return nn.functional.layer_norm(grid, grid.shape[-1:]).half()
