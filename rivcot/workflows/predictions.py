"""`predict`: an answer to every question of a split."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from modeling_rivcot.configuration_rivcot import CROP_MODES, Decoding
from modeling_rivcot.limits import InputError

from ..inference.engine import Engine
from .idle_settings import check_idle_settings
from .interface import part_of, setting, workflow
from .output_settings import WritesFile
from .prompting_settings import PromptingSettings
from .shared_settings import DATASET_HELP, EngineSettings

if TYPE_CHECKING:
    from ..inference.predictions import Predictions


@dataclass(frozen=True)
class PredictSettings(PromptingSettings, EngineSettings, WritesFile):
    dataset: str = setting(help=DATASET_HELP, positional=True)
    split: str = setting(help="the split to answer")
    out: Path = setting(help="the prediction file", metavar="FILE.jsonl")
    crops: str = setting(Decoding.crops, "what follows a box", choices=CROP_MODES)
    shift: float = setting(Decoding.shift, "move each crop by this share of its side", metavar="SHARE")
    blind: bool = setting(False, "leave the picture out")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_prompting(self.locator)
        if self.examples is not None and self.blind:
            raise InputError("--examples does not go with --blind")


@workflow(PredictSettings)
def predict(settings: PredictSettings) -> "Predictions | None":
    """Answer every question of a split; resumes, and shards under torchrun.

    Under torchrun, every process but the first gives None.
    """
    from dataset_scripts.reader import open_split

    from ..inference import predictions

    decoding, engine = part_of(settings, Decoding), part_of(settings, Engine)
    split = open_split(settings.dataset, settings.split)
    prompter = settings.method_for(decoding, split)
    check_idle_settings(engine, decoding, examples=settings.examples is not None)
    return predictions.predict(split, settings.out, engine, decoding, prompter=prompter)
