"""The method at the level of text: which crop follows a box. The decoder and the server client share it."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from PIL import Image

from .boxes import Box, clean_box, round_box, shifted
from .configuration_rivcot import Recipe
from .conversation import QUARTERS, prompt_regions
from .limits import MAX_CROPS, InputError
from .parsing import parse_answer
from .pictures import PictureSource, blank, cut, load_picture
from .question import Entity, Question
from .trace import Crop, Step, Trace

CROP_MODES = ("predicted", "oracle", "blank", "other")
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
    shift: float = 0.0  # each crop is moved by this share of its side
    blind: bool = False  # the picture is left out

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
        if not isinstance(self.shift, int | float) or not 0 <= self.shift <= 10:
            raise InputError(f"shift must be a number from 0 to 10, not {self.shift!r}")

    @property
    def heat(self) -> float:
        return self.temperature if self.temperature is not None else 0.7 if self.samples > 1 else 0.0


@dataclass(frozen=True)
class Examples:
    """Worked examples ahead of the scene in the first turn, and the words around the question's own prompt."""

    parts: tuple[str | bytes, ...]  # texts, and pictures as files
    lead: str = ""
    tail: str = ""
    size: int | None = None  # of their tiles; None: a crop's


@dataclass(frozen=True)
class Job:
    picture: PictureSource
    question: Question
    gold: tuple[Entity, ...] = ()  # for oracle crops and the oracle formats
    listener: Listener | None = None
    other: "Job | None" = None  # whose picture the crops come from, if they are to be another's
    examples: Examples | None = None


class Retrieval:
    """The steps of one conversation so far, and the crops that answer its boxes."""

    def __init__(self, job: Job, picture: Image.Image, recipe: Recipe, decoding: Decoding) -> None:
        self.job, self.picture, self.recipe, self.decoding = job, picture, recipe, decoding
        self.steps: list[Step] = []
        self.turn = 0
        self.waiting: list[tuple[Crop, Image.Image]] = []  # of the boxes in this turn
        self._crops: list[Crop] = []
        self._text, self._untaken = "", ""  # all that was written; and the part of it that no step holds yet
        self._unused = [entity.box for entity in job.gold] if decoding.crops == "oracle" else []

    @property
    def takes_boxes(self) -> bool:
        layout = self.recipe.layout
        return layout.writes_boxes and not (layout.crops_after_list and self.turn)

    @property
    def out_of_crops(self) -> bool:
        return self.recipe.layout.crops and len(self.steps) >= self.decoding.max_crops

    def beside_scene(self) -> list[Image.Image]:
        """The pictures that the first turn shows after the scene."""
        if self.decoding.blind:
            return []
        for index, region in enumerate(prompt_regions(self.recipe, self.job.gold)):
            quarter = self.recipe.anyres and index < len(QUARTERS)  # part of the scene, whatever the crops are
            self.waiting.append((Crop(0, region), cut(self.picture, region)) if quarter else self._cut(region))
        return self._release()

    def take_box(self, text: str, written: re.Match[str]) -> Step:
        """Add the step `text`, which ends on a box. If the format has crops, the box's crop waits."""
        try:
            box, fault = clean_box([float(number) for number in written.groups()]), None
        except InputError as error:
            box, fault = None, str(error)
        region, cropped = None, self.recipe.layout.crops
        if cropped:
            shown = self._gold_for(box) or box
            self.waiting.append(self._cut(shown and self.recipe.region(shown)))
            region = self.waiting[-1][0].region
        self.steps.append(Step(self._untaken + text, box, region, fault, cropped))
        self._text, self._untaken = self._text + text, ""
        return self.steps[-1]

    def hand_over(self, rest: str = "") -> list[Image.Image]:
        """End the turn, in which `rest` follows the last box, and give the crops that waited."""
        self._text += rest
        self._untaken += rest
        self.turn += 1
        return self._release()

    def _release(self) -> list[Image.Image]:
        waiting, self.waiting = self.waiting, []
        self._crops += [replace(crop, at=len(self._text.strip())) for crop, _ in waiting]
        return [picture for _, picture in waiting]

    def _cut(self, region: Box | None) -> tuple[Crop, Image.Image]:
        decoding, index = self.decoding, len(self._crops) + len(self.waiting)
        if region is None or decoding.crops == "blank" or decoding.blind:
            return Crop(0, None), blank()
        if other := self.job.other:
            # Its own entities where it has any: a crop of empty road would only repeat the blank test.
            region = self.recipe.region(other.gold[index % len(other.gold)].box) if other.gold else region
            return Crop(0, None, foreign=True), cut(load_picture(other.picture), region)
        if decoding.shift:
            region = shifted(region, decoding.shift, Random(repr((decoding.seed, self.job.question, region, index))))
        return Crop(0, region), cut(self.picture, region)

    def _gold_for(self, box: Box | None) -> Box | None:
        # The nearest one, because the model need not mention things in the gold explanation's order.
        if not self._unused:
            return None
        gold = min(self._unused, key=lambda gold: math.dist(gold, box or gold))
        self._unused.remove(gold)
        return round_box(gold, self.recipe.box_digits)

    def trace(self, rest: str, stop_reason: str, **extra: Any) -> Trace:
        """The result, in which `rest` follows the last box or crop."""
        served = len(self.steps) - len(self.waiting)
        unserved = [replace(step, region=None, cropped=False) for step in self.steps[served:]]
        steps = (*self.steps[:served], *unserved, Step(self._untaken + rest))
        text = (self._text + rest).strip()
        answer = parse_answer(text, self.job.question)
        return Trace(text, answer, steps, stop_reason, crops=tuple(self._crops), **extra)
