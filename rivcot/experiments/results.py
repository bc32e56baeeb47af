"""The scores and the comparison of a finished experiment."""

import json

from dataset_scripts.reader import Split

from ..evaluation.comparison import compare
from ..evaluation.grades import Graded, answer_key, grade
from ..evaluation.judge import judged
from ..evaluation.results import Comparison
from ..evaluation.scores import score
from ..evaluation.tables import write_comparison
from ..storage.outputs import write_lines
from ..storage.prediction_files import read_predictions
from .schedule import Schedule

_SUFFIXES = {"markdown": "md", "latex": "tex", "json": "json"}


def write_results(schedule: Schedule, split: Split) -> Comparison:
    key, systems = answer_key(split.records()), dict[str, list[Graded]]()
    for run in schedule.runs:
        graded = grade(read_predictions(run.predictions), key, str(run.predictions))
        graded = judged(graded, **schedule.judge) if schedule.judge else graded
        write_lines(run.folder / "score.json", [json.dumps(score(graded).to_dict(), indent=2)])
        systems.setdefault(run.name, []).append(graded)
    result = compare(systems, schedule.metric, all_pairs=schedule.all_pairs)
    for style, suffix in _SUFFIXES.items():
        write_lines(schedule.folder / f"results-{schedule.name}.{suffix}", [write_comparison(result, style)])
    return result
