"""Running a plan. Each stage of each run leaves a file when it is whole, so a killed experiment goes on from there."""

import gc
import json
import logging
import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
import yaml
from filelock import FileLock, Timeout

from dataset_scripts.reader import Split, open_split
from modeling_rivcot.limits import InputError

from ..evaluation.judge import check_judge
from ..inference.engine import Engine
from ..inference.predictions import predict
from ..storage.outputs import write_lines
from ..storage.resources import resource
from ..training.arguments import parse_settings
from ..training.checkpoints import decides_weights
from ..training.run import main as train
from .plan import Plan, Run
from .results import write_results

logger = logging.getLogger(__name__)
_FEATURES, _LOCK, _MARKER = "_features", ".lock", "experiment.json"


def _write_config(plan: Plan, run: Run, path: Path) -> list[str]:
    folders = {"output_dir": str(run.model), "features_dir": str(plan.folder / _FEATURES)}
    write_lines(path, [yaml.safe_dump({**run.training, **folders}, sort_keys=False).rstrip()])
    return ["--config", str(path)]


def _settings(plan: Plan, run: Run, digests: dict[tuple[str, str], str]) -> dict[str, Any]:
    """All that a run's predictions depend on."""
    splits = {"training data": run.training.get("dataset_train_split", "train"), "test data": plan.split}
    for name in splits.values():
        if (plan.dataset, name) not in digests:
            digests[plan.dataset, name] = open_split(plan.dataset, name).digest()
    predicting = {**asdict(plan.decoding), "dtype": plan.loading.get("dtype")}
    settings = {
        **{key: value for key, value in run.training.items() if decides_weights(key) and key != "dataset_name"},
        **{f"predict.{key}": value for key, value in predicting.items() if key != "batch_size"},
        **{what: digests[plan.dataset, name] for what, name in splits.items()},
    }
    return dict(json.loads(json.dumps(settings, default=str)))


def _check(run: Run, settings: dict[str, Any]) -> None:
    """Refuse to mix a run's files with those of other settings."""
    path = run.folder / "settings.json"
    if not path.exists() or run.state == "to do":
        return
    before = json.loads(path.read_text(encoding="utf-8"))
    if run.state != "finished":  # nothing that is finished rests on these yet
        before.update({key: value for key, value in settings.items() if key.startswith(("predict.", "test "))})
    if run.state == "started" and not any(run.model.glob("checkpoint-*")):
        return
    # A predict setting that the file lacks came with a later release, whose default changes nothing.
    keys = {*before, *(key for key in settings if not key.startswith("predict."))}
    if changed := sorted(key for key in keys if before.get(key) != settings.get(key)):
        raise InputError(
            f"{run.folder} holds a run with other settings ({', '.join(changed)}); "
            "choose another --out, or delete that folder"
        )


def _train(plan: Plan, run: Run) -> None:
    flags = _write_config(plan, run, run.folder / "train.yaml")
    if plan.launcher:
        launcher = [word.replace("{configs}", str(resource("configs"))) for word in plan.launcher]
        if code := subprocess.run([*launcher, "-m", "rivcot", "train", *flags], stdout=2).returncode:
            raise InputError(f"training {run.name} with seed {run.seed} failed with exit code {code}")
    else:
        with redirect_stdout(sys.stderr):
            train(flags)
    run.trained.touch()


def _free_memory() -> None:
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()


def _run(plan: Plan, run: Run, split: Split) -> None:
    if run.state in ("to do", "started"):
        _train(plan, run)
        _free_memory()
    for checkpoint in run.model.glob("checkpoint-*"):
        shutil.rmtree(checkpoint)
    if run.state == "trained":
        logger.info(predict(split, run.predictions, Engine(str(run.model), **plan.loading), plan.decoding))
        _free_memory()
    if not plan.keep_models and run.model.exists():
        run.trained.unlink(missing_ok=True)
        shutil.rmtree(run.model)


def checked(plan: Plan) -> tuple[Split, list[dict[str, Any]]]:
    """Refuse what would stop the plan later, and give its test split and each run's settings. Nothing is written."""
    split, digests = open_split(plan.dataset, plan.split), dict[tuple[str, str], str]()
    if not any(record.solution.answers for record in split.records(pictures=False)):
        raise InputError(f"the split {plan.split} has no answers to score against")
    if plan.metric in ("gap", "both") and not any("pair" in record.details for record in split.records(pictures=False)):
        raise InputError(f"the metric {plan.metric} needs a dataset of pairs")
    if plan.judge:
        check_judge(**plan.judge)
    settings = [_settings(plan, run, digests) for run in plan.runs]
    if not plan.launcher:  # a mistake in the last format's settings should not wait for the others to train
        with tempfile.TemporaryDirectory() as scratch:
            for run in {run.name: run for run in plan.runs}.values():
                parse_settings(_write_config(plan, run, Path(scratch) / "train.yaml"))
    marker = plan.folder / _MARKER
    if plan.folder.exists() and not marker.exists() and (plan.folder.is_file() or any(plan.folder.iterdir())):
        raise InputError(f"{plan.folder} is not empty and holds no experiment; choose another --out")
    for run, own in zip(plan.runs, settings, strict=True):
        _check(run, own)
    return split, settings


def run_experiment(plan: Plan) -> str:
    """Do what is left of the plan, and give its results as text."""
    split, settings = checked(plan)
    write_lines(plan.folder / _MARKER, [json.dumps({"format_version": 1})])
    try:
        lock = FileLock(plan.folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another experiment is running in {plan.folder}") from None
    with lock:
        for run, own in zip(plan.runs, settings, strict=True):  # another may have ended since the first check
            _check(run, own)
        for number, (run, own) in enumerate(zip(plan.runs, settings, strict=True), 1):
            logger.info("Run %d of %d: %s, seed %d (%s).", number, len(plan.runs), run.name, run.seed, run.state)
            if run.state != "finished":
                write_lines(run.folder / "settings.json", [json.dumps(own, indent=2)])
            _run(plan, run, split)
        shutil.rmtree(plan.folder / _FEATURES, ignore_errors=True)
        return write_results(plan, split)
