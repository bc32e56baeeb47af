"""The sizes of scene, crop and pointer's view that suit a dataset's boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from modeling_rivcot.boxes import Box, Size
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import crop_size

if TYPE_CHECKING:
    from modeling_rivcot.families import Family
    from modeling_rivcot.renderer import Renderer

_SERVED = 0.75  # the share of the boxes for which a size has to be enough
_POINTER_STEP, _POINTER_RANGE = 64, (256, 1024)


@dataclass(frozen=True)
class ZoomSizes:
    """In pixels. The first two describe the gold boxes, and the others are keys of the recipe."""

    box_side: float  # the median short side
    box_side_in_scene: float  # the same in the scene that was measured
    scene_size: int
    crop_size: int
    pointer_size: int


def _tile_sizes(family: "Family") -> list[int]:
    """Those that the family reads, from half its own tile to the whole. A smaller tile has too few tokens."""
    sizes = []
    for size in range(math.ceil(family.default_size / 2), family.default_size + 1):
        try:
            family.tile_shape((1, 1), size)
        except InputError:
            continue
        sizes.append(size)
    return sizes


def _short_side(box: Box, picture: Size) -> float:
    return min((box[2] - box[0]) * picture[0], (box[3] - box[1]) * picture[1])


def suggest_sizes(boxes: Sequence[tuple[Box, Size]], renderer: "Renderer", *, crops_help: bool) -> ZoomSizes:
    """`boxes` are the gold ones, each with the size of its picture."""
    recipe, tiles = renderer.recipe, _tile_sizes(renderer.family)
    sides, in_scene, crop_sides, view_sides = [], [], [], []
    for box, picture in boxes:
        left, top, right, bottom = renderer.scene_shape(picture).content
        sides.append(_short_side(box, picture))
        in_scene.append(_short_side(box, (right - left, bottom - top)))
        region = crop_size(picture, recipe.region(box))
        crop_sides.append(math.sqrt(math.prod(region)) if recipe.keep_aspect else max(region))
        # The view in which the box is one patch thick. A view is never larger than its picture.
        patch = renderer.family.vision.patch_size
        view_sides.append(math.sqrt(math.prod(picture)) * patch / max(sides[-1], patch))
    crop = np.quantile(crop_sides, _SERVED)
    view = _POINTER_STEP * math.ceil(np.quantile(view_sides, _SERVED) / _POINTER_STEP)
    return ZoomSizes(
        box_side=round(float(np.median(sides)), 1),
        box_side_in_scene=round(float(np.median(in_scene)), 1),
        scene_size=min(tiles[0], renderer.scene_size) if crops_help else renderer.scene_size,
        crop_size=next((size for size in tiles if size >= crop), tiles[-1]),
        pointer_size=int(np.clip(view, *_POINTER_RANGE)),
    )
