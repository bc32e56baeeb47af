"""The recipe that a checkpoint carries, under the key `rivcot` of its `config.json`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal

from .boxes import Box, crop_region
from .limits import InputError

CHECKPOINT_VERSION = 1
DEFAULT_PROMPT = "{context}\n{question}\n{instruction}"


@dataclass(frozen=True)
class Format:
    """What the model writes, and what it is handed."""

    explains: bool = False
    # Where the entities stand: listed before the explanation, mentioned within it, or given in the prompt.
    entities: Literal["listed", "interleaved", "given"] | None = None
    boxes: bool = False
    crops: bool = False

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

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise InputError(f"unknown format {self.format!r}; choose from {', '.join(FORMATS)}")
        if "{question}" not in self.prompt:
            raise InputError("the prompt must contain {question}")
        for name, low, high in (("box_digits", 1, 4), ("crop_growth", 0, 10), ("min_crop", 0, 1)):
            if not low <= getattr(self, name) <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {getattr(self, name)}")

    @property
    def layout(self) -> Format:
        return FORMATS[self.format]

    def region(self, box: Box) -> Box:
        """The part of the picture that is handed over for a written box."""
        return crop_region(box, self.crop_growth, self.min_crop)

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": CHECKPOINT_VERSION, **asdict(self)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Recipe":
        values = dict(stored)
        version = values.pop("format_version", None)
        if version != CHECKPOINT_VERSION:
            raise InputError(
                f"the checkpoint has format version {version}, and this code reads {CHECKPOINT_VERSION}: upgrade rivcot"
            )
        if unknown := sorted(set(values) - {field.name for field in fields(cls)}):
            raise InputError(f"the checkpoint's recipe has unknown settings ({', '.join(unknown)}): upgrade rivcot")
        return cls(**values)


def recipe_of(config: Any, otherwise: Recipe | None = None) -> Recipe:
    """The recipe in a model's config. A stock model has none, and by default is asked for the answer directly."""
    stored = getattr(config, "rivcot", None)
    return Recipe.from_dict(stored) if stored else otherwise or Recipe(format="direct")
