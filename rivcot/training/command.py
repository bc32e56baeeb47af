"""`train`: its settings are TRL's, with those of `arguments.py`."""

import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from ..terminal import printable

if TYPE_CHECKING:
    from .run import TrainResult


def train(config: str | os.PathLike[str] | None = None, **settings: object) -> "TrainResult":
    """Fine-tune a model, or resume the run that `output_dir` holds. Progress goes to standard error.

    Args:
        config: A YAML file, or the name of a built-in one, such as "smolvlm".
        **settings: The flags of `rivcot train`, such as `dataset_name` and `output_dir`. They override the config.
    """
    from .arguments import parse_settings
    from .run import run_training

    argv = [] if config is None else ["--config", os.fspath(config)]
    with redirect_stdout(sys.stderr):  # the trainer prints its progress
        return run_training(parse_settings(argv, settings))


def main(argv: Sequence[str]) -> None:
    from .arguments import parse_settings
    from .run import run_training

    settings = parse_settings(argv)
    prints = settings.training.should_save  # asked first, since a finished run has left its process group
    with redirect_stdout(sys.stderr):
        result = run_training(settings)
    if prints:
        print(printable(f"Saved {result.output_dir} at step {result.steps}."))
