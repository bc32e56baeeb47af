"""Searching records for the region that prints their answer or makes it likeliest. Each result is cached."""

import hashlib
import math
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import islice

from PIL import Image
from pydantic import TypeAdapter

from dataset_scripts.record import Record
from dataset_scripts.turns import write_turns
from modeling_rivcot.boxes import WHOLE, Box, crop_region
from modeling_rivcot.conversation import write_prompt
from modeling_rivcot.families import FAMILIES
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.renderer import recipe_of

from ...client.cache import Cache
from ...devices import cpu_has_bfloat16, default_dtype, pick_device
from ...inference.loading import load_config, load_onto, set_recipe
from ...locators.attention import Attention
from ...locators.detector import threshold_of
from ...locators.detectors import THRESHOLDS, Detector
from ...locators.recognition import read_lines
from ...locators.targets import targets_of
from ...resources import model_identity, model_source
from ..cached_detector import CachedDetector
from ..settings import SearchSettings
from .answer_likelihood import AnswerLikelihood
from .lessons import answer_text, taught
from .printed_answers import printed_answers
from .proposals import GROWTH, MOST, Proposal, proposals_of

_VERSION = 4  # of the search, so that a changed one is not answered from the cache
_SIZES = {
    "scene_size": 256,  # as the built-in configs train, so a gain is one that the trained model can have too
    "crop_size": 384,  # the least at which SmolVLM reads a line of print
}
_WINDOWS = 2
# A question's work, in the time of one crop. The scene counts as one, the detector as two and the attention as three.
LEAST_CROPS, MOST_CROPS = 4, 7 + MOST + _WINDOWS
_KNOWN = math.log(0.5)  # a model that finds the answer likelier than this from the scene needs no crop


@dataclass(frozen=True)
class Place:
    box: Box
    gain: float  # in the answer's log-probability
    confidence: float


@dataclass(frozen=True)
class Found:
    printed: tuple[Box, ...] = ()  # the best first
    detected: Place | None = None
    window: Place | None = None  # of the attention
    is_plain: bool = False  # the scene alone shows the answer


_STORED = TypeAdapter(Found)


