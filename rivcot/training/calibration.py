"""The pointer's confidence as a probability, fitted on looks that it has not practised."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from dataset_scripts.geometry import holds_centre
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.pointer import Maps, View, box_of, coverage

from .looks import Target

UNCALIBRATED = {name: getattr(Recipe, name) for name in ("confidence_scale", "confidence_shift", "least_confidence")}
_LEAST_CONFIDENCE = 0.05


def outcomes(maps: Maps, grid: Tensor, view: View, target: Target, recipe: Recipe) -> list[tuple[float, bool]]:
    """The logit of the pointer's choice, and whether its crop shows the thing; and the same if the thing were gone."""
    things, best = [target.box, *target.elsewhere, *target.alike], int(maps.choice.argmax())
    crop = recipe.region(box_of(maps, best, view))
    instead = int(maps.choice.masked_fill(coverage([recipe.region(own) for own in things], grid) > 0, -1e4).argmax())
    is_shown = any(holds_centre(crop, own) for own in things)
    return [(float(maps.match[best]), is_shown), (float(maps.match[instead]), False)]


def calibration(found: Iterable[tuple[float, bool]]) -> dict[str, float]:
    """Platt scaling, as keys of the recipe. A pointer whose logit tells nothing is left as it is."""
    logits, right = (torch.tensor(column, dtype=torch.float64) for column in zip(*found, strict=True))
    hits, misses = right.sum(), (1 - right).sum()
    wanted = torch.where(right > 0, (hits + 1) / (hits + 2), 1 / (misses + 2))  # a few rows cannot make it certain
    line = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([line], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        (value := binary_cross_entropy_with_logits(line[0] * logits + line[1], wanted)).backward()
        return value

    optimizer.step(loss)
    scale, shift = (round(value, 3) for value in line.tolist())
    if not (0 < scale < 100 and abs(shift) < 100 and hits > misses / 4):
        return UNCALIBRATED
    return {"confidence_scale": scale, "confidence_shift": shift, "least_confidence": _LEAST_CONFIDENCE}
