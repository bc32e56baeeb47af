"""What the pointer is taught about one box in one view."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from modeling_rivcot.boxes import Box
from modeling_rivcot.pointer import centres, coverage, more_logit
from modeling_rivcot.views import View

from .looks import Target

_BOX_WEIGHT = 2.0


def _heat(box: Box, grid: Tensor) -> Tensor:
    """A bell over the box's centre, 1 at the nearest patch. No box is too small to have one."""
    rows, columns, _ = grid.shape
    low, high = torch.tensor(box, device=grid.device).view(2, 2)
    spread = torch.maximum((high - low) / 6, torch.tensor([0.45 / columns, 0.45 / rows], device=grid.device))
    distance = (((centres(rows, columns, grid.device) - (low + high) / 2) / spread) ** 2).sum(-1) / 2
    return (distance.min() - distance).exp()


def _box_error(boxes: Tensor, gold: Tensor) -> Tensor:
    """One less the generalised IoU, plus how far the edges are off as a share of the gold box's sides."""
    sides = (gold[2:] - gold[:2]).clamp(min=1e-3)
    shared = (torch.minimum(boxes[:, 2:], gold[2:]) - torch.maximum(boxes[:, :2], gold[:2])).clamp(min=0).prod(-1)
    hull = (torch.maximum(boxes[:, 2:], gold[2:]) - torch.minimum(boxes[:, :2], gold[:2])).prod(-1)
    union = (boxes[:, 2:] - boxes[:, :2]).prod(-1) + sides.prod() - shared
    return 2 - shared / union - union / hull + ((boxes - gold).abs() / sides.repeat(2)).log1p().mean(-1)


def _shows(box: Box) -> bool:
    return 0 <= box[0] + box[2] <= 2 and 0 <= box[1] + box[3] <= 2


def pointing_loss(
    pointer: nn.Module, grid: Tensor, state: Tensor, view: View, target: Target, guess: Box | None = None
) -> Tensor:
    """With a `guess` this is a second look. If that misses the thing, it teaches only that nothing is there."""
    maps, box = pointer(grid, state, view, target.seen, guess), view.to_view(target.box)
    heats = [_heat(own, grid) for own in (box, *map(view.to_view, target.alike)) if _shows(own)]
    heat = torch.stack([torch.zeros_like(maps.match), *heats]).amax(0)
    # A focal loss, in which the patches near a centre count neither way.
    hit, chance = (heat > 0.6).float(), maps.match.sigmoid().detach()
    weights = hit / hit.sum().clamp(min=1) + (1 - hit) * (1 - heat) ** 4 * chance
    loss = (weights * binary_cross_entropy_with_logits(maps.match, hit, reduction="none")).sum()
    if not _shows(box):
        return loss
    wanted, near = heats[0] / heats[0].sum(), heats[0] > 0.02
    error = _box_error(maps.boxes[near], torch.tensor(box, device=grid.device))
    loss = loss - (wanted * maps.choice.log_softmax(0)).sum() + _BOX_WEIGHT * (wanted[near] * error).sum()
    if guess:
        return loss
    more = more_logit(maps._replace(match=maps.match.detach()), coverage([box, *target.seen], grid))
    return loss + binary_cross_entropy_with_logits(more, torch.full_like(more, bool(target.alike)))
