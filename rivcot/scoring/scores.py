"""The scores of one prediction file, with their intervals and breakdowns."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from dataset_scripts.geometry import area
from dataset_scripts.record import Record

from . import metric_modules
from .baselines import chance
from .grades import Grade, Graded, counts_of
from .metrics import FREE_TEXT
from .results import BoxScores, GroupReasoning, GroupScore, Scores
from .stages import stage_counts
from .statistics import interval, pass_chance

if TYPE_CHECKING:
    from evaluate_metrics.counterfactual_gap.gap_math import GapResult

logger = logging.getLogger(__name__)
BOX_SCORES = ("box_accuracy", "box_precision", "box_mean_iou")
_MOST_GROUPS = 30
Group = tuple[float, str]  # its place among the groups, and its name


def _kind(record: Record) -> Group:
    question = record.question
    if record.kind or not question.options:
        return 0, record.kind or "free answer"
    if len(question.parts) > 1:
        return 3, "several parts"
    return (1, "one right option") if len(record.solution.answers) == 1 else (2, "several right options")


def _entities(record: Record) -> Group:
    count = min(len(record.solution.entities), 5)
    return count, f"{count}{' or more' * (count == 5)}"


def _box_size(record: Record) -> Group:
    """By the smallest gold box, as a share of the picture's area."""
    areas = [area(entity.box) for entity in record.solution.entities]
    if not areas:
        return 3, "no box"
    if min(areas) < 0.003:
        return 0, "under 0.3%"
    return (1, "0.3% to 3%") if min(areas) < 0.03 else (2, "3% or more")


def _grouped(grades: Sequence[Grade], group_of: Callable[[Record], Group]) -> list[tuple[str, list[Grade]]]:
    own = [group_of(grade.record) for grade in grades]
    common = dict(Counter(own).most_common(_MOST_GROUPS))
    groups: dict[Group, list[Grade]] = {}
    for group, grade in zip(own, grades, strict=True):
        groups.setdefault(group if group in common else (9, "all others"), []).append(grade)
    return [(name, groups[place, name]) for place, name in sorted(groups)]


def _breakdown(grades: Sequence[Grade], group_of: Callable[[Record], Group]) -> list[GroupScore]:
    scores = []
    for name, members in _grouped(grades, group_of):
        counts = counts_of(members, "exam_score")
        scores.append(GroupScore(name, len(members), counts.mean, interval(counts)))
    return scores


def _reasoning_by_kind(grades: Sequence[Grade]) -> list[GroupReasoning] | None:
    scores = []
    for name, members in _grouped([grade for grade in grades if grade.is_open and grade.verdict is not None], _kind):
        counts = counts_of(members, "reasoning")
        scores.append(GroupReasoning(name, len(members), counts.mean, interval(counts)))
    return scores or None


def _box_scores(grades: Sequence[Grade]) -> BoxScores:
    accuracy, precision, mean_iou = (counts_of(grades, name) for name in BOX_SCORES)
    return BoxScores(len(grades), accuracy.mean, precision.mean, mean_iou.mean, interval(accuracy))


def _detection(grades: Sequence[Grade]) -> dict[str, BoxScores]:
    return {
        "all": _box_scores(grades),
        "right": _box_scores([grade for grade in grades if grade.correct]),
        "wrong": _box_scores([grade for grade in grades if not grade.correct]),
    }


def _counterfactual(grades: Sequence[Grade]) -> "GapResult | None":
    # A missing row counts as wrong elsewhere, but here it would pass for a gap.
    paired = [grade for grade in grades if grade.row and "pair" in grade.record.details]
    if not paired:
        return None
    # The metric resamples the same pictures as every other score, so `compare` gives the same interval.
    scenes = [grade.record.image.hex() for grade in grades]
    rows = [{**grade.record.details, "answers": grade.right, "scene": grade.record.image.hex()} for grade in paired]
    return metric_modules.gap_math.counterfactual_gap([grade.given for grade in paired], rows, scenes)


def score(graded: Graded) -> Scores:
    grades = graded.grades
    boxed = any(grade.record.solution.entities for grade in grades)
    names = ["exam_score", "f1"]
    groupings = {"kind": _kind}
    names += [name for name in (*FREE_TEXT, "direct_answer") if any(grade.counts[name][1] for grade in grades)]
    if boxed:
        names += BOX_SCORES
        groupings.update(entities=_entities, box_size=_box_size)
    if graded.judging:
        names.append("reasoning")
    elif any(grade.is_open for grade in grades):
        logger.warning("This split's answers are open text, which the exam score cannot match: score it with --judge.")

    counts = {name: counts_of(grades, name) for name in names} | stage_counts(grades)
    means: dict[str, Any] = {name: own.mean or 0.0 for name, own in counts.items()}
    intervals = {name: interval(own) for name, own in counts.items()}
    if all(grade.record.question.options for grade in grades):  # an exam
        means["pass_chance"] = pass_chance(means["exam_score"])
        intervals["pass_chance"] = intervals["exam_score"] and [pass_chance(end) for end in intervals["exam_score"]]
    stop_reasons = Counter(str(grade.row["stop_reason"]) for grade in grades if grade.row.get("stop_reason"))
    return Scores(
        n=len(grades),
        pictures=counts["exam_score"].pictures,
        **means,
        chance=chance([grade.record for grade in grades])["one_letter"],
        **dict[str, Any](graded.tallies),
        stop_reasons=dict(stop_reasons),
        intervals=intervals,
        breakdowns={name: _breakdown(grades, group_of) for name, group_of in groupings.items()},
        invalid_boxes=sum(grade.boxes[1] for grade in grades) if boxed else None,
        detection=_detection(grades) if boxed else None,
        counterfactual=_counterfactual(grades),
        judge=graded.judging,
        reasoning_by_kind=_reasoning_by_kind(grades),
    )
