"""What the report plots: rows of scores with their intervals, one mark for each run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..scoring.results import Interval, Scores

_SCORES = {
    "exam_score": "exam score",
    "f1": "F1",
    "direct_answer": "direct answer",
    "vqa_accuracy": "VQA accuracy",
    "anls": "ANLS",
    "holds_answer": "holds the answer",
    "pass_chance": "passing 35 of 40",
    "reasoning": "reasoning",
    "box_accuracy": "box accuracy",
    "box_precision": "box precision",
    "box_mean_iou": "mean IoU",
}
_BREAKDOWNS = {"kind": "kind of question", "entities": "number of entities", "box_size": "area of the smallest box"}


@dataclass(frozen=True)
class Mark:
    run: int
    value: float
    interval: Interval
    n: int | None = None


Plot = dict[str, list[Mark]]  # by the row's label


def score_plots(results: Sequence[Scores], boxing: Sequence[bool]) -> dict[str, Plot]:
    """The plots by title. `boxing` says for each run whether it writes boxes at all."""
    plots: dict[str, Plot] = {}

    def add(title: str, label: str, run: int, value: float | None, interval: Interval, n: int | None = None) -> None:
        if value is not None:
            plots.setdefault(title, {}).setdefault(label, []).append(Mark(run, value, interval, n))

    for run, result in enumerate(results):
        for name, label in _SCORES.items():
            if boxing[run] or not name.startswith("box_"):
                add("Scores", label, run, getattr(result, name), result.intervals.get(name))
        for name, groups in result.breakdowns.items():
            for group in groups:
                add(f"Exam score by {_BREAKDOWNS[name]}", group.group, run, group.exam_score, group.interval, group.n)
        if result.detection and boxing[run]:
            for name, boxes in result.detection.items():
                add("Box accuracy by answer", f"{name} answers", run, boxes.accuracy, boxes.interval, boxes.n)
        if gap := result.counterfactual:
            title, intervals = "Pairs whose answer changes", gap["intervals"]
            add(title, "original", run, gap["original"], intervals["original"], gap["pairs"])
            add(title, "edited", run, gap["counterfactual"], intervals["counterfactual"], gap["pairs"])
            add(title, "both right", run, gap["both"], intervals["both"], gap["pairs"])
            for title, by_name in (("edit rule", gap["by_rule"]), ("function", gap["by_function"])):
                for name, own in by_name.items():
                    label = re.sub(r"(?<=[a-z])[A-Z]", lambda match: " " + match[0].lower(), name)
                    add(f"Both right by {title}", label, run, own["both"], own["intervals"]["both"], own["pairs"])
    return plots
