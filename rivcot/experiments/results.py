"""The scores, the comparison and the plot of a finished experiment."""

import json
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

from dataset_scripts.reader import Split
from modeling_rivcot.configuration_rivcot import FORMATS

from ..outputs.writing import write_lines
from ..reporting.cost_plot import cost_plot
from ..scoring.comparison import compare
from ..scoring.grades import Graded, answer_key, grade
from ..scoring.judge import judged
from ..scoring.prediction_files import read_predictions
from ..scoring.results import Comparison, Cost, CostComparison
from ..scoring.scores import score
from ..scoring.tables import write_comparison
from .costs import stored_picture_tokens, stored_timing
from .schedule import Schedule

_SUFFIXES = {"markdown": "md", "latex": "tex", "json": "json"}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _with_costs(comparison: Comparison, schedule: Schedule) -> CostComparison:
    costs, timings = {}, []
    for system in comparison.systems:
        runs = [run for run in schedule.runs if run.name == system.name]
        own = [timing for run in runs if (timing := stored_timing(run, schedule.timed_questions))]
        costs[system.name] = Cost(_mean(map(stored_picture_tokens, runs)), _mean(timing.seconds for timing in own))
        timings += own
    return CostComparison(
        **vars(comparison),
        costs=costs,
        timed_questions=timings[0].questions if timings else 0,
        timed_on=sorted({timing.device for timing in timings}),
        source=schedule.source,
        published=schedule.published,
        notes=schedule.notes,
    )


def result_files(schedule: Schedule) -> list[Path]:
    """A table in each style, and then the plot."""
    return [schedule.folder / f"results-{schedule.name}.{suffix}" for suffix in (*_SUFFIXES.values(), "svg")]


def write_results(schedule: Schedule, split: Split) -> CostComparison:
    key, systems = answer_key(split.records()), dict[str, list[Graded]]()
    for run in schedule.runs:
        graded = grade(read_predictions(run.predictions), key, str(run.predictions))
        graded = judged(graded, **schedule.judge) if schedule.judge else graded
        write_lines(run.folder / "score.json", [json.dumps(score(graded).to_dict(), indent=2)])
        systems.setdefault(run.name, []).append(graded)
    boxing = [run.name for run in schedule.runs if FORMATS[str(run.training["format"])].writes_boxes]
    comparison = compare(
        systems, schedule.metric, all_pairs=schedule.all_pairs, against=schedule.against, boxing=boxing
    )
    result = _with_costs(comparison, schedule)
    *tables, plot = result_files(schedule)
    for style, path in zip(_SUFFIXES, tables, strict=True):
        write_lines(path, [write_comparison(result, style)])
    if result.timed_questions:
        write_lines(plot, [cost_plot(result)])
    else:
        plot.unlink(missing_ok=True)  # an earlier one would not show these results
    return result
