"""`experiment`: formats by seeds, or ways of prompting by benchmarks."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from modeling_rivcot.limits import InputError

from ..scoring.results import CostComparison
from ..storage.resources import find_config
from ..validation import read_settings
from .interface import setting, workflow
from .output_settings import Writes
from .shared_settings import require_one_process

if TYPE_CHECKING:
    from ..experiments.benchmark_table import BenchmarkTable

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
    table: "BenchmarkTable | None" = None  # for a config of benchmarks, unless the run was dry


def _on_benchmarks(settings: ExperimentSettings, path: Path, values: dict[str, object]) -> Experiment:
    from ..experiments.benchmark_config import benchmark_config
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


@workflow(ExperimentSettings)
def experiment(settings: ExperimentSettings) -> Experiment:
    """Train, predict, score and compare formats by seeds, or score ways of prompting on benchmarks; resumes."""
    from ..experiments.schedule import read_schedule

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
        from ..experiments.runner import run_experiment

        comparison = run_experiment(schedule, settings.inputs(), settings.overwrite)
    elif Path(schedule.dataset).is_dir():
        from ..experiments.runner import checked

        checked(schedule)
    else:
        from ..experiments.training_check import check_training

        logger.warning(
            "There is no folder %s, so the data, the model and the launcher are not checked.", schedule.dataset
        )
        check_training(schedule, has_inputs=False)
    runs = [ExperimentRun(run.name, run.seed, run.state, run.folder) for run in schedule.runs]
    return Experiment(schedule.folder, runs, comparison)
