"""Making a locator from its name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

from modeling_rivcot.configuration_rivcot import LOCATORS, Recipe
from modeling_rivcot.limits import InputError
from modeling_rivcot.locator import Locator

from . import DEFAULT_DETECTOR, NAMES
from .page_search import PageSearch

if TYPE_CHECKING:
    from PIL import Image

    from modeling_rivcot.modeling_rivcot import RivCotModel
    from modeling_rivcot.tiles import TileEncoder

    from .attention import AttentionLocator
    from .detectors import Detector

Loaded = Callable[[], tuple["RivCotModel", "TileEncoder"]]
_UNKNOWN_SCENE = 512  # pixels; a server's model may see no more than this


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
        return self.locator(name, model.recipe, lambda: (model, tiles), model.renderer.scene_size, model)

    def locator(
        self, name: str, recipe: Recipe, local: Loaded, scene_size: int | None, answering: "RivCotModel | None" = None
    ) -> Locator:
        """`local` gives the model in this process. If it is not the one that is `answering`, it may never be needed."""

        @cache
        def attention() -> "AttentionLocator":
            from .attention import AttentionLocator

            return AttentionLocator(*local(), own_scene=not (answering and recipe.layout.writes_boxes))

        def fit(picture: "Image.Image", question: str) -> float:
            from .question_likelihood import question_likelihood

            return question_likelihood(*local(), picture, question)

        if name == "text":
            from .text import TextLocator

            inner: Locator = TextLocator()
        elif name == "detector":
            from .detector import DetectorLocator

            inner = DetectorLocator(recipe, self._detector, self.threshold)
        elif name == "attention":
            inner = attention()
        elif name == "auto" and recipe.layout.writes_boxes:
            from .second_opinion import SecondOpinion

            inner = SecondOpinion(answering.own_locator() if answering else Locator(), attention)
        elif name in ("auto", "tiles"):
            from .auto import AutoLocator
            from .tiles import TilesLocator

            tiles = TilesLocator(answering) if answering else None
            auto = AutoLocator(scene_size or _UNKNOWN_SCENE, recipe.layout.plain, attention, tiles)
            inner = tiles if tiles and name == "tiles" else auto
        else:
            inner = answering.own_locator() if answering else Locator()
        return PageSearch(name, inner, recipe, fit)
