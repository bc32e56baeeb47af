"""What a locator that needs no training is made from, and what it says of itself."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.locator import Locator

if TYPE_CHECKING:
    from modeling_rivcot.modeling_rivcot import RivCotModel
    from modeling_rivcot.tiles import TileEncoder

    from .attention import Attention
    from .supply import Supply


@dataclass(frozen=True)
class Means:
    supply: "Supply"
    recipe: Recipe
    local: Callable[[], tuple["RivCotModel", "TileEncoder"]]  # gives a model in this process, and may have to load it
    scene_size: int | None
    answering: "RivCotModel | None"  # None if a server's model answers

    @cached_property
    def attention(self) -> "Attention":
        from .attention import Attention

        return Attention(*self.local(), own_scene=not (self.answering and self.recipe.layout.writes_boxes))

    def own_locator(self) -> Locator:
        return self.answering.own_locator() if self.answering else Locator()


class Untrained(Locator):
    gives_crops = True
    reads_lines = False  # whether it runs the text recogniser
    shows_plain_tiles = True  # whether a prediction row tells all the tiles that the model has read

    def __init__(self, means: Means) -> None:
        self.means = means

    @classmethod
    def for_model(cls, means: Means) -> Locator:
        return cls(means)

    @classmethod
    def identity(cls, supply: "Supply") -> dict[str, object]:
        """What a run's answers depend on, beside the locator's name."""
        return {}


class NoLocator(Untrained):
    gives_crops = False

    @classmethod
    def for_model(cls, means: Means) -> Locator:
        return means.own_locator()
