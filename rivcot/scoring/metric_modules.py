"""The helper modules of the folders in `evaluate_metrics/`, each loaded when it is first named.

They need neither `evaluate` nor torch. A wheel holds those folders inside this package and a checkout beside it, so
they are imported as children of this module, wherever they lie.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from ..resources import resource

if TYPE_CHECKING:
    from evaluate_metrics.anls import anls_math as anls_math
    from evaluate_metrics.aokvqa import aokvqa_math as aokvqa_math
    from evaluate_metrics.counterfactual_gap import bootstrap as bootstrap
    from evaluate_metrics.counterfactual_gap import gap_math as gap_math
    from evaluate_metrics.exam_score import exam_math as exam_math
    from evaluate_metrics.hungarian_iou import box_matching as box_matching
    from evaluate_metrics.vqa_accuracy import vqa_math as vqa_math


__path__ = [str(resource("evaluate_metrics"))]
_FOLDERS = {
    "anls_math": "anls",
    "aokvqa_math": "aokvqa",
    "bootstrap": "counterfactual_gap",
    "gap_math": "counterfactual_gap",
    "exam_math": "exam_score",
    "box_matching": "hungarian_iou",
    "vqa_math": "vqa_accuracy",
}


def __getattr__(name: str) -> ModuleType:
    if name not in _FOLDERS:
        raise AttributeError(f"no metric has a module {name!r}")
    return import_module(f"{__name__}.{_FOLDERS[name]}.{name}")
