"""The locator `pointer`: a small head that turns the language model's state and a grid of patches into a box.

The patches come from part of the way up the vision tower. Its middle layers still know where a thing's edges are, and
stopping there saves work. A first look is at the whole picture, and a second at what the first has found.
"""

import hashlib
import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu, layer_norm
from transformers import PreTrainedModel

from .boxes import WHOLE, Box, Size, at_least, on_picture
from .families import Family
from .limits import InputError
from .locator import Locator, Region
from .pictures import crop_size, cut
from .tiles import TileShape, input_device, tower_of

_AROUND = 3.0  # a second look spans this many times the first guess
_LEAST_PATCHES = 5  # and at least this many patches of the first look, by which the guess may be off
_WIDTH = 64
_QUERY = 256
_DROPOUT = 0.2
_SIDE_GAIN = 4.0  # a side has to outweigh a clear match, within a few hundred steps
_RARE = -4.0  # the logit of a match at the start: nearly every patch is background
_KEPT_GRIDS = 32  # for a question's later boxes, and for the next questions about the same picture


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
        return on_picture(box, self.window)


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
    with last.register_forward_hook(stop), backbone.tower_kernels(tower_of(backbone)), suppress(_DeepEnoughError):
        family.encode_image(backbone, tiles)
    grid = family.as_grid(backbone, found[0], (pixels.shape[2], pixels.shape[1])).float()
    return nn.functional.layer_norm(grid, grid.shape[-1:]).half()


class Maps(NamedTuple):
    """What the head says about each patch of a view, in reading order."""

    match: Tensor  # the logit that a thing of the kind named, and not yet looked at, has its centre here
    choice: Tensor  # logits over the patches: which of those things is meant
    boxes: Tensor  # [patches, 4]: the box of the thing here, in the view's coordinates
    expects_more: Tensor  # one logit: whether such a question goes on to another thing of the same name


def centres(rows: int, columns: int, device: torch.device) -> Tensor:
    """The x and y of each patch, from 0 to 1: [patches, 2]."""
    y, x = ((torch.arange(count, device=device) + 0.5) / count for count in (rows, columns))
    return torch.cartesian_prod(y, x).flip(1)


def coverage(boxes: Sequence[Box], grid: Tensor) -> Tensor:
    """How much of each patch lies in one of the boxes, or how much of that box in the patch if that is more."""
    rows, columns, _ = grid.shape
    middle, cell = centres(rows, columns, grid.device), torch.tensor([1 / columns, 1 / rows], device=grid.device)
    covered = torch.zeros(rows * columns, device=grid.device)
    for low, high in torch.tensor(boxes, device=grid.device).view(-1, 2, 2):
        shared = (torch.minimum(middle + cell / 2, high) - torch.maximum(middle - cell / 2, low)).clamp(min=0)
        covered = torch.maximum(covered, (shared / torch.minimum(cell, high - low).clamp(min=1e-6)).prod(-1))
    return covered


class Pointer(nn.Module):
    """It has no say in the language model's pass, so the stock layers and their speed stay as they are."""

    def __init__(self, patch_features: int, state_features: int) -> None:
        super().__init__()
        self.patches = nn.Linear(patch_features, _WIDTH)
        self.query = nn.Linear(state_features, _QUERY)
        self.steering = nn.Linear(_QUERY, 2 * _WIDTH + 3)
        self.marks = nn.Linear(4, _WIDTH)
        self.before = nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1)
        self.after = nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1)
        self.outputs = nn.Linear(_WIDTH, 6)

    def forward(self, grid: Tensor, state: Tensor, view: View, seen: Sequence[Box], guess: Box | None = None) -> Maps:
        """`seen` are the boxes that came earlier in the reasoning, and `guess` is the first look's, in a second."""
        rows, columns, _ = grid.shape
        dtype, device = self.patches.weight.dtype, self.patches.weight.device
        grid, state = grid.to(device), state.to(device)

        def mixed(layer: nn.Module, values: Tensor) -> Tensor:
            around = layer(gelu(values).view(1, rows, columns, -1).permute(0, 3, 1, 2))
            return values + around.permute(0, 2, 3, 1).flatten(0, 2)

        query = gelu(self.query(dropout(layer_norm(state.to(dtype), state.shape), _DROPOUT, self.training)))
        scale, shift, sides, expects_more = self.steering(query).split([_WIDTH, _WIDTH, 2, 1])
        places, window = centres(rows, columns, device), torch.tensor(view.window, device=device)
        earlier = [coverage([view.to_view(box) for box in boxes], grid) for boxes in (seen, [guess] if guess else [])]
        in_picture = window[:2] + places * (window[2:] - window[:2])
        marks = torch.cat([4 * torch.stack(earlier, dim=-1), 2 * in_picture - 1], dim=-1).to(dtype)

        kept = dropout(torch.ones(grid.shape[-1], device=device, dtype=dtype), _DROPOUT, self.training)
        values = mixed(self.before, self.patches(grid.flatten(0, 1).to(dtype) * kept))
        values = mixed(self.after, values * (1 + scale) + shift + self.marks(marks))
        match, preference, offset, size = self.outputs(gelu(values)).float().split([1, 1, 2, 2], dim=-1)

        cell = torch.tensor([1 / columns, 1 / rows], device=device)
        size = 2 * cell * size.clamp(-5, 5).exp()
        middle = places + offset * torch.maximum(size.detach(), 2 * cell) / 2
        match = match[:, 0] + _RARE
        choice = match + preference[:, 0] + _SIDE_GAIN * _among_matches(places, match.detach(), cell) @ sides.float()
        return Maps(match, choice, torch.cat([middle - size / 2, middle + size / 2], dim=-1), expects_more[0].float())


