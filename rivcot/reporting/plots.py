"""What the report plots: rows of scores with their intervals, one mark for each run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..evaluation.statistics import Interval

_SCORES = {
    "exam_score": "exam score",
    "f1": "F1",
    "direct_answer": "direct answer",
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


def score_plots(results: Sequence[dict[str, Any]], boxing: Sequence[bool]) -> dict[str, Plot]:
    """The plots by title. `boxing` says for each run whether it writes boxes at all."""
    plots: dict[str, Plot] = {}

    def add(title: str, label: str, run: int, value: float | None, interval: Interval, n: int | None = None) -> None:
        if value is not None:
            plots.setdefault(title, {}).setdefault(label, []).append(Mark(run, value, interval, n))

    for run, result in enumerate(results):
        for name, label in _SCORES.items():
            if boxing[run] or not name.startswith("box_"):
                add("Scores", label, run, result.get(name), result["intervals"].get(name))
        for name, groups in result["breakdowns"].items():
            for own in groups:
                title = f"Exam score by {_BREAKDOWNS[name]}"
                add(title, own["group"], run, own["exam_score"], own["interval"], own["n"])
        for name, own in result.get("detection", {}).items() if boxing[run] else ():
            add("Box accuracy by answer", f"{name} answers", run, own["accuracy"], own["interval"], own["n"])
        if gap := result.get("counterfactual"):
            for name, label in (("original", "original"), ("counterfactual", "edited"), ("both", "both right")):
                add("Pairs whose answer changes", label, run, gap[name], gap["intervals"][name], gap["pairs"])
            for by, title in (("by_rule", "edit rule"), ("by_function", "function")):
                for name, own in gap[by].items():
                    label = re.sub(r"(?<=[a-z])[A-Z]", lambda match: " " + match[0].lower(), name)
                    add(f"Both right by {title}", label, run, own["both"], own["intervals"]["both"], own["pairs"])
    return plots
