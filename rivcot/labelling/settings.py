"""The settings of the two ways of labelling."""

import math
from dataclasses import dataclass
from pathlib import Path

from modeling_rivcot.limits import MAX_CROPS, InputError

from ..client.settings import LanguageModelSettings
from ..locators import DEFAULT_DETECTOR
from ..settings import DEVICE_HELP, DTYPES, Settings, setting

STAGES = ("filter", "translate", "name", "locate", "select", "weave", "clean")
_DETECTOR, _SEARCH = "the detector", "boxes from the answers alone, in place of the stages"


@dataclass(frozen=True)
class Detecting(Settings):
    """What both ways have."""

    relabel: bool = setting(False, "replace the boxes that rows have, and compare with them")
    cache: Path | None = setting(
        None, "of replies, detections and searches (default: ~/.cache/rivcot/label)", metavar="DIR"
    )
    dry_run: bool = setting(False, "estimate the calls and tokens, or a search's time, and write nothing")
    detector: str = setting(DEFAULT_DETECTOR, "OWL-ViT, OWLv2 or GroundingDINO", group=_DETECTOR)
    threshold: float | None = setting(
        None, "the least confidence of a box (default: the detector's own)", group=_DETECTOR
    )
    batch_size: int = setting(8, "pictures or crops at a time")
    device: str | None = setting(None, DEVICE_HELP)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= (self.threshold or 0) <= 1 or not 1 <= self.batch_size <= 4096:
            raise InputError("--threshold must be from 0 to 1, and --batch-size from 1 to 4096")


@dataclass(frozen=True)
class StageSettings(LanguageModelSettings, Detecting):
    stages: list[str] = setting(
        list(STAGES[2:]), "the stages to run", choices=(*STAGES, "all"), min_length=1, metavar="STAGE"
    )
    vocabulary: Path | None = setting(None, "the allowed labels with their synonyms, or driving", metavar="FILE.yaml")
    wording: Path | None = setting(None, "with the prompts that name and interleave", metavar="FILE.yaml")
    language: str = setting("English", "to translate into")
    keep: int = setting(5, "the best boxes of a row", group=_DETECTOR)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.keep <= MAX_CROPS:
            raise InputError(f"--keep must be from 1 to {MAX_CROPS}")

    @property
    def chosen_stages(self) -> tuple[str, ...]:
        """In the order in which they run."""
        return tuple(stage for stage in STAGES if stage in self.stages or "all" in self.stages)


@dataclass(frozen=True)
class SearchSettings(Detecting):
    model: str = setting(
        "HuggingFaceTB/SmolVLM-256M-Instruct", "a checkpoint or a Hub name, of any family", group=_SEARCH
    )
    margin: float = setting(
        3.0,
        "by how much an attention window must raise the answer's log-probability",
        metavar="NATS",
        group=_SEARCH,
    )
    scene_size: int | None = setting(None, "for a stock model (default: about 256)", metavar="PIXELS", group=_SEARCH)
    crop_size: int | None = setting(None, "for a stock model (default: about 384)", metavar="PIXELS", group=_SEARCH)
    dtype: str | None = setting(
        None, "by default bfloat16 on a GPU or CPU that has it, and else float32", choices=DTYPES, group=_SEARCH
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.margin < math.inf:
            raise InputError(f"--margin must be a number from 0 up, not {self.margin}")
