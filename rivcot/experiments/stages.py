"""Training, predicting and timing the runs of one model. Each stage leaves a file when it is whole."""

import logging
import pickle
import shutil
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from dataset_scripts.reader import Split, open_split
from modeling_rivcot.limits import InputError

from ..devices import free_memory
from ..inference.engine import Engine
from ..inference.predictions import predict
from ..outputs.bases import refuse_bases
from ..training.command import main as train
from .costs import forget_costs, store_picture_tokens, store_timing, stored_timing
from .launching import launch
from .schedule import Run, Schedule
from .training_check import write_config

logger = logging.getLogger(__name__)


def _train(schedule: Schedule, run: Run) -> None:
    flags = ["--config", write_config(schedule, run, config := run.folder / "train.yaml")]
    if not schedule.launcher:
        with redirect_stdout(sys.stderr):
            train(flags)
    elif code := launch(schedule, "rivcot", ["train", *flags]):
        raise InputError(f"training {run.name} with seed {run.seed} failed with exit code {code}")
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


def time_runs(runs: Sequence[Run], split: Split, questions: int) -> None:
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


def finish(schedule: Schedule, runs: Sequence[Run]) -> None:
    """`runs` are the one that trains a model, and those that reuse it."""
    split = open_split(schedule.dataset, schedule.split)
    for run in runs:
        _run(schedule, run, split)
    if not schedule.keep_models:
        time_runs(runs, split, schedule.timed_questions)
        _delete_model(runs[0])


if __name__ == "__main__":  # in a process that sees only the GPUs of these runs
    logging.basicConfig(format="%(message)s")
    for name in ("rivcot", __name__):
        logging.getLogger(name).setLevel(logging.INFO)
    try:
        finish(*pickle.load(sys.stdin.buffer))
    except InputError as refusal:
        sys.exit(f"rivcot: {refusal}")
