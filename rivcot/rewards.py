"""The rewards of GRPO: plain functions in TRL's convention, which give one number or None for each rollout.

Each keyword is a list with one entry for each rollout. Beside TRL's own and the dataset's columns there are `trace`,
`correct` (as `rivcot score` grades the answer) and `solved` (whether any rollout of its group is correct).
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from modeling_rivcot.trace import Trace

from .scoring import metric_modules

__all__ = ["DEFAULT_REWARDS", "box_iou", "crop_cost", "look_bonus", "right_answer"]


def right_answer(correct: Sequence[bool], **_: object) -> list[float]:
    """1 for a right answer."""
    return [float(right) for right in correct]


def look_bonus(trace: Sequence[Trace], correct: Sequence[bool], **_: object) -> list[float]:
    """0.2 for a right answer that came after a crop of the picture. The blank crop of an invalid box earns nothing."""
    looked = [any(step.region for step in own.steps) for own in trace]
    return [0.2 * (right and has_looked) for right, has_looked in zip(correct, looked, strict=True)]


def crop_cost(trace: Sequence[Trace], solved: Sequence[bool], **_: object) -> list[float]:
    """-0.05 for each crop. In a group that is all wrong crops are free, or it would teach giving up unseen."""
    return [-0.05 * crops_taken(own) if charged else 0.0 for own, charged in zip(trace, solved, strict=True)]


def box_iou(
    trace: Sequence[Trace], entities: Sequence[Sequence[Mapping[str, Any]]], details: Sequence[str] = (), **_: object
) -> list[float | None]:
    """The mean IoU with the dataset's boxes, in which a box too many or too few counts 0.

    It is None for a row that has no box, or only the rough window of `label --from-answers`.
    """
    rewards: list[float | None] = []
    for own, gold, noted in zip(trace, entities, details or [""] * len(trace), strict=True):
        makers = json.loads(noted or "{}").get("made_by", {})
        rough = "search" in makers and makers.get("locate") == makers["search"] and "refine" not in makers
        total, _count = metric_modules.box_matching.box_counts(own.boxes, [e["box"] for e in gold])["mean_iou"]
        written = sum(bool(step.box or step.fault) for step in own.steps)
        rewards.append(total / max(written, len(gold)) if gold and not rough else None)
    return rewards


def crops_taken(trace: Trace) -> int:
    """Those that the model asked for, and not the tiles that came with the scene."""
    return sum(crop.at > 0 for crop in trace.crops)


DEFAULT_REWARDS = (right_answer, look_bonus, crop_cost, box_iou)
