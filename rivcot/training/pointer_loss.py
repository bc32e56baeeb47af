"""What the pointer is taught about one box in one view."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid, softplus

from modeling_rivcot.boxes import Box
from modeling_rivcot.pointer import View, centres, coverage, more_logit

from .looks import Target

_BOX_WEIGHT = 2.0
_FAMILIAR, _STRANGE = 0.4, -6.0  # the share, and the logit below which a stranger's patches belong
_COMPACT = 3  # a box's length over its thickness, up to which its centre stands for it
_EVENLY = 0.1  # the share of the teaching that is spread along the box that the dataset gives


def _slack(box: Box, grid: Tensor) -> Tensor:
    """By how much a box, such as a line of print, is wider and higher than a compact one."""
    rows, columns, _ = grid.shape
    low, high = torch.tensor(box, device=grid.device).view(2, 2)
    patches = torch.tensor([columns, rows], device=grid.device)
    sides = (high - low) * patches
    return (sides - _COMPACT * sides.min().clamp(min=1)).clamp(min=0) / patches


def _heat(box: Box, grid: Tensor) -> Tensor:
    """A bell over the box's centre, or a ridge along a long one, 1 at the nearest patch. No box is too small for it."""
    rows, columns, _ = grid.shape
    (low, high), slack = torch.tensor(box, device=grid.device).view(2, 2), _slack(box, grid)
    spread = torch.maximum((high - low - slack) / 6, torch.tensor([0.45 / columns, 0.45 / rows], device=grid.device))
    apart = ((centres(rows, columns, grid.device) - (low + high) / 2).abs() - slack / 2).clamp(min=0)
    distance = ((apart / spread) ** 2).sum(-1) / 2
    return (distance.min() - distance).exp()


def _box_error(boxes: Tensor, gold: Tensor) -> Tensor:
    """For each pair: one less the generalised IoU, plus how far the edges are off as a share of the gold's sides."""
    sides = (gold[:, 2:] - gold[:, :2]).clamp(min=1e-3)
    shared = (torch.minimum(boxes[:, 2:], gold[:, 2:]) - torch.maximum(boxes[:, :2], gold[:, :2])).clamp(min=0).prod(-1)
    hull = (torch.maximum(boxes[:, 2:], gold[:, 2:]) - torch.minimum(boxes[:, :2], gold[:, :2])).prod(-1)
    union = (boxes[:, 2:] - boxes[:, :2]).prod(-1) + sides.prod(-1) - shared
    return 2 - shared / union - union / hull + ((boxes - gold).abs() / sides.repeat(1, 2)).log1p().mean(-1)


def _shows(box: Box) -> bool:
    return 0 <= box[0] + box[2] <= 2 and 0 <= box[1] + box[3] <= 2


def pointing_loss(
    pointer: nn.Module, grid: Tensor, state: Tensor, view: View, target: Target, guess: Box | None = None
) -> Tensor:
    """With a `guess` this is a second look. If that misses the thing, it teaches only that nothing is there."""
    maps, box = pointer(grid, state, view, target.seen, guess), view.to_view(target.box)
    places = [own for own in (box, *map(view.to_view, target.elsewhere)) if _shows(own)]
    heats = [_heat(own, grid) for own in (*places, *filter(_shows, map(view.to_view, target.alike)))]
    heat = torch.stack([torch.zeros_like(maps.match), *heats]).amax(0)
    hit = (heat > 0.6).float()
    if places:
        own, nearest = torch.stack(heats[: len(places)]).max(0)
        wanted = heats[0] / heats[0].sum()
        if len(places) > 1 or _slack(box, grid).any():
            # A line is known by a word somewhere along it, and an answer may be printed twice. Any of those patches
            # will do, so the head is taught the ones that it prefers: one fixed patch it could only learn by heart.
            preferred = (maps.choice.detach() + own.log()).softmax(0)
            wanted = torch.lerp(preferred, wanted, _EVENLY)
            hit = torch.where(own > 0.02, preferred, hit)
    # A focal loss, in which the patches near a centre count neither way.
    chance = maps.match.sigmoid().detach()
    found = hit / hit.sum().clamp(min=1) * -logsigmoid(maps.match)
    loss = (found - (heat <= 0.6) * (1 - heat) ** 4 * chance * logsigmoid(-maps.match)).sum()
    if not places:
        return loss
    near = own > 0.02
    error = _box_error(maps.boxes[near], torch.tensor(places, device=grid.device)[nearest[near]])
    loss = loss - (wanted * maps.choice.log_softmax(0)).sum() + _BOX_WEIGHT * (wanted[near] * error).sum()
    if guess:
        return loss
    more = more_logit(maps._replace(match=maps.match.detach()), coverage([box, *places, *target.seen], grid))
    return loss + binary_cross_entropy_with_logits(more, torch.full_like(more, bool(target.alike)))


def stranger_loss(pointer: nn.Module, grid: Tensor, state: Tensor, view: View) -> Tensor:
    """Teaches that nothing matches in a picture of a kind that the dataset lacks.

    The features of a known picture, with their channels shuffled, stand in for one. Up to a share of them is kept.
    """
    kept, order = _FAMILIAR * torch.rand(()).item(), torch.randperm(grid.shape[-1])
    strange = kept * grid.float() + math.sqrt(1 - kept**2) * grid.float()[..., order]
    return softplus(pointer(strange, state, view, ()).match.max() - _STRANGE)
