"""The locator `detector`: an open-vocabulary detector finds what the question names."""

from collections import Counter
from collections.abc import Sequence

from dataset_scripts.geometry import area, iou
from dataset_scripts.word_forms import singular
from modeling_rivcot.locator import Asked, Attempt, Region, Search

from .box_selection import SAME_THING, choose
from .detectors import THRESHOLDS, Detection, Detector
from .supply import Supply
from .targets import Target, targets_of
from .untrained import Means, Untrained

# A doubtful box does less harm as a crop than as a label. OWL-ViT's is chosen on validation questions.
_THRESHOLDS = {**THRESHOLDS, "owlvit": 0.01}
NO_CLOSER = 0.9  # a crop of this share of the picture shows no more than the scene


def finds_for(targets: Sequence[Target], candidates: Sequence[Detection], threshold: float) -> list[Detection]:
    """Of the candidates that stand out: the farthest in a target's direction, all for a plural, or else the best."""
    chosen: list[Detection] = []
    for target in targets:
        own = [candidate for candidate in candidates if candidate.label == target.name]
        finds = choose(own, {target.name: None}, threshold, Counter())
        finds.sort(key=lambda find: (-target.reach(find.box), -find.score))
        head = target.name.partition(" with ")[0]
        if singular(head) == head:
            finds = finds[:1]
        elif any(target.direction):
            finds = finds[: (len(finds) + 1) // 2]
        chosen += [find for find in finds if all(iou(find.box, other.box) <= SAME_THING for other in chosen)]
    return chosen


def threshold_of(detector: Detector, given: float | None) -> float:
    return _THRESHOLDS[detector.kind] if given is None else given


class DetectorLocator(Untrained):
    def __init__(self, means: Means) -> None:
        super().__init__(means)
        self._recipe, self._detector = means.recipe, means.supply.loaded_detector
        self._threshold = threshold_of(self._detector, means.supply.threshold)

    @classmethod
    def identity(cls, supply: Supply) -> dict[str, object]:
        detector = supply.loaded_detector
        return {"detector": detector.identity, "threshold": threshold_of(detector, supply.threshold)}

    def search(self, asked: Asked) -> Search:
        targets = targets_of(asked.question)
        (candidates,) = self._detector.detect([asked.picture], [[target.name for target in targets]])
        finds = finds_for(targets, candidates, self._threshold)
        closer = [find for find in finds if area(self._recipe.region(find.box)) < NO_CLOSER]
        return (yield Attempt(tuple(Region(find.box, "detector", find.score) for find in closer)))
