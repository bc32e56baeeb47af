"""The locator that needs no training: a detector finds what the question names, before the model is asked."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice

from PIL import Image

from dataset_scripts.word_forms import singular
from modeling_rivcot.boxes import Box, area, iou
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.retrieval import Job

from .box_selection import SAME_THING, choose
from .detectors import THRESHOLDS, Detection, Detector
from .targets import Target, targets_of

logger = logging.getLogger(__name__)
# A doubtful box does less harm as a crop than as a label. OWL-ViT's is chosen on validation questions.
_THRESHOLDS = {**THRESHOLDS, "owlvit": 0.01}
_BATCH = 8
_NO_CLOSER = 0.9  # a crop of this share of the picture shows no more than the scene


def boxes_for(targets: Sequence[Target], candidates: Sequence[Detection], threshold: float) -> list[Box]:
    """Of the candidates that stand out: the farthest in a target's direction, all for a plural, or else the best."""
    boxes: list[Box] = []
    for target in targets:
        own = [candidate for candidate in candidates if candidate.label == target.name]
        finds = choose(own, {target.name: None}, threshold, Counter())
        finds.sort(key=lambda find: (-target.reach(find.box), -find.score))
        head = target.name.partition(" with ")[0]
        if singular(head) == head:
            finds = finds[:1]
        elif any(target.direction):
            finds = finds[: (len(finds) + 1) // 2]
        boxes += [find.box for find in finds if all(iou(find.box, box) <= SAME_THING for box in boxes)]
    return boxes


class DetectorLocator:
    """Reads a job's picture and question, and nothing else of it."""

    def __init__(self, recipe: Recipe, detector: str, threshold: float | None, device: str | None) -> None:
        if recipe.layout.writes_boxes or recipe.layout.given:
            how = "is given the gold entities" if recipe.layout.given else "places its own boxes"
            raise InputError(
                f"in the format {recipe.format} the model {how}, so it takes no --locator detector; "
                "name a stock model with --model, and ask it in a format such as direct or cot"
            )
        self.recipe, self.detector = recipe, Detector(detector, device)
        self.threshold = _THRESHOLDS[self.detector.kind] if threshold is None else threshold

    @property
    def identity(self) -> dict[str, object]:
        return {"locator": "detector", "detector": self.detector.identity, "threshold": self.threshold}

    def locate(self, jobs: Iterable[Job]) -> Iterator[Job]:
        """The jobs with their boxes, a few at a time."""
        remaining, asked, empty = iter(jobs), 0, 0
        while batch := list(islice(remaining, _BATCH)):
            for job, boxes in zip(batch, self._boxes(batch), strict=True):
                asked, empty = asked + 1, empty + (not boxes)
                yield replace(job, located=boxes)
        if empty:
            which = "the question, which gets" if asked == 1 else f"{empty} of {asked} questions, which get"
            logger.info("The detector found nothing for %s no crop.", which)

    def _boxes(self, jobs: Sequence[Job]) -> Iterator[tuple[Box, ...]]:
        pictures = _pictures(jobs)
        targets = {place: targets_of(jobs[place].question) for place in pictures}
        names = [[target.name for target in own] for own in targets.values()]
        candidates = dict(zip(pictures, self.detector.detect(list(pictures.values()), names), strict=True))
        for place in range(len(jobs)):
            boxes = boxes_for(targets[place], candidates[place], self.threshold) if place in pictures else []
            yield tuple(box for box in boxes if area(self.recipe.region(box)) < _NO_CLOSER)


def _pictures(jobs: Sequence[Job]) -> dict[int, Image.Image]:
    """By the job's place. Neighbours with one picture share an object, which the detector then encodes once."""
    pictures: dict[int, Image.Image] = {}
    for source, places in groupby(range(len(jobs)), lambda place: jobs[place].picture):
        try:
            pictures.update(dict.fromkeys(places, load_picture(source)))
        except InputError:  # an unreadable picture is reported when its question is answered
            continue
    return pictures
