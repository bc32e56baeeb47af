"""Searching records for the region that prints their answer or makes it likeliest. Each result is cached."""

import hashlib
import math
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path

from PIL import Image
from pydantic import TypeAdapter

from dataset_scripts.record import Record
from modeling_rivcot.boxes import WHOLE, Box, crop_region
from modeling_rivcot.families import FAMILIES
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture

from ..client.cache import Cache
from ..devices import default_dtype, pick_device
from ..inference.loading import load_config, load_onto, set_recipe
from ..locators.recognition import read_lines
from ..storage.resources import model_identity, model_source
from .answer_likelihood import AnswerLikelihood
from .printed_answers import printed_answer
from .region_search import FIRST_WINDOWS, PARTS, best_region, windows

_VERSION = 3  # of the search, so that a changed one is not answered from the cache
_SIZES = {
    "scene_size": 256,  # as the built-in configs train, so a gain is one that the trained model can have too
    "crop_size": 384,  # the least at which SmolVLM reads a line of print
}
_ROOM = 0.2  # on each side of a window, whose edges come from a grid and may cut into the thing or its caption
_STORED = TypeAdapter(tuple[Box, float | None, float])


@dataclass(frozen=True)
class Found:
    box: Box
    gain: float | None  # in the answer's log-probability; None if the answer is printed there
    confidence: float


def _question_and_answer(record: Record) -> tuple[str, str]:
    """Without the options: a small model's choice of a letter hardly depends on what it sees, and its words do."""
    question, answers = record.question, record.solution.answers
    answer = ", ".join(question.lettered[letter] for letter in sorted(answers)) if question.options else answers[0]
    return "\n".join([question.context, *question.parts]).strip(), answer.strip()


@dataclass(frozen=True)
class SearchSettings:
    model: str
    batch_size: int
    scene_size: int | None = None
    crop_size: int | None = None
    device: str | None = None
    dtype: str | None = None
    cache: Path | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.batch_size <= 4096:
            raise InputError(f"--batch-size must be from 1 to 4096, not {self.batch_size}")


class Searcher:
    def __init__(self, settings: SearchSettings) -> None:
        self._settings, self._cache, self._source = settings, Cache(settings.cache), model_source(settings.model)
        self._config = config = load_config(self._source)
        sizes = {"scene_size": settings.scene_size, "crop_size": settings.crop_size}
        if not getattr(config, "rivcot", None):  # a trained model keeps its own sizes
            family = FAMILIES[config.model_type](config)
            sizes = {name: family.nearest_size(_SIZES[name]) if size is None else size for name, size in sizes.items()}
        set_recipe(config, sizes, stock_format="direct")
        device = pick_device(None if settings.device == "auto" else settings.device)
        dtype = settings.dtype or str(default_dtype(device)).removeprefix("torch.")
        self._identity = [_VERSION, model_identity(self._source), config.rivcot, dtype]
        self.searched, self.crops, self.seconds = 0, 0, 0.0

    @cached_property
    def likelihood(self) -> AnswerLikelihood:
        model = load_onto(self._source, self._config, self._settings.device, self._settings.dtype)
        return AnswerLikelihood(model, min(self._settings.batch_size, FIRST_WINDOWS))

    def _key(self, record: Record) -> object:
        return [self._identity, hashlib.sha256(record.image).hexdigest(), *_question_and_answer(record)]

    def cached(self, record: Record) -> Found | None:
        stored = self._cache.get(self._key(record))
        return None if stored is None else Found(*_STORED.validate_python(stored))

    def search(self, record: Record) -> Found:
        """Raises `InputError` for a row that cannot be searched."""
        if found := self.cached(record):
            return found
        began = time.perf_counter()
        found = self.printed(record) or self._likeliest(record)
        self._cache.put(self._key(record), astuple(found))
        self.searched, self.seconds = self.searched + 1, self.seconds + time.perf_counter() - began
        return found

    def printed(self, record: Record) -> Found | None:
        picture, (_, answer) = load_picture(record.image), _question_and_answer(record)
        lines = read_lines(picture)
        for own in [answer] if record.question.options else record.solution.answers:
            if found := printed_answer(record.question, own, lines, picture.size):
                return Found(found[0], None, found[1])
        return None

    def _likeliest(self, record: Record) -> Found:
        likelihood, picture = self.likelihood, load_picture(record.image)
        alone = likelihood.ask(picture, *_question_and_answer(record))
        box, best, typical = best_region(self._scores, picture.size, likelihood.renderer.crop_size)
        # Any second picture can change the model's manner of answering. That is no gain from looking.
        gain = best - max(alone, typical)
        return Found(crop_region(box, _ROOM, 0), gain, 1 - math.exp(-max(gain, 0)))

    def _scores(self, regions: Sequence[Box]) -> list[float]:
        self.crops += len(regions)
        return self.likelihood.after(regions)

    def seconds_a_crop(self) -> float:
        """Timed on a few crops of a made-up picture."""
        picture = Image.effect_mandelbrot((512, 512), (-2, -1, 1, 1), 20).convert("RGB")
        self.likelihood.ask(picture, "What is this?", "A drawing")
        began, regions = time.perf_counter(), windows(WHOLE, picture.size, PARTS)
        self.likelihood.after(regions)
        return (time.perf_counter() - began) / len(regions)