def _among_matches(places: Tensor, match: Tensor, cell: Tensor) -> Tensor:
    """Where each patch lies among the things that match, from -1 to 1: "left" means left of the other one."""
    weights = match.sigmoid()[:, None] ** 2 + 1e-12
    weights = weights / weights.sum()
    apart = places - (weights * places).sum(0)
    return torch.tanh(apart / ((weights * apart**2).sum(0) + cell**2).sqrt())


def more_logit(maps: Maps, taken: Tensor) -> Tensor:
    """Whether another thing of the same name is still to be looked at, outside the patches that are `taken`."""
    return 2 * maps.match.masked_fill(taken > 0.1, 2 * _RARE).max() + _SIDE_GAIN * maps.expects_more


def best_box(maps: Maps, patch: int) -> Tensor:
    """The mean of the boxes that agree with this patch's, each by how likely its own patch is."""
    boxes, own = maps.boxes, maps.boxes[patch]
    shared = (torch.minimum(boxes[:, 2:], own[2:]) - torch.maximum(boxes[:, :2], own[:2])).clamp(min=0).prod(-1)
    union = (boxes[:, 2:] - boxes[:, :2]).prod(-1) + (own[2:] - own[:2]).prod() - shared
    return maps.choice.masked_fill(shared < 0.4 * union, -torch.inf).softmax(0) @ boxes


class Look(NamedTuple):
    """All that the pointer reads, apart from the language model's state."""

    grid: Tensor
    view: View
    seen: Sequence[Box]
    guess: Box | None = None

    def maps(self, pointer: nn.Module, state: Tensor) -> Maps:
        return pointer(self.grid, state, self.view, self.seen, self.guess)


def box_of(maps: Maps, patch: int, view: View) -> Box:
    """The box of the thing at a patch, on the picture."""
    box = best_box(maps, patch)
    if not box.isfinite().all():
        raise InputError("the pointer's box is not finite: its weights are broken, or its dtype is too narrow")
    x1, y1, x2, y2 = (min(max(value, 0.0), 1.0) for value in view.to_picture(tuple(box.tolist())))
    return x1, y1, x2, y2


class PointerLocator(Locator):
    """Each box is found by itself, so its place in a batch does not matter."""

    places_boxes, head = True, Pointer

    def __init__(self, model: PreTrainedModel) -> None:
        self.model, self.family, self.recipe = model, model.renderer.family, model.recipe
        self._grids: OrderedDict[tuple[bytes, View], Tensor] = OrderedDict()

    def at_box(
        self, picture: Image.Image, state: Tensor, seen: Sequence[Box], pick: Callable[[Look, Maps], int]
    ) -> Region:
        def point(look: Look) -> tuple[Maps, Box, float]:
            maps, recipe = look.maps(self.model.pointer, state), self.recipe
            logit = recipe.confidence_scale * maps.match[patch := pick(look, maps)] + recipe.confidence_shift
            return maps, box_of(maps, patch, look.view), float(logit.sigmoid())

        view = whole_view(self.family, picture.size, self.recipe.pointer_size)
        grid = self._whole_grid(picture, view)
        maps, box, confidence = point(Look(grid, view, seen))
        if self.recipe.second_look:
            closer = closer_view(self.family, picture.size, view, box, self.recipe.second_look)
            patches = patch_grid(self.model.model, view_pixels(self.family, picture, closer))
            _, box, _ = point(Look(patches, closer, seen, box))  # it only tightens the box
        return Region(box, "pointer", confidence, more=bool(more_logit(maps, coverage([box, *seen], grid)) > 0))

    def _whole_grid(self, picture: Image.Image, view: View) -> Tensor:
        pixels = view_pixels(self.family, picture, view)
        key = hashlib.sha256(pixels.numpy().data).digest(), view
        if key not in self._grids:
            self._grids[key] = patch_grid(self.model.model, pixels)
            if len(self._grids) > _KEPT_GRIDS:
                self._grids.popitem(last=False)
        self._grids.move_to_end(key)
        return self._grids[key]
