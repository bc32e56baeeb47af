"""Checking a schedule, and sharing out its runs. A killed experiment goes on from the stages that are whole."""

import logging
import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path

from dataset_scripts.reader import Split, open_split
from modeling_rivcot.limits import InputError

from ..outputs.grid import Grid
from ..outputs.locks import FOLDER_LOCK, BusyError, locked
from ..resources import model_identity, model_source
from ..scoring.judge import check_judge
from ..scoring.results import CostComparison
from ..training.checkpoints import decides_weights
from . import stages
from .launching import device_groups
from .results import result_files, write_results
from .schedule import Run, Schedule
from .training_check import FEATURES, check_training

logger = logging.getLogger(__name__)
_POLL_SECONDS = 2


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


def grid_of(schedule: Schedule) -> Grid:
    return Grid(schedule.folder, "experiment", "an experiment")


def _check(schedule: Schedule, run: Run, settings: dict[str, object]) -> None:
    """Refuse to mix a run's files with those of other settings."""
    guard, state = grid_of(schedule).guard(run.folder), run.state
    if not guard.recorded or state == "to do" or (run.reuses and state != "finished"):
        return
    if state == "started" and not any(run.model.glob("checkpoint-*")):
        return
    guard.refuse_other_settings(
        settings, matters=lambda name: state == "finished" or not name.startswith(("predict.", "test "))
    )


def _check_runs(schedule: Schedule, settings: list[dict[str, object]]) -> None:
    for run, own in zip(schedule.runs, settings, strict=True):
        _check(schedule, run, own)
    for trainer, *others in schedule.by_model():
        waiting = [run.name for run in others if run.state != "finished"]
        if waiting and trainer.state == "finished" and not trainer.has_model:
            raise InputError(
                f"{waiting[0]} needs the model of {trainer.name}, which has been deleted; "
                f"delete {trainer.folder} to train it again"
            )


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
    grid_of(schedule).guard().refuse_foreign_files()
    _check_runs(schedule, settings)
    check_training(schedule)
    return split, settings


class _Queue:
    """The models that are still to do. Another experiment on the same folder may be at work on some of them."""

    def __init__(self, schedule: Schedule, settings: Sequence[dict[str, object]]) -> None:
        self.schedule, self._waiting, self._lock = schedule, schedule.by_model(), threading.Lock()
        self._settings = {run.folder: own for run, own in zip(schedule.runs, settings, strict=True)}
        self._numbers = count(1)

    def work(self, gpus: str | None = None) -> None:
        try:
            while self._waiting:
                with ExitStack() as locks:
                    if not (runs := self._take(locks)):
                        time.sleep(_POLL_SECONDS)
                    elif gpus is None or all(run.state == "finished" and not run.has_model for run in runs):
                        stages.finish(self.schedule, runs)
                    else:
                        self._finish_on(gpus, runs)
        finally:
            with self._lock:  # after a failure, the other workers end what they have begun
                self._waiting.clear()

    def _take(self, locks: ExitStack) -> list[Run]:
        with self._lock:
            for runs in self._waiting:
                with suppress(BusyError), ExitStack() as own:
                    for run in runs:
                        own.enter_context(locked(run.folder / FOLDER_LOCK, run.folder))
                    locks.push(own.pop_all())
                    self._waiting.remove(runs)
                    break
            else:
                return []
        for run in runs:
            _check(self.schedule, run, self._settings[run.folder])
            place = next(self._numbers), len(self._settings)
            logger.info("Run %d of %d: %s, seed %d (%s).", *place, run.name, run.seed, run.state)
            if run.state != "finished":
                grid_of(self.schedule).guard(run.folder).record(self._settings[run.folder])
        return runs

    def _finish_on(self, gpus: str, runs: Sequence[Run]) -> None:
        command, environment = [sys.executable, "-m", stages.__name__], {**os.environ, "CUDA_VISIBLE_DEVICES": gpus}
        if code := subprocess.run(
            command, input=pickle.dumps((self.schedule, runs)), env=environment, stdout=2
        ).returncode:
            raise InputError(f"{runs[0].name} with seed {runs[0].seed} failed on GPU {gpus} with exit code {code}")


def run_experiment(schedule: Schedule, inputs: Sequence[Path] = (), overwrite: bool = False) -> CostComparison:
    """Do what is left of the schedule, and compare its runs."""
    sources = [schedule.dataset, *(str(run.training.get("model_name_or_path")) for run in schedule.runs)]
    read, results = [*inputs, *map(Path, sources)], result_files(schedule)
    grid = grid_of(schedule)
    with grid.opened(lambda: checked(schedule), read, overwrite, results, shared=True) as (split, settings):
        queue, groups = _Queue(schedule, settings), device_groups(schedule)
        if len(groups) > 1:
            logger.info("%d runs at a time, on the GPUs %s.", len(groups), " and ".join(groups))
            with ThreadPoolExecutor(len(groups)) as pool:
                list(pool.map(queue.work, groups))
        else:
            queue.work()
        if not schedule.keep_features and not any(schedule.folder.glob(f"*/*/{FOLDER_LOCK}")):
            shutil.rmtree(schedule.folder / FEATURES, ignore_errors=True)
        stages.time_runs(schedule.runs, split, schedule.timed_questions)
        return write_results(schedule, split)
