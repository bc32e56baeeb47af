"""Refusing the training settings of any entry before the first one trains. A launcher runs this module too."""

import logging
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import yaml

from modeling_rivcot.limits import InputError

from ..inference.loading import load_config
from ..outputs.writing import write_lines
from ..resources import model_source
from ..training.arguments import parse_settings
from ..training.model_setup import recipe_for
from .launching import launch, visible_gpus
from .schedule import Run, Schedule

logger = logging.getLogger(__name__)
FEATURES = "_features"


def write_config(schedule: Schedule, run: Run, path: Path) -> str:
    folders = {"output_dir": str(run.model), "features_dir": str(schedule.folder / FEATURES)}
    write_lines(path, [yaml.safe_dump({**run.training, **folders}, sort_keys=False).rstrip()])
    return str(path)


def _check(files: Sequence[str], with_models: bool = True) -> None:
    for file in files:
        try:
            settings = parse_settings(["--config", file])
            if with_models:
                source = model_source(settings.model.model_name_or_path)
                recipe_for(settings, load_config(source, settings.model.model_revision))
        except InputError as error:
            raise InputError(f"{Path(file).stem}: {error}") from None


def check_training(schedule: Schedule, has_inputs: bool = True) -> None:
    """Without its inputs, the experiment is only being looked at, so no model is fetched and no launcher started."""
    waiting = {run.name: run for run in schedule.runs if not run.reuses and run.state in ("to do", "started")}
    with tempfile.TemporaryDirectory() as scratch:
        files = [write_config(schedule, run, Path(scratch, f"{name}.yaml")) for name, run in waiting.items()]
        lacks_gpus = any("{configs}" in word for word in schedule.launcher) and not visible_gpus()
        if not (files and schedule.launcher and has_inputs) or lacks_gpus:
            _check(files, has_inputs)
        elif code := launch(schedule, __name__, files):
            raise InputError(f"under the launcher, the check of the training settings ended with exit code {code}")
    if lacks_gpus and files:
        logger.warning("The launcher is not tried, since it needs GPUs and there are none.")


if __name__ == "__main__":
    try:
        _check(sys.argv[1:])
    except InputError as refusal:
        sys.exit(f"rivcot: {refusal}")
