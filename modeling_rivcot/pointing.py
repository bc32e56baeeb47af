"""Pointing while the model reasons: a first look at the whole picture, and perhaps a second at what it found."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from PIL import Image
from torch import Tensor

from .boxes import Box
from .limits import InputError
from .pointer import Maps, best_box, coverage, more_logit
from .retrieval import Pointed
from .views import View, closer_view, patch_grid, view_pixels, whole_view

if TYPE_CHECKING:
    from .modeling_rivcot import RivCotModel

_KEPT_GRIDS = 32  # for a question's later boxes, and for the next questions about the same picture


def box_of(maps: Maps, view: View) -> tuple[Box, float]:
    """The box that the head chooses, on the picture, and its confidence."""
    patch = int(maps.choice.argmax())
    box = best_box(maps, patch)
    if not box.isfinite().all():
        raise InputError("the pointer's box is not finite: its weights are broken, or its dtype is too narrow")
    x1, y1, x2, y2 = (min(max(value, 0.0), 1.0) for value in view.to_picture(tuple(box.tolist())))
    return (x1, y1, x2, y2), float(maps.match[patch].sigmoid())


class Pointing:
    """Each box is found by itself, so its place in a batch does not matter."""

    def __init__(self, model: "RivCotModel") -> None:
        self.model, self.family, self.recipe = model, model.renderer.family, model.recipe
        self._grids: OrderedDict[tuple[bytes, View], Tensor] = OrderedDict()

    def __call__(self, picture: Image.Image, state: Tensor, seen: Sequence[Box]) -> Pointed:
        """`state` is the language model's where it opened the box, and `seen` are its earlier boxes."""
        view = whole_view(self.family, picture.size, self.recipe.pointer_size)
        grid = self._whole_grid(picture, view)
        maps = self.model.pointer(grid, state, view, seen)
        box, confidence = box_of(maps, view)
        if self.recipe.second_look:
            closer = closer_view(self.family, picture.size, view, box, self.recipe.second_look)
            patches = patch_grid(self.model.model, view_pixels(self.family, picture, closer))
            box, confidence = box_of(self.model.pointer(patches, state, closer, seen, box), closer)
        return Pointed(box, confidence, more=bool(more_logit(maps, coverage([box, *seen], grid)) > 0))

    def _whole_grid(self, picture: Image.Image, view: View) -> Tensor:
        pixels = view_pixels(self.family, picture, view)
        key = hashlib.sha256(pixels.numpy().data).digest(), view
        if key not in self._grids:
            self._grids[key] = patch_grid(self.model.model, pixels)
            if len(self._grids) > _KEPT_GRIDS:
                self._grids.popitem(last=False)
        self._grids.move_to_end(key)
        return self._grids[key]
