"""Making a locator from its name."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from modeling_rivcot.configuration_rivcot import LOCATORS, Recipe
from modeling_rivcot.limits import InputError
from modeling_rivcot.locator import Locator

from . import DEFAULT_DETECTOR, NAMES

if TYPE_CHECKING:
    from modeling_rivcot.modeling_rivcot import RivCotModel
    from modeling_rivcot.tile_encoder import TileEncoder

    from .detectors import Detector

_WITHOUT_THE_MODEL = ("text", "detector")


def check_locator(name: str, recipe: Recipe, *, remote: bool = False) -> None:
    """Refuse a locator that cannot serve this model, before any weights are loaded."""
    if name not in NAMES:
        raise InputError(f"the locator must be one of {', '.join(NAMES)}, not {name!r:.80}")
    if name == recipe.own_locator:
        return
    layout = recipe.layout
    if layout.writes_boxes or layout.given:
        how = "is given the gold entities" if layout.given else f"places its own boxes ({recipe.own_locator})"
        raise InputError(
            f"in the format {recipe.format} the model {how}, so it takes no --locator {name}; "
            "use a stock model, or one that was trained in a format such as direct or cot"
        )
    if name in LOCATORS:
        raise InputError(
            f"--locator {name} needs a model that was trained with it, and the format {recipe.format} has no boxes"
        )
    if remote and name not in _WITHOUT_THE_MODEL:
        raise InputError(
            f"--locator {name} needs the model in this process; a server takes {' and '.join(_WITHOUT_THE_MODEL)}"
        )


@dataclass(frozen=True)
class Supply:
    """What `load_model` gives a model for its `more_locators`. Each is imported when it is first asked for."""

    detector: str | None = None
    threshold: float | None = None
    device: str | None = None

    @cached_property
    def _detector(self) -> "Detector":
        from .detectors import Detector

        return Detector(self.detector or DEFAULT_DETECTOR, self.device)

    def identity(self, name: str) -> dict[str, object]:
        """What a run's answers depend on, beside the locator's name."""
        if name != "detector":
            return {}
        from .detector import threshold_of

        return {"detector": self._detector.identity, "threshold": threshold_of(self._detector, self.threshold)}

    def __call__(self, name: str, model: "RivCotModel", tiles: "TileEncoder") -> Locator:
        check_locator(name, model.recipe)
        if name in _WITHOUT_THE_MODEL:
            return self.without_the_model(name, model.recipe)
        from .attention import AttentionLocator
        from .auto import AutoLocator
        from .tiles import TilesLocator

        if name == "tiles":
            return TilesLocator(model)
        attention = AttentionLocator(model, tiles)
        return attention if name == "attention" else AutoLocator(model.renderer, attention, TilesLocator(model))

    def without_the_model(self, name: str, recipe: Recipe) -> Locator:
        if name == "text":
            from .text import TextLocator

            return TextLocator()
        if name == "detector":
            from .detector import DetectorLocator

            return DetectorLocator(recipe, self._detector, self.threshold)
        return Locator()
