"""Label-blind matching of boxes, free of `evaluate` so that `rivcot score` starts quickly."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

Boxes = Sequence[Sequence[float]]  # of one picture


def box_lists(name: str, rows: Iterable[Boxes]) -> list[list[list[float]]]:
    """Check every row, since `evaluate` checks only the first, and order each box's corners."""
    checked = []
    for index, row in enumerate(rows):
        try:
            boxes = np.asarray(row if len(row) else np.empty((0, 4)))
            valid = boxes.ndim == 2 and boxes.shape[1] == 4 and boxes.dtype.kind in "iuf" and np.isfinite(boxes).all()
        except (TypeError, ValueError):
            valid = False
        if not valid:
            raise ValueError(f"{name}[{index}] must be a list of [x1, y1, x2, y2] boxes, not {row!r:.80}")
        checked.append(np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4).astype(float).tolist())
    return checked


def _matched_ious(predicted: Boxes, gold: Boxes) -> list[float]:
    a, b = np.reshape(predicted, (-1, 1, 4)), np.reshape(gold, (1, -1, 4))
    overlap = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    union = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - overlap
    iou = np.divide(overlap, union, out=np.zeros_like(overlap), where=union > 0)
    return list(iou[linear_sum_assignment(iou, maximize=True)].tolist())


def box_counts(predicted: Boxes, gold: Boxes, threshold: float = 0.5) -> dict[str, tuple[float, int]]:
    """What one picture adds to each score's numerator and denominator."""
    ious = _matched_ious(predicted, gold)
    hits = sum(iou >= threshold - 1e-9 for iou in ious)  # an IoU of exactly one half can round to just below it
    return {"accuracy": (hits, len(gold)), "precision": (hits, len(predicted)), "mean_iou": (sum(ious), len(gold))}


def hungarian_iou(
    predictions: Iterable[Boxes], references: Iterable[Boxes], threshold: float = 0.5
) -> dict[str, float]:
    predicted, gold = box_lists("predictions", predictions), box_lists("references", references)
    if len(predicted) != len(gold):
        raise ValueError(f"there are {len(predicted)} predictions for {len(gold)} references")
    if not 0 < threshold <= 1:
        raise ValueError(f"threshold must be above 0 and at most 1, not {threshold}")
    rows = [box_counts(*pair, threshold) for pair in zip(predicted, gold, strict=True)]
    scores = {}
    for name in ("accuracy", "precision", "mean_iou"):
        hits = sum(row[name][0] for row in rows)
        scores[name] = hits / max(sum(row[name][1] for row in rows), 1)
    return scores
