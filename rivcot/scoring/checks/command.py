"""`check`: what a model's answers rest on, and whether looking closer would help it."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from dataset_scripts.reader import open_split
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.limits import InputError

from ...commands import command
from ...inference.idle_settings import check_idle_settings
from ...inference.settings import MODEL_GROUP, BatchSettings, TileSettings
from ...outputs.grid import Grid
from ...outputs.locks import require_one_process
from ...outputs.settings import Writes
from ...resources import DEFAULT_MODEL
from ...settings import DATASET_HELP, setting

if TYPE_CHECKING:
    from .crops_and_options import CropCheck, OptionCheck
    from .zoom_verdict import ZoomCheck


@dataclass(frozen=True)
class CheckSettings(BatchSettings, Writes):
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


@dataclass(frozen=True)
class ZoomCheckSettings(TileSettings, Writes):
    """Before training: score a stock model on the scene, with any gold crops, with `auto`, and on its full tiling."""

    dataset: str = setting(help=DATASET_HELP, positional=True)
    split: str = setting(help="the split to answer")
    out: Path | None = setting(
        None, "for each run's predictions; resumes (default: checks/zoom-DATASET-SPLIT)", metavar="DIR"
    )
    limit: int = setting(40, "questions to ask; a higher limit keeps the answers of a lower one")
    seed: int = setting(0, "the seed that draws them")
    letters: bool = setting(False, "show the options and ask for a letter, at which small models only guess")
    tiling: bool = setting(True, "the run on the full tiling is by far the slowest", flag="--no-tiling")
    model: str = setting(DEFAULT_MODEL, "a stock model, as a folder or a Hub name", group=MODEL_GROUP)
    batch_size: int = setting(8, "questions at a time", group=MODEL_GROUP)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.limit < 1:
            raise InputError(f"--limit must be at least 1, not {self.limit}")


CHECKS: dict[str, type[CheckSettings | ZoomCheckSettings]] = {
    "crops": CropCheckSettings,
    "options": OptionCheckSettings,
    "zoom": ZoomCheckSettings,
}


@command(CHECKS, lambda result, _, style: [result.written(style)], "markdown", "latex", "json")
def check(settings: CheckSettings | ZoomCheckSettings) -> "CropCheck | OptionCheck | ZoomCheck":
    """Test whether a model looks at its crops and reads the options, or whether looking closer would help."""
    from .crops_and_options import Checker

    require_one_process("run `rivcot check` without torchrun")
    split = open_split(settings.dataset, settings.split)
    engine = settings.engine()
    out = settings.out or Path("checks", f"zoom-{Path(settings.dataset).resolve().name}-{settings.split}")
    if isinstance(settings, ZoomCheckSettings):
        from .zoom_check import ZoomChecker

        grid = Grid(out, "check zoom", "a zoom check")
        zoom = partial(ZoomChecker, split, grid, engine, settings.batch_size, letters=settings.letters)
        with grid.opened(zoom, settings.inputs(), settings.overwrite) as opened:
            return opened.check(settings.limit, settings.seed, tiling=settings.tiling)
    decoding, grid = settings.decoding(), Grid(out, "check", "a check")
    check_idle_settings(engine, replace(decoding, seed=Decoding.seed))  # the seed moves and shuffles
    with grid.opened(partial(Checker, split, grid, engine, decoding), settings.inputs(), settings.overwrite) as checker:
        return checker.crops(settings.shifts) if isinstance(settings, CropCheckSettings) else checker.options()
