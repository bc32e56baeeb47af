"""Running a schedule. Each stage of a run leaves a file when it is whole, so a killed experiment goes on from there."""

import gc
import logging
import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path

import torch
import yaml
from filelock import FileLock, Timeout

from dataset_scripts.reader import Split, open_split
from modeling_rivcot.limits import InputError

from ..evaluation.judge import check_judge
from ..evaluation.results import Comparison
from ..inference.engine import Engine
from ..inference.predictions import predict
from ..storage.outputs import write_lines
from ..storage.resources import resource
from ..storage.resume_guard import ResumeGuard
from ..training.arguments import parse_settings
from ..training.checkpoints import decides_weights
from ..training.run import main as train
from .results import write_results
from .schedule import Run, Schedule

logger = logging.getLogger(__name__)
_FEATURES, _LOCK = "_features", ".lock"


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
    predicting = {**asdict(schedule.decoding), "dtype": schedule.dtype}
    return {
        **{key: value for key, value in run.training.items() if decides_weights(key) and key != "dataset_name"},
        **{f"predict.{key}": value for key, value in predicting.items() if key != "batch_size"},
        **{what: digests[schedule.dataset, name] for what, name in splits.items()},
    }


def _marker(schedule: Schedule) -> ResumeGuard:
    return ResumeGuard(schedule.folder / "experiment.json", "an experiment")


def _guard(run: Run) -> ResumeGuard:
    return ResumeGuard(run.folder / "settings.json", "a run")


def _check(run: Run, settings: dict[str, object]) -> None:
    """Refuse to mix a run's files with those of other settings."""
    guard, state = _guard(run), run.state
    if not guard.file.exists() or state == "to do":
        return
    if state == "started" and not any(run.model.glob("checkpoint-*")):
        return
    guard.refuse_other_settings(
        settings,
        matters=lambda name: state == "finished" or not name.startswith(("predict.", "test ")),
        optional=lambda name: not name.startswith("predict."),  # a training config names only what it sets
    )


def _train(schedule: Schedule, run: Run) -> None:
    flags = _write_config(schedule, run, run.folder / "train.yaml")
    if schedule.launcher:
        launcher = [word.replace("{configs}", str(resource("configs"))) for word in schedule.launcher]
        if code := subprocess.run([*launcher, "-m", "rivcot", "train", *flags], stdout=2).returncode:
            raise InputError(f"training {run.name} with seed {run.seed} failed with exit code {code}")
    else:
        with redirect_stdout(sys.stderr):
            train(flags)
    run.trained.touch()


def _predict(schedule: Schedule, run: Run, split: Split) -> None:
    engine = Engine(str(run.model), device=schedule.device, dtype=schedule.dtype)
    logger.info(predict(split, run.predictions, engine, schedule.decoding))


def _free_memory() -> None:
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()


def _run(schedule: Schedule, run: Run, split: Split) -> None:
    if run.state in ("to do", "started"):
        _train(schedule, run)
        _free_memory()
    for checkpoint in run.model.glob("checkpoint-*"):
        shutil.rmtree(checkpoint)
    if run.state == "trained":
        _predict(schedule, run, split)
        _free_memory()
    if not schedule.keep_models and run.model.exists():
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
    if schedule.judge:
        check_judge(**schedule.judge)
    settings = [_settings(schedule, run, digests) for run in schedule.runs]
    if not schedule.launcher:  # a mistake in the last format's settings should not wait for the others to train
        with tempfile.TemporaryDirectory() as scratch:
            for run in {run.name: run for run in schedule.runs}.values():
                parse_settings(_write_config(schedule, run, Path(scratch) / "train.yaml"))
    _marker(schedule).refuse_foreign_files()
    for run, own in zip(schedule.runs, settings, strict=True):
        _check(run, own)
    return split, settings


def run_experiment(schedule: Schedule) -> Comparison:
    """Do what is left of the schedule, and compare its runs."""
    split, settings = checked(schedule)
    _marker(schedule).record({"format_version": 1})
    try:
        lock = FileLock(schedule.folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another experiment is running in {schedule.folder}") from None
    with lock:
        for run, own in zip(schedule.runs, settings, strict=True):  # another may have ended since the first check
            _check(run, own)
        for number, (run, own) in enumerate(zip(schedule.runs, settings, strict=True), 1):
            logger.info("Run %d of %d: %s, seed %d (%s).", number, len(schedule.runs), run.name, run.seed, run.state)
            if run.state != "finished":
                _guard(run).record(own)
            _run(schedule, run, split)
        shutil.rmtree(schedule.folder / _FEATURES, ignore_errors=True)
        return write_results(schedule, split)
