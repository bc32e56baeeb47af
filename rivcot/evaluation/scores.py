"""The scores of one prediction file, with their intervals and breakdowns."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from dataset_scripts.record import Record
from modeling_rivcot.boxes import area

from .baselines import chance
from .grades import Grade, Graded, counts_of
from .metrics import metric
from .statistics import interval, pass_chance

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
    return (0, "under 0.3%") if min(areas) < 0.003 else (1, "0.3% to 3%") if min(areas) < 0.03 else (2, "3% or more")


def _breakdown(grades: Sequence[Grade], group_of: Callable[[Record], Group]) -> list[dict[str, Any]]:
    own = [group_of(grade.record) for grade in grades]
    common = dict(Counter(own).most_common(_MOST_GROUPS))
    groups: dict[Group, list[Grade]] = {}
    for group, grade in zip(own, grades, strict=True):
        groups.setdefault(group if group in common else (9, "all others"), []).append(grade)
    counted = {name: (len(groups[at, name]), counts_of(groups[at, name], "exam_score")) for at, name in sorted(groups)}
    return [
        {"group": name, "n": n, "exam_score": counts.mean, "interval": interval(counts)}
        for name, (n, counts) in counted.items()
    ]


def _detection(grades: Sequence[Grade]) -> dict[str, Any]:
    return {
        "n": len(grades),
        **{name.removeprefix("box_"): counts_of(grades, name).mean for name in BOX_SCORES},
        "interval": interval(counts_of(grades, "box_accuracy")),
    }


def score(graded: Graded) -> dict[str, Any]:
    grades = graded.grades
    boxed = any(grade.record.solution.entities for grade in grades)
    direct = any(grade.counts["direct_answer"][1] for grade in grades)
    names = [
        "exam_score",
        "f1",
        *["direct_answer"] * direct,
        *BOX_SCORES * boxed,
        *["reasoning"] * bool(graded.judging),
    ]
    counts = {name: counts_of(grades, name) for name in names}
    scores = {name: own.mean if name == "reasoning" else own.mean or 0.0 for name, own in counts.items()}
    intervals = {name: interval(own) for name, own in counts.items()}
    intervals["pass_chance"] = intervals["exam_score"] and [pass_chance(end) for end in intervals["exam_score"]]
    groupings = {"kind": _kind, **({"entities": _entities, "box_size": _box_size} if boxed else {})}
    result: dict[str, Any] = {
        "n": len(grades),
        "pictures": counts["exam_score"].pictures,
        **scores,
        "pass_chance": pass_chance(scores["exam_score"] or 0.0),
        "chance": chance([grade.record for grade in grades])["one_letter"],
        **graded.tallies,
        "stop_reasons": dict(Counter(str(g.row["stop_reason"]) for g in grades if g.row.get("stop_reason"))),
        "intervals": intervals,
        "breakdowns": {name: _breakdown(grades, group_of) for name, group_of in groupings.items()},
    }
    if boxed:
        result["invalid_boxes"] = sum(grade.boxes[1] for grade in grades)
        result["detection"] = {
            "all": _detection(grades),
            "right": _detection([grade for grade in grades if grade.correct]),
            "wrong": _detection([grade for grade in grades if not grade.correct]),
        }
    # A missing row counts as wrong elsewhere, but here it would pass for a gap.
    if paired := [grade for grade in grades if grade.row and "pair" in grade.record.details]:
        rows = [{"answers": grade.right, "details": grade.record.details} for grade in paired]
        result["counterfactual"] = metric("counterfactual_gap")([grade.given for grade in paired], rows)
    return {**result, "judge": graded.judging} if graded.judging else result
