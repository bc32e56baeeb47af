"""How pairs are chosen, and how the diffusion painter paints them."""

import math
from dataclasses import dataclass

from modeling_rivcot.limits import InputError

from ...settings import DEVICE_HELP, Settings, setting
from .edits import RULES
from .questions import TEMPLATES

MAX_PAIRS = 1_000_000
RESTYLING = 0.35  # the share of the steps that a new style takes
_MOST_STEPS = 500
_DIFFUSION = "the diffusion painter"


@dataclass(frozen=True)
class PairPlan(Settings):
    pairs: int = setting(500, "at most this many")
    test_share: float = setting(0.2, "the share of the scenes that make the split test", metavar="SHARE")
    per_picture: int = setting(4, "tries for each photo")
    controls: float = setting(0.15, "the share of pairs whose answer must stay", metavar="SHARE")
    rules: list[str] | None = setting(None, "such as addEntity (default: all eleven)", min_length=1, metavar="RULE")
    templates: list[str] | None = setting(None, "such as count (default: all twelve)", min_length=1, metavar="NAME")
    originals_only: bool = setting(False, "leave the edited pictures out of train")
    seed: int = setting(0, "the seed for scenes, edits and splits")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.pairs <= MAX_PAIRS or not 1 <= self.per_picture <= 1000:
            raise InputError(f"--pairs must be from 1 to {MAX_PAIRS}, and --per-picture from 1 to 1000")
        if not 0 <= self.test_share <= 1 or not 0 <= self.controls <= 1:
            raise InputError("--test-share and --controls must be from 0 to 1")
        for kind, chosen, known in (("rule", self.rules, RULES), ("template", self.templates, TEMPLATES)):
            if unknown := [name for name in chosen or () if name not in known]:
                raise InputError(f"there is no {kind} {unknown[0]}; choose from {', '.join(known)}")


@dataclass(frozen=True)
class Diffusion(Settings):
    device: str | None = setting(None, DEVICE_HELP)
    inpainter: str = setting(
        "stable-diffusion-v1-5/stable-diffusion-inpainting",
        "a Stable Diffusion model",
        metavar="MODEL",
        group=_DIFFUSION,
    )
    controlnet: str = setting(
        "lllyasviel/control_v11f1p_sd15_depth", "its ControlNet for depth", metavar="MODEL", group=_DIFFUSION
    )
    depth: str = setting(
        "depth-anything/Depth-Anything-V2-Small-hf", "the model that estimates depth", metavar="MODEL", group=_DIFFUSION
    )
    steps: int = setting(30, "of denoising", group=_DIFFUSION)
    style: str | None = setting(None, "restyle both pictures of each pair", metavar="PROMPT", group=_DIFFUSION)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (least := math.ceil(1 / RESTYLING) if self.style else 1) <= self.steps <= _MOST_STEPS:
            raise InputError(f"--steps must be from {least} to {_MOST_STEPS}" + " with --style" * bool(self.style))
