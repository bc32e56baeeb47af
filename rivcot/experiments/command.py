"""`experiment`: formats by seeds, or ways of prompting by benchmarks."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from modeling_rivcot.limits import InputError

from ..commands import command
from ..outputs.locks import require_one_process
from ..outputs.settings import Writes
from ..resources import find_config
from ..scoring.results import CostComparison
from ..scoring.tables import write_comparison
from ..settings import read_settings, setting
from .benchmark_table import BenchmarkTable, write_table
from .schedule import read_schedule

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExperimentSettings(Writes):
    config: str = setting(
        help="a YAML file, or laptop, sign_exam, receipts, table1, table2, table3, oracle or anyres; or, on "
        "benchmarks, figure4, coct_table1, coct_table2 or coct_table3",
        positional=True,
        metavar="CONFIG",
    )
    dataset: str | None = setting(None, "in place of the config's dataset")
    out: Path | None = setting(None, "in place of the config's output_dir", metavar="DIR")
    dry_run: bool = setting(False, "list the runs and their state, check the settings, and do nothing")
    model: str | None = setting(None, "in place of the config's model")
    seeds: list[int] | None = setting(None, "in place of the config's seeds", min_length=1, metavar="N")
    launcher: str | None = setting(None, "in place of the config's launcher; '' for none", metavar="COMMAND")
    wording: Path | None = setting(None, "prompts in a paper's own words", metavar="FILE.yaml")
    harness: str | None = setting(
        None, "for a config of benchmarks, the command that starts lmms-eval", metavar="COMMAND"
    )


@dataclass(frozen=True)
class ExperimentRun:
    name: str
    seed: int
    state: str  # to do, started, trained, finished or skipped
    folder: Path
    cause: str | None = None  # why it is skipped


@dataclass(frozen=True)
class Experiment:
    out: Path
    runs: list[ExperimentRun]
    comparison: CostComparison | None  # None after a dry run, and for a config of benchmarks
    table: BenchmarkTable | None = None  # for a config of benchmarks, unless the run was dry


def _on_benchmarks(settings: ExperimentSettings, path: Path, values: dict[str, object]) -> Experiment:
    from .benchmark_config import benchmark_config
    from .benchmark_runs import check_runs, planned_runs, run_benchmarks

    require_one_process("set `harness` in the config to start lmms-eval with several")
    if settings.seeds or settings.launcher is not None:
        raise InputError(f"--seeds and --launcher are for training, and {settings.config} is a config of benchmarks")
    given = {"output_dir": settings.out, "harness": settings.harness, "wording": settings.wording}
    values = {**values, **{key: str(own) for key, own in given.items() if own}}
    config = benchmark_config(path, values, settings.model, settings.dataset)
    runs, table = planned_runs(config), None
    if settings.dry_run:
        check_runs(config, runs)
    else:
        table = run_benchmarks(config, runs, settings.inputs(), settings.overwrite)
    listed = [ExperimentRun(run.name, run.settings.seed, run.state, run.folder, run.absent) for run in runs]
    return Experiment(config.folder, listed, None, table)


def _show(result: Experiment, *_: object) -> Iterator[str]:
    if result.comparison:
        yield write_comparison(result.comparison, "text")
    elif result.table:
        yield write_table(result.table, "text")
    else:
        width, states = max(len(run.name) for run in result.runs), [run.state for run in result.runs]
        for run in result.runs:
            yield f"{run.name:<{width}}  seed {run.seed}  {run.state:<10}  {run.cause or run.folder}"
        skipped = f", {states.count('skipped')} skipped" if "skipped" in states else ""
        yield f"{len(states)} runs, {sum(state not in ('finished', 'skipped') for state in states)} to do{skipped}."


@command(ExperimentSettings, _show)
def experiment(settings: ExperimentSettings) -> Experiment:
    """Train, predict, score and compare formats by seeds, or score ways of prompting on benchmarks; resumes."""
    path = find_config(settings.config, "experiments")
    if (values := read_settings(path)).keys() & {"benchmarks", "rows"}:
        return _on_benchmarks(settings, path, values)
    if settings.harness:
        raise InputError(f"--harness is for a config of benchmarks, and {settings.config} trains models")
    require_one_process("set `launcher` in the config to train with several")
    paths = {key: own and str(own) for key, own in (("output_dir", settings.out), ("wording", settings.wording))}
    given = {"dataset": settings.dataset, "seeds": settings.seeds, "launcher": settings.launcher, **paths}
    schedule = read_schedule(settings.config, settings.model, **given)
    comparison = None
    if not settings.dry_run:
        from .runner import run_experiment

        comparison = run_experiment(schedule, settings.inputs(), settings.overwrite)
    elif Path(schedule.dataset).is_dir():
        from .runner import checked

        checked(schedule)
    else:
        from .training_check import check_training

        logger.warning(
            "There is no folder %s, so the data, the model and the launcher are not checked.", schedule.dataset
        )
        check_training(schedule, has_inputs=False)
    runs = [ExperimentRun(run.name, run.seed, run.state, run.folder) for run in schedule.runs]
    return Experiment(schedule.folder, runs, comparison)
