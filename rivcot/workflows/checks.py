"""`check`: what a model's answers rest on."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from modeling_rivcot.retrieval import Decoding

from ..inference.engine import Engine
from .interface import part_of, setting, workflow_of_kinds
from .shared_settings import DATASET_HELP, EngineSettings, require_one_process

if TYPE_CHECKING:
    from ..evaluation.checks import CropCheck, OptionCheck


@dataclass(frozen=True)
class CheckSettings(EngineSettings):
    dataset: str = setting(help=DATASET_HELP, positional=True)
    split: str = setting(help="the split to answer")
    out: Path = setting(help="for each run's predictions; resumes", metavar="DIR")


@dataclass(frozen=True)
class CropCheckSettings(CheckSettings):
    """Score with predicted, oracle, blank, another picture's and shifted crops."""

    shifts: list[float] = setting(
        [0.25, 0.5, 1.0], "how far crops are moved, as shares of their side", nargs="*", metavar="SHARE"
    )


@dataclass(frozen=True)
class OptionCheckSettings(CheckSettings):
    """Move every option, and count how often the answer follows."""


CHECKS: dict[str, type[CheckSettings]] = {"crops": CropCheckSettings, "options": OptionCheckSettings}


@workflow_of_kinds(CHECKS)
def check(settings: CheckSettings) -> "CropCheck | OptionCheck":
    """Test whether a model looks at its crops, and reads the options."""
    from dataset_scripts.reader import open_split

    from ..evaluation.checks import Checker

    require_one_process("run `rivcot check` without torchrun")
    split = open_split(settings.dataset, settings.split)
    checker = Checker(split, settings.out, part_of(settings, Engine), part_of(settings, Decoding))
    return checker.crops(settings.shifts) if isinstance(settings, CropCheckSettings) else checker.options()
