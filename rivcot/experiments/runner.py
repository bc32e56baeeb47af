"""Running a schedule. Each stage of a run leaves a file when it is whole, so a killed experiment goes on from there."""

import logging
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import asdict
from itertools import count
from pathlib import Path

import yaml

from dataset_scripts.reader import Split, open_split
from modeling_rivcot.limits import InputError

from ..inference.engine import Engine
from ..inference.predictions import predict
from ..scoring.judge import check_judge
from ..scoring.results import CostComparison
from ..storage.bases import bases_of, refuse_bases
from ..storage.claims import Claim, held
from ..storage.outputs import write_lines
from ..storage.resources import model_identity, model_source, resource
from ..storage.resume_guard import ResumeGuard
from ..storage.work_folders import WorkFolder
from ..training.arguments import parse_settings
from ..training.checkpoints import decides_weights
from ..training.run import main as train
from .costs import forget_costs, store_picture_tokens, store_timing, stored_timing
from .memory import free_memory
from .results import result_files, write_results
from .schedule import Run, Schedule

logger = logging.getLogger(__name__)
_FEATURES = "_features"


def _write_config(schedule: Schedule, run: Run, path: Path) -> list[str]:
    folders = {"output_dir": str(run.model), "features_dir": str(schedule.folder / _FEATURES)}
    write_lines(path, [yaml.safe_dump({**run.training, **folders}, sort_keys=False).rstrip()])
    return ["--config", str(path)]


def _settings(schedule: Schedule, run: Run, digests: dict[tuple[str, str], str]) -> dict[str, object]:
    """All that a run's predictions depend on."""
    splits = {"training data": str(run.training.get("dataset_train_split", "train")), "test data": schedule.split}
    for name in splits.values():
        if (schedule.dataset, name) not in digests:
            digests[schedule.dataset, name] = open_split(schedule.dataset, name).digest()
    predicting = {**asdict(run.decoding), "dtype": run.dtype}
    return {
        **({"model": run.reuses} if run.reuses else {}),
        **{key: value for key, value in run.training.items() if decides_weights(key)},
        "base": model_identity(model_source(str(run.training.get("model_name_or_path")))),
        **{f"predict.{key}": value for key, value in predicting.items() if key != "batch_size"},
        **{what: digests[schedule.dataset, name] for what, name in splits.items()},
    }


def _marker(schedule: Schedule) -> ResumeGuard:
    return ResumeGuard(schedule.folder, "experiment", "an experiment")


def _guard(run: Run) -> ResumeGuard:
    return ResumeGuard(run.folder, "experiment", "a run")


def _check(run: Run, settings: dict[str, object]) -> None:
    """Refuse to mix a run's files with those of other settings."""
    guard, state = _guard(run), run.state
    if not guard.recorded or state == "to do" or (run.reuses and state != "finished"):
        return
    if state == "started" and not any(run.model.glob("checkpoint-*")):
        return
    guard.refuse_other_settings(
        settings, matters=lambda name: state == "finished" or not name.startswith(("predict.", "test "))
    )


def _check_runs(schedule: Schedule, settings: list[dict[str, object]]) -> None:
    for run, own in zip(schedule.runs, settings, strict=True):
        _check(run, own)
    for trainer, *others in schedule.by_model():
        waiting = [run.name for run in others if run.state != "finished"]
        if waiting and trainer.state == "finished" and not trainer.has_model:
            raise InputError(
                f"{waiting[0]} needs the model of {trainer.name}, which has been deleted; "
                f"delete {trainer.folder} to train it again"
            )


def _train(schedule: Schedule, run: Run) -> None:
    flags = _write_config(schedule, run, config := run.folder / "train.yaml")
    if schedule.launcher:
        launcher = [word.replace("{configs}", str(resource("configs"))) for word in schedule.launcher]
        if code := subprocess.run([*launcher, "-m", "rivcot", "train", *flags], stdout=2).returncode:
            raise InputError(f"training {run.name} with seed {run.seed} failed with exit code {code}")
    else:
        with redirect_stdout(sys.stderr):
            train(flags)
    config.unlink()  # it may hold a token, and the model's run.json has all else
    run.trained.touch()


