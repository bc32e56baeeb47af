"""The method at the level of text: which crop follows a box. The decoder and the server client share it."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from PIL import Image

from .boxes import Box, clean_box, round_box
from .configuration_rivcot import Recipe
from .limits import MAX_CROPS, InputError
from .parsing import parse_answer
from .pictures import PictureSource, blank, cut
from .question import Question
from .trace import Step, Trace

CROP_MODES = ("predicted", "oracle", "blank")
Listener = Callable[[str | Step], object]


@dataclass(frozen=True)
class Decoding:
    """The choices that are left when a trained model is run."""

    crops: str = "predicted"
    max_crops: int = 8
    max_new_tokens: int = 512
    constrained: bool = True
    batch_size: int = 32
    samples: int = 1
    temperature: float | None = None  # None: greedy for one sample, 0.7 for several
    seed: int = 0

    def __post_init__(self) -> None:
        if self.crops not in CROP_MODES:
            raise InputError(f"crops must be one of {', '.join(CROP_MODES)}, not {self.crops!r}")
        ranges = {
            "max_crops": (0, MAX_CROPS),
            "max_new_tokens": (1, 2**15),
            "batch_size": (1, 4096),
            "samples": (1, 256),
        }
        for name, (low, high) in ranges.items():
            if not isinstance(value := getattr(self, name), int) or not low <= value <= high:
                raise InputError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
        if not isinstance(self.heat, int | float) or not 0 <= self.heat <= 100 or (self.samples > 1 and not self.heat):
            raise InputError("temperature must be a number from 0 to 100, and above 0 for several samples")

    @property
    def heat(self) -> float:
        return self.temperature if self.temperature is not None else 0.7 if self.samples > 1 else 0.0


@dataclass(frozen=True)
class Job:
    picture: PictureSource
    question: Question
    gold: tuple[Box, ...] = ()  # for oracle crops
    listener: Listener | None = None


class Retrieval:
    """The steps of one conversation so far."""

    def __init__(self, job: Job, picture: Image.Image, recipe: Recipe, decoding: Decoding) -> None:
        self.job, self.picture, self.recipe, self.decoding = job, picture, recipe, decoding
        self.steps: list[Step] = []
        self._unused = list(job.gold) if decoding.crops == "oracle" else []

    @property
    def out_of_crops(self) -> bool:
        return self.recipe.traits.crops and len(self.steps) >= self.decoding.max_crops

    def take_box(self, text: str, written: re.Match[str]) -> Image.Image:
        """Close the turn `text` on its box, and give the crop that comes next."""
        try:
            box, fault = clean_box([float(number) for number in written.groups()]), None
        except InputError as error:
            box, fault = None, str(error)
        shown = self._gold_for(box) or box
        region = None if shown is None or self.decoding.crops == "blank" else self.recipe.region(shown)
        self.steps.append(Step(text, box, region, fault))
        return blank() if region is None else cut(self.picture, region)

    def _gold_for(self, box: Box | None) -> Box | None:
        # The nearest one, because the model need not mention things in the gold explanation's order.
        if not self._unused:
            return None
        gold = min(self._unused, key=lambda gold: math.dist(gold, box or gold))
        self._unused.remove(gold)
        return round_box(gold, self.recipe.box_digits)

    def trace(self, last_turn: str, stop_reason: str, **extra: Any) -> Trace:
        steps = (*self.steps, Step(last_turn))
        text = "".join(step.text for step in steps).strip()
        return Trace(text, parse_answer(text, self.job.question), steps, stop_reason, **extra)
