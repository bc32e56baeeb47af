"""Which of a detector's candidates become entities, and the rules that tidy them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from dataset_scripts.geometry import area, iou, shared_area
from dataset_scripts.interleave import edited, marked, mentions, steps_of
from dataset_scripts.record import Record

if TYPE_CHECKING:
    from .detectors import Detection

MOST_OF_A_PLURAL = 10
SAME_THING = 0.5  # IoU
_OF_THE_BEST = 0.4  # a plural's further boxes need this share of its best score


def choose(
    candidates: Sequence["Detection"], wanted: Mapping[str, int | None], threshold: float, tally: Counter[str]
) -> list["Detection"]:
    """For each label its best boxes: as many as it was named, or with None all that stand out. One box is one thing."""
    chosen: list[Detection] = []
    for candidate in candidates:
        own, count = [other for other in chosen if other.label == candidate.label], wanted[candidate.label]
        least = max(threshold, _OF_THE_BEST * own[0].score if own and count is None else 0)
        repeats = any(iou(candidate.box, other.box) > SAME_THING for other in chosen) or any(
            shared_area(candidate.box, other.box) > 0.8 * min(area(candidate.box), area(other.box)) for other in own
        )
        if candidate.score >= least and len(own) < (count or MOST_OF_A_PLURAL) and not repeats:
            chosen.append(candidate)
    tally["names not found"] += len(set(wanted) - {detection.label for detection in chosen})
    # Reading order, which a model can learn; the order of the scores it cannot.
    return sorted(chosen, key=lambda detection: (list(wanted).index(detection.label), detection.box))


def keeping(record: Record, indices: Sequence[int]) -> Record:
    solution, scores = record.solution, record.details.get("confidences")
    record = replace(record, solution=edited(solution, {index: solution.entities[index] for index in indices}))
    return record.noting(confidences=scores and [scores[index] for index in indices])


def keep_best(record: Record, most: int, tally: Counter[str]) -> Record:
    """Only boxes with a confidence are dropped: the others are the source's, or were refined."""
    scores = record.details.get("confidences", [])
    ranked = sorted((index for index, score in enumerate(scores) if score is not None), key=lambda i: -scores[i])
    if not (dropped := ranked[max(most - scores.count(None), 0) :]):
        return record
    tally[f"boxes beyond the best {most}"] += len(dropped)
    return keeping(record, [index for index in range(len(scores)) if index not in dropped])


def clean(record: Record, tally: Counter[str]) -> Record:
    """Drop detected boxes that a crop adds nothing to, and leave each box in the explanation once."""
    entities, useful = record.solution.entities, list[int]()
    for index, score in enumerate(record.details.get("confidences") or [None] * len(entities)):
        if score is not None and area(entities[index].box) > 0.9:
            tally["boxes of nearly the whole picture"] += 1
        else:
            useful.append(index)
    record = keeping(record, useful) if len(useful) < len(entities) else record

    text, marks = marked(record.solution)
    once = {}
    for index, entity in enumerate(record.solution.entities):
        places, named = [at for at, own in marks if own == index], {m.end() for m in mentions(entity.label, text)}
        if places:
            once[index] = next((at for at in places if at in named), places[0])
    if len(once) == len(marks):
        return record
    tally["repeated mentions of a box"] += len(marks) - len(once)
    steps = steps_of(text, [mark for mark in dict.fromkeys(marks) if once[mark[1]] == mark[0]])
    return replace(record, solution=replace(record.solution, steps=steps))
