"""The recipe that a checkpoint carries, under the key `rivcot` of its `config.json`, and the settings of decoding."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, SupportsFloat

from .boxes import Box, crop_region
from .limits import MAX_CROPS, InputError
from .notation import NOTATIONS, Notation
from .parts import Parts

CHECKPOINT_VERSION = 4
# The locators that a recipe can store. Any but `written` adds a module of its name to the stock model.
LOCATORS = Parts[Any]({"written": "locator.Locator", "pointer": "pointer.PointerLocator"})
PLAIN = "plain"  # how a stock model is asked unless a format is named. Nothing is trained or stored in it.
DEFAULT_PROMPT = "{context}\n{question}\n{instruction}"
_PLACES = (
    ("prompt", "{question}"),
    ("question_prompt", "{text}"),
    ("question_prompt", "{options}"),
    ("crops_prompt", "{crops}"),
)
_RANGES = {
    "box_digits": (1, 4),
    "crop_growth": (0, 10),
    "min_crop": (0, 1),
    "pointer_size": (16, 2048),
    "pointer_depth": (0, 1),
    "confidence_scale": (0, 100),
    "confidence_shift": (-100, 100),
    "least_confidence": (0, 1),
    "second_look": (0, 2048),
}
CROP_MODES = ("predicted", "oracle", "blank", "other")


@dataclass(frozen=True)
class Format:
    """What the model writes, and what it is handed."""

    explains: bool = False
    # Where the entities stand: listed before the explanation, mentioned within it, or given in the prompt.
    entities: Literal["listed", "interleaved", "given"] | None = None
    boxes: bool = False
    crops: bool = False
    plain: bool = False  # it replies in its own words, and chooses an option by the likelihood of its text

    @property
    def given(self) -> bool:
        return self.entities == "given"

    @property
    def writes_boxes(self) -> bool:
        return self.boxes and not self.given

    @property
    def crop_after_each_box(self) -> bool:
        return self.crops and self.entities == "interleaved"

    @property
    def crops_after_list(self) -> bool:
        return self.crops and self.entities == "listed"


FORMATS = {
    "direct": Format(),
    "cot": Format(True),
    "labels": Format(True, "listed"),
    "boxes": Format(True, "listed", boxes=True),
    "crops": Format(True, "listed", boxes=True, crops=True),
    "interleaved-labels": Format(True, "interleaved"),
    "interleaved-boxes": Format(True, "interleaved", boxes=True),
    "rivcot": Format(True, "interleaved", boxes=True, crops=True),
    "oracle-labels": Format(True, "given"),
    "oracle-boxes": Format(True, "given", boxes=True),
    "oracle-crops": Format(True, "given", crops=True),
}


@dataclass(frozen=True)
class Recipe:
    """Everything on which training and decoding must agree. The defaults are the paper's."""

    format: str = "rivcot"
    prompt: str = DEFAULT_PROMPT
    box_digits: int = 3
    crop_growth: float = 0.5
    min_crop: float = 0.0
    scene_size: int | None = None  # None: the vision tower's own
    crop_size: int | None = None
    anyres: bool = False  # the scene is followed by its four quarters
    keep_aspect: bool = False  # a tile has its picture's shape, in at most the tokens of the square
    notation: str = "paper"
    locator: str = "written"  # who places a box: the language model, digit by digit, or the pointer
    pointer_size: int = 576  # the pointer sees the picture with the area of a square of this side
    second_look: int = 0  # the same for the surroundings of its box, in which it points again; 0: it does not
    pointer_depth: float = 0.5  # the share of the tower's layers through which the pointer's views go
    # The pointer's confidence is the sigmoid of its logit, scaled and shifted. Training fits these on held-out rows.
    confidence_scale: float = 1.0
    confidence_shift: float = 0.0
    least_confidence: float = 0.0  # if its first box has less, the model says that it has found nothing
    crop_text: bool = False  # each crop comes with the text that is recognised in it
    trained: bool = True  # False for a stock model, which has not learnt how an answer ends
    question_prompt: str = "{text} {options}"  # of each part that has options; {number} counts the parts
    entities_mark: str = "Entities:"
    crops_prompt: str = "Crops: {crops}."  # the second turn of the format `crops`
    # It learnt from conversations without our instruction or marks, so it is neither told them nor held to them.
    own_wording: bool = False
    # It was trained before format version 4: with the markup and tiles of `Family.former`, and crops without labels.
    former_markup: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        self._check_types()
        if self.format not in (*FORMATS, PLAIN):
            raise InputError(f"unknown format {self.format!r}; choose from {', '.join(FORMATS)}")
        if self.notation not in NOTATIONS:
            raise InputError(f"unknown notation {self.notation!r}; choose from {', '.join(NOTATIONS)}")
        if self.box_notation.is_call and (self.format, self.locator) != ("rivcot", "written"):
            raise InputError(f"the notation {self.notation} needs the format rivcot and the locator written")
        if self.crop_text and (self.format != "rivcot" or self.box_notation.is_call):
            raise InputError("crop_text needs the format rivcot, in another notation than tool")
        for name, needed in _PLACES:
            if needed not in getattr(self, name):
                raise InputError(f"the {name} must contain {needed}")
        if len(self.entities_mark.strip().splitlines()) != 1:
            raise InputError("the entities_mark must be one line of text")
        if self.locator not in LOCATORS:
            raise InputError(f"a recipe's locator is {' or '.join(LOCATORS)}, not {self.locator!r}")
        for name, (low, high) in _RANGES.items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {getattr(self, name)}")

    def _check_types(self) -> None:
        for name in ("format", "notation", "locator", "entities_mark", *dict(_PLACES)):
            if not isinstance(getattr(self, name), str):
                raise InputError(f"{name} must be text, not {getattr(self, name)!r}")
        for name in (*_RANGES, "scene_size", "crop_size"):
            value = getattr(self, name)
            if not isinstance(value, SupportsFloat) and not (value is None and name not in _RANGES):
                raise InputError(f"{name} must be a number, not {value!r}")
        for name in ("anyres", "keep_aspect", "crop_text", "trained", "own_wording", "former_markup"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}")

    @property
    def layout(self) -> Format:
        return Format(plain=True) if self.format == PLAIN else FORMATS[self.format]

    @property
    def own_locator(self) -> str:
        """The stored one serves the format `rivcot`. Any other format writes its boxes, if it has any."""
        if self.layout.crop_after_each_box:
            return self.locator
        return "written" if self.layout.writes_boxes else "none"

    @property
    def heads(self) -> tuple[str, ...]:
        """The modules that place its boxes. They are trained whole, with a loss of their own."""
        return () if self.own_locator in ("written", "none") else (self.own_locator,)

    @property
    def box_notation(self) -> Notation:
        """For a picture that fills its tile. `Renderer.notation` knows the model's tiles."""
        return NOTATIONS[self.notation].of(self.box_digits)

    def changed(self, settings: Mapping[str, Any]) -> "Recipe":
        """With these settings in place of its own. One that is None stays as it is."""
        known = [own.name for own in fields(self)]
        if unknown := sorted(set(settings) - set(known)):
            raise InputError(f"unknown setting {unknown[0]}; a recipe has {', '.join(known)}")
        return replace(self, **{name: value for name, value in settings.items() if value is not None})

    def region(self, box: Box) -> Box:
        """The part of the picture that is handed over for a written box."""
        return crop_region(box, self.crop_growth, self.min_crop)

    def to_dict(self) -> dict[str, object]:
        return {"format_version": CHECKPOINT_VERSION, **asdict(self)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Recipe":
        values = dict(stored)
        version = values.pop("format_version", None)
        if version not in range(1, CHECKPOINT_VERSION + 1):
            raise InputError(
                f"the checkpoint has format version {version}, and this code reads {CHECKPOINT_VERSION}: upgrade rivcot"
            )
        if unknown := sorted(set(values) - {own.name for own in fields(cls)}):
            raise InputError(f"the checkpoint's recipe has unknown settings ({', '.join(unknown)}): upgrade rivcot")
        return cls(**{"former_markup": version < 4, **values})  # a setting that came later has its default


# How a model that we have not trained is asked. If it is to write boxes, it has to be told their scale.
UNTRAINED = Recipe("direct", DEFAULT_PROMPT + "\n{scale}", trained=False)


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
    locator: str | None = None  # None: the model's default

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
        temperature = self.sampling_temperature
        if (
            not isinstance(temperature, int | float)
            or not 0 <= temperature <= 100
            or (self.samples > 1 and not temperature)
        ):
            raise InputError("temperature must be a number from 0 to 100, and above 0 for several samples")
        if not isinstance(self.shift, int | float) or not 0 <= self.shift <= 10:
            raise InputError(f"shift must be a number from 0 to 10, not {self.shift!r}")

    @property
    def true_crops(self) -> bool:
        """False in a control, which changes what a crop shows to see what rests on it."""
        return self.crops == "predicted" and not self.shift and not self.blind

    def locator_for(self, recipe: Recipe, default: str | None = None) -> str:
        """The locator's name. A baseline that blinds the model or sets its crops gains none by default."""
        if self.locator or self.blind or self.crops != "predicted":
            return self.locator or recipe.own_locator
        return default or ("auto" if recipe.layout.plain else recipe.own_locator)

    @property
    def sampling_temperature(self) -> float:
        return self.temperature if self.temperature is not None else 0.7 if self.samples > 1 else 0.0