def _predict(run: Run, split: Split) -> None:
    forget_costs(run)
    engine = Engine(str(run.model), device=run.device, dtype=run.dtype)
    logger.info(predict(split, run.predictions, engine, run.decoding))


def _run(schedule: Schedule, run: Run, split: Split) -> None:
    if run.state in ("to do", "started"):
        _train(schedule, run)
        free_memory()
    for checkpoint in run.model.glob("checkpoint-*"):
        shutil.rmtree(checkpoint)
    if run.state == "trained":
        _predict(run, split)
        free_memory()
    store_picture_tokens(run, split)


def _time(runs: list[Run], split: Split, questions: int) -> None:
    """Time those of the runs that have a model and no timing, back to back."""
    kept = [run for run in runs if run.has_model] if questions else []
    untimed = [run for run in kept if not stored_timing(run, questions)]
    for run in untimed:
        logger.info("Timing %s, seed %d.", run.name, run.seed)
        store_timing(run, split, questions)
        free_memory()
    if 0 < len(untimed) < len(kept):
        logger.info("Other runs were timed earlier. To time all back to back, delete each run's timing.json.")


def _delete_model(run: Run) -> None:
    if run.model.exists():
        refuse_bases(run.model)
        run.trained.unlink(missing_ok=True)
        shutil.rmtree(run.model)


def checked(schedule: Schedule) -> tuple[Split, list[dict[str, object]]]:
    """Refuse what would stop a run later, and give its test split and each run's settings. Nothing is written."""
    split, digests = open_split(schedule.dataset, schedule.split), dict[tuple[str, str], str]()
    if not any(record.solution.answers for record in split.records(pictures=False)):
        raise InputError(f"the split {schedule.split} has no answers to score against")
    if schedule.metric in ("gap", "both") and not any(
        "pair" in record.details for record in split.records(pictures=False)
    ):
        raise InputError(f"the metric {schedule.metric} needs a dataset of pairs")
    oracles = [run.name for run in schedule.runs if run.decoding.crops == "oracle"]
    if oracles and not any(record.solution.entities for record in split.records(pictures=False)):
        raise InputError(f"the oracle crops of {oracles[0]} need gold boxes, and the split {schedule.split} has none")
    if schedule.judge:
        check_judge(**schedule.judge)
    settings = [_settings(schedule, run, digests) for run in schedule.runs]
    if not schedule.launcher:  # a mistake in the last format's settings should not wait for the others to train
        with tempfile.TemporaryDirectory() as scratch:
            for run in {run.name: run for run in schedule.runs if not run.reuses}.values():
                parse_settings(_write_config(schedule, run, Path(scratch) / "train.yaml"))
    _marker(schedule).refuse_foreign_files()
    _check_runs(schedule, settings)
    return split, settings


def run_experiment(schedule: Schedule, inputs: Sequence[Path] = (), overwrite: bool = False) -> CostComparison:
    """Do what is left of the schedule, and compare its runs."""
    sources = [schedule.dataset, *(str(run.training.get("model_name_or_path")) for run in schedule.runs)]
    paths = [path for source in map(Path, sources) for path in (source, *bases_of(source))]
    folder = WorkFolder(schedule.folder, [*inputs, *paths], overwrite)
    with folder.held(), ExitStack() as claims:
        split, settings = folder.opened(lambda: checked(schedule))
        _marker(schedule).record({})
        for path in result_files(schedule):
            claims.enter_context(held(Claim(path, "experiment", folder=False, overwrite=overwrite)))
        settings_in = {run.folder: own for run, own in zip(schedule.runs, settings, strict=True)}
        numbers, total = count(1), len(schedule.runs)
        for runs in schedule.by_model():
            for run in runs:
                logger.info("Run %d of %d: %s, seed %d (%s).", next(numbers), total, run.name, run.seed, run.state)
                if run.state != "finished":
                    _guard(run).record(settings_in[run.folder])
                _run(schedule, run, split)
            if not schedule.keep_models:
                _time(runs, split, schedule.timed_questions)
                _delete_model(runs[0])
        if not schedule.keep_features:
            shutil.rmtree(schedule.folder / _FEATURES, ignore_errors=True)
        _time(schedule.runs, split, schedule.timed_questions)
        return write_results(schedule, split)
