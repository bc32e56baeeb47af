"""The regions that a detector proposes for a question. The answer's likelihood then chooses among them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dataset_scripts.geometry import area, iou
from modeling_rivcot.boxes import Box, crop_region

from ...locators.detector import NO_CLOSER, finds_for
from ...locators.detectors import Detection
from ...locators.targets import Target

MOST = 4
GROWTH = 0.5  # of a proposal's crop
# These are chosen on the validation questions of `sign_exam`.
_APART = 0.3  # IoU
_OF_THE_BEST = 0.2  # the least share of the best score
_TRUST = 2.0  # the weight of the detector's log-score, beside the answer's log-probability
_ON_ITS_SIDE = 2.0  # nats, for the box that lies where the question says


class Proposal(NamedTuple):
    box: Box
    score: float  # the detector's
    prior: float  # in nats


def proposals_of(targets: Sequence[Target], candidates: Sequence[Detection], threshold: float) -> list[Proposal]:
    """`candidates` have the best first."""
    small = [own for own in candidates if area(crop_region(own.box, GROWTH, 0)) < NO_CLOSER]
    least = max(threshold, _OF_THE_BEST * small[0].score) if small else threshold
    placed = finds_for([target for target in targets if any(target.direction)], small, least)
    found: list[Proposal] = []
    for own in [*placed, *small]:
        if own.score >= least and all(iou(own.box, other.box) < _APART for other in found):
            found.append(Proposal(own.box, own.score, _TRUST * math.log(own.score) + _ON_ITS_SIDE * (own in placed)))
    return found[:MOST]
