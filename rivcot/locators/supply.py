"""Making a locator from its name."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from modeling_rivcot.configuration_rivcot import LOCATORS, Recipe
from modeling_rivcot.limits import InputError
from modeling_rivcot.locator import Locator

from . import DEFAULT_DETECTOR, NAMES, kind_of
from .page_search import PageSearch
from .untrained import Means

if TYPE_CHECKING:
    from modeling_rivcot.modeling_rivcot import RivCotModel
    from modeling_rivcot.tiles import TileEncoder

    from .detectors import Detector


def check_locator(name: str, recipe: Recipe, *, remote: bool = False) -> None:
    """Refuse a locator that cannot serve this model, before any weights are loaded."""
    if name not in NAMES:
        raise InputError(f"the locator must be one of {', '.join(NAMES)}, not {name!r:.80}")
    if name == recipe.own_locator:
        return
    layout = recipe.layout
    if layout.given or (layout.writes_boxes and not (name == "auto" and layout.crop_after_each_box)):
        how = "is given the gold entities" if layout.given else f"places its own boxes ({recipe.own_locator})"
        raise InputError(
            f"in the format {recipe.format} the model {how}, so it takes no --locator {name}; "
            "use a stock model, or one that was trained in a format such as direct or cot"
            + "; auto adds the others to its own"
            * layout.crop_after_each_box
        )
    if name in LOCATORS:
        raise InputError(
            f"--locator {name} needs a model that was trained with it, and the format {recipe.format} has no boxes"
        )
    if remote and name == "tiles":
        raise InputError(
            "--locator tiles needs the model in this process; with none, a server tiles the picture itself"
        )


@dataclass(frozen=True)
class Supply:
    """What `load_model` gives a model for its `more_locators`. Each is imported when it is first asked for."""

    detector: str | None = None
    threshold: float | None = None
    device: str | None = None

    @cached_property
    def loaded_detector(self) -> "Detector":
        from .detectors import Detector

        return Detector(self.detector or DEFAULT_DETECTOR, self.device)

    def __call__(self, name: str, model: "RivCotModel", tiles: "TileEncoder") -> Locator:
        check_locator(name, model.recipe)
        return locator_of(name, Means(self, model.recipe, lambda: (model, tiles), model.renderer.scene_size, model))


def locator_of(name: str, means: Means) -> Locator:
    return PageSearch(kind_of(name), means)
