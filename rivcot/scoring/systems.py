"""Reading, grading and judging the prediction files of one or more systems."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from modeling_rivcot.limits import InputError

from .grades import answer_key, grade
from .judge import judged
from .prediction_files import PredictionRow, read_predictions, refuse_other_questions
from .reply_boxes import has_open_boxes, refuse_other_scale

if TYPE_CHECKING:
    from dataset_scripts.reader import Split

    from ..client.judge_calls import JudgeOptions
    from .grades import Graded


def graded_systems(
    files: Mapping[str, Sequence[Path]],
    split: "Split",
    judge: "JudgeOptions",
    boxes: str | None = None,
    read: Callable[[Path], Iterable[PredictionRow]] = read_predictions,
) -> dict[str, list["Graded"]]:
    """Every file is read before the judge is paid for any."""
    key = answer_key(split.records(), boxes)
    if boxes and not any(record.solution.entities for record in key):
        raise InputError("--boxes would do nothing: the split has no gold boxes")
    systems = {}
    for name, paths in files.items():
        for path in paths:
            refuse_other_questions(path, split)
        systems[name] = [grade(read(path), key, name and str(path), boxes) for path in paths]
        for path, graded in zip(paths, systems[name], strict=True):
            refuse_other_scale([own.row for own in graded.grades if own.record.solution.entities], boxes, path)
    if boxes and not has_open_boxes([own.row for runs in systems.values() for run in runs for own in run.grades]):
        raise InputError("--boxes would do nothing: the replies have no boxes, or only those that `predict` has read")
    if judge:
        for name, runs in systems.items():
            systems[name] = [judged(graded, **judge) for graded in runs]
    return systems
