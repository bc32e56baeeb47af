"""Pointing while the model reasons: a first look at the whole picture, and perhaps a second at what it found."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from PIL import Image
from torch import Tensor, nn

from .boxes import Box
from .limits import InputError
from .locator import Locator, Region
from .pointer import Maps, best_box, coverage, more_logit
from .views import View, closer_view, patch_grid, view_pixels, whole_view

if TYPE_CHECKING:
    from .modeling_rivcot import RivCotModel

_KEPT_GRIDS = 32  # for a question's later boxes, and for the next questions about the same picture


class Look(NamedTuple):
    """All that the pointer reads, apart from the language model's state."""

    grid: Tensor
    view: View
    seen: Sequence[Box]
    guess: Box | None = None

    def maps(self, pointer: nn.Module, state: Tensor) -> Maps:
        return pointer(self.grid, state, self.view, self.seen, self.guess)


def box_of(maps: Maps, patch: int, view: View) -> Box:
    """The box of the thing at a patch, on the picture."""
    box = best_box(maps, patch)
    if not box.isfinite().all():
        raise InputError("the pointer's box is not finite: its weights are broken, or its dtype is too narrow")
    x1, y1, x2, y2 = (min(max(value, 0.0), 1.0) for value in view.to_picture(tuple(box.tolist())))
    return x1, y1, x2, y2


class PointerLocator(Locator):
    """Each box is found by itself, so its place in a batch does not matter."""

    places_boxes = True

    def __init__(self, model: "RivCotModel") -> None:
        self.model, self.family, self.recipe = model, model.renderer.family, model.recipe
        self._grids: OrderedDict[tuple[bytes, View], Tensor] = OrderedDict()

    def at_box(
        self, picture: Image.Image, state: Tensor, seen: Sequence[Box], pick: Callable[[Look, Maps], int]
    ) -> Region:
        def point(look: Look) -> tuple[Maps, Box, float]:
            maps, recipe = look.maps(self.model.pointer, state), self.recipe
            logit = recipe.confidence_scale * maps.match[patch := pick(look, maps)] + recipe.confidence_shift
            return maps, box_of(maps, patch, look.view), float(logit.sigmoid())

        view = whole_view(self.family, picture.size, self.recipe.pointer_size)
        grid = self._whole_grid(picture, view)
        maps, box, confidence = point(Look(grid, view, seen))
        if self.recipe.second_look:
            closer = closer_view(self.family, picture.size, view, box, self.recipe.second_look)
            patches = patch_grid(self.model.model, view_pixels(self.family, picture, closer))
            _, box, _ = point(Look(patches, closer, seen, box))  # it only tightens the box
        return Region(box, "pointer", confidence, more=bool(more_logit(maps, coverage([box, *seen], grid)) > 0))

    def _whole_grid(self, picture: Image.Image, view: View) -> Tensor:
        pixels = view_pixels(self.family, picture, view)
        key = hashlib.sha256(pixels.numpy().data).digest(), view
        if key not in self._grids:
            self._grids[key] = patch_grid(self.model.model, pixels)
            if len(self._grids) > _KEPT_GRIDS:
                self._grids.popitem(last=False)
        self._grids.move_to_end(key)
        return self._grids[key]
