"""The pointer: a small head that turns the language model's state and a grid of patches into a box."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu, layer_norm

from .boxes import Box
from .views import View

_WIDTH = 64
_QUERY = 256
_DROPOUT = 0.2
_SIDE_GAIN = 4.0  # a side has to outweigh a clear match, within a few hundred steps
_RARE = -4.0  # the logit of a match at the start: nearly every patch is background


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
        on_picture = window[:2] + places * (window[2:] - window[:2])
        marks = torch.cat([4 * torch.stack(earlier, dim=-1), 2 * on_picture - 1], dim=-1).to(dtype)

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
