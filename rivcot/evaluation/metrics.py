"""The arithmetic of the modules in `evaluate_metrics/`, loaded without `evaluate`, which imports torch."""

import runpy
from functools import cache
from typing import Any

from ..resources import resource

METRICS = {"exam_score": "exam_math.py", "hungarian_iou": "box_matching.py"}


@cache
def metric(name: str) -> Any:
    """The function that the `evaluate` module `name` computes with."""
    return runpy.run_path(str(resource("evaluate_metrics") / name / METRICS[name]))[name]