class Searcher:
    """It loads a model or a detector only once it meets an answer that is not printed."""

    def __init__(self, settings: SearchSettings) -> None:
        self._settings, self._cache, self._source = settings, Cache(settings.cache), model_source(settings.model)
        self._config = config = load_config(self._source)
        sizes = {"scene_size": settings.scene_size, "crop_size": settings.crop_size}
        if not getattr(config, "rivcot", None):  # a trained model keeps its own sizes
            family = FAMILIES[config.model_type](config)
            sizes = {name: family.nearest_size(_SIZES[name]) if size is None else size for name, size in sizes.items()}
        set_recipe(config, sizes, stock_format="direct")
        self._recipe = recipe_of(config)
        self._device = None if settings.device == "auto" else settings.device
        device = pick_device(self._device)
        is_fast = device.type == "cpu" and cpu_has_bfloat16()
        self._dtype = settings.dtype or ("bfloat16" if is_fast else str(default_dtype(device)).removeprefix("torch."))
        self._identity = [_VERSION, model_identity(self._source), config.rivcot, self._dtype]
        self._identity += [model_identity(settings.detector), settings.threshold]
        self.searched, self.crops, self.seconds = 0, 0, 0.0

    @cached_property
    def _model(self) -> RivCotModel:
        return load_onto(self._source, self._config, self._settings.device, self._dtype)

    @cached_property
    def likelihood(self) -> AnswerLikelihood:
        return AnswerLikelihood(self._model, min(self._settings.batch_size, MOST))

    @cached_property
    def _detector(self) -> CachedDetector:
        return CachedDetector(Detector(self._settings.detector, self._device), self._cache, 1)

    @cached_property
    def _attention(self) -> Attention:
        return Attention(self._model, self.likelihood.encode, own_scene=False)

    def _key(self, record: Record) -> object:
        asked = astuple(record.question), record.solution.answers, record.solution.explanation
        return [self._identity, hashlib.sha256(record.image).hexdigest(), asked]

    def cached(self, record: Record) -> Found | None:
        stored = self._cache.get(self._key(record))
        return None if stored is None else _STORED.validate_python(stored)

    def search(self, record: Record) -> Found:
        """Raises `InputError` for a row that cannot be searched."""
        if found := self.cached(record):
            return found
        began = time.perf_counter()
        found = Found(printed) if (printed := self.printed(record)) else self._likeliest(record)
        self._cache.put(self._key(record), _STORED.dump_python(found, mode="json"))
        self.searched, self.seconds = self.searched + 1, self.seconds + time.perf_counter() - began
        return found

    def printed(self, record: Record) -> tuple[Box, ...]:
        picture, question = load_picture(record.image), record.question
        lines, answers = read_lines(picture), [answer_text(record)] if question.options else record.solution.answers
        found = (printed_answers(question, answer, lines, picture.size) for answer in answers)
        return tuple(next(filter(None, found), ()))

    def _texts(self, record: Record) -> tuple[str, ...]:
        """What the model is asked, and the reply whose likelihood counts."""
        question, recipe = record.question, self._recipe
        if recipe.heads:  # it is asked as it was trained
            looking, *_, reply = write_turns(question, taught(record, WHOLE).solution, recipe)
            return write_prompt(question, recipe), reply.text, looking.written(recipe.box_notation.opener)
        # Without the options: a small model's choice of a letter hardly depends on what it sees, and its words do.
        return "\n".join([question.context, *question.parts]).strip(), answer_text(record)

    def _proposals(self, record: Record) -> tuple[list[Proposal], bool]:
        """The detector's, and whether it is sure of one."""
        if not (targets := targets_of(record.question)):
            return [], False
        (candidates,) = self._detector.candidates([(record.image, [target.name for target in targets])])
        detector = self._detector.detector
        found = proposals_of(targets, candidates or [], threshold_of(detector, self._settings.threshold))
        return found, any(own.score >= THRESHOLDS[detector.kind] for own in found)

    def _likeliest(self, record: Record) -> Found:
        picture, is_trained = load_picture(record.image), bool(self._recipe.heads)
        alone = self.likelihood.ask(picture, *self._texts(record))
        (proposals, is_sure), detected, window = self._proposals(record), None, None
        if proposals:
            boxes = [own.box for own in proposals]
            crops = [self._recipe.region(box) if is_trained else crop_region(box, GROWTH, 0) for box in boxes]
            score, best = max(zip(self._scores(crops), proposals, strict=True), key=lambda own: own[0] + own[1].prior)
            detected = Place(best.box, score - alone, best.score)
        if not is_sure:
            boxes = [own.box for own in islice(self._attention.regions(picture, record.question), _WINDOWS)]
            *scores, whole = self._scores([*boxes, WHOLE])
            score, box = max(zip(scores, boxes, strict=True))
            # Any second picture can change the model's manner of answering. That is no gain from looking.
            gain = score - max(alone, whole)
            window = Place(box, gain, 1 - math.exp(-max(gain, 0)))
        return Found((), detected, window, alone > _KNOWN and not is_trained)

    def _scores(self, regions: Sequence[Box]) -> list[float]:
        self.crops += len(regions)
        return self.likelihood.after(regions)

    def seconds_a_crop(self) -> float:
        """Timed on a few crops of a made-up picture."""
        picture = Image.effect_mandelbrot((512, 512), (-2, -1, 1, 1), 20).convert("RGB")
        self.likelihood.ask(picture, "What is this?", "A drawing")
        began, regions = time.perf_counter(), [(0.1 * index, 0.0, 1.0, 1.0) for index in range(MOST)]
        self.likelihood.after(regions)
        return (time.perf_counter() - began) / len(regions)
