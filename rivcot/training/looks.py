"""The boxes of a sample as the pointer meets them: each in a view, after the boxes that came before it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from PIL import Image
from torch import Tensor

from dataset_scripts.turns import Turn, alike_after
from modeling_rivcot.boxes import Box
from modeling_rivcot.families import Family
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.pointer import View, patch_grid, view_pixels

from .features import FeatureCache


@dataclass(frozen=True)
class Target:
    """All boxes are on the picture."""

    box: Box
    alike: Sequence[Box]  # of the same name, and still to come
    seen: Sequence[Box]
    elsewhere: Sequence[Box] = ()  # other places that would serve as well


@dataclass(frozen=True)
class Patches:
    """A view's grid of patches: in the cache under `key`, or else still to be made from `pixels`."""

    key: str
    view: View
    pixels: Tensor | None = field(default=None, repr=False)

    def grid(self, model: RivCotModel, cache: FeatureCache | None) -> Tensor:
        grid = cache.get(self.key) if cache else None
        if grid is None:
            assert self.pixels is not None
            grid = patch_grid(model.model, self.pixels)
            if cache:
                cache.put(self.key, grid)
        return grid.to(model.lm_head.weight.device)


@dataclass(frozen=True)
class Looks:
    """What the pointer is asked in one row of a batch."""

    row: int
    patches: Patches
    places: Sequence[int]  # of each box's opener among the row's tokens
    targets: Sequence[Target]


def targets_of(turns: Sequence[Turn], elsewhere: Sequence[Box] = ()) -> list[Target]:
    targets: list[Target] = []
    for index, turn in enumerate(turns):
        if turn.pointed:
            seen = [target.box for target in targets]
            targets.append(Target(turn.pointed.box, alike_after(turns, index), seen, elsewhere))
    return targets


def patches_of(
    key: str, view: View, picture: Callable[[], Image.Image], family: Family, cache: FeatureCache | None
) -> Patches:
    """`picture` is called only if the cache lacks the grid."""
    return Patches(key, view, None if cache and key in cache else view_pixels(family, picture(), view))
