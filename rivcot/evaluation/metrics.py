"""The arithmetic of the modules in `evaluate_metrics/`, loaded without `evaluate`, which imports torch."""

import runpy
from functools import cache
from typing import Any

from ..storage.resources import resource

METRICS = {
    "exam_score": "exam_math.py",
    "hungarian_iou": "box_matching.py",
    "reasoning_judge": "judge_calls.py",
    "counterfactual_gap": "gap_math.py",
    "aokvqa": "aokvqa_math.py",
}
# The scores whose differences can be tested.
COMPARABLE = ("exam_score", "f1", "box_accuracy", "reasoning", "gap", "both")


@cache
def _helper(name: str) -> dict[str, Any]:
    return runpy.run_path(str(resource("evaluate_metrics") / name / METRICS[name]))


def metric(name: str, function: str | None = None) -> Any:
    """The function that the `evaluate` module `name` computes with, or one that this is built from."""
    return _helper(name)[function or name]
