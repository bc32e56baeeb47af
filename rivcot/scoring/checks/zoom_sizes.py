"""The sizes of scene, crop and pointer's view that suit a dataset's boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from modeling_rivcot.boxes import Box, Size
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import crop_size

if TYPE_CHECKING:
    from modeling_rivcot.families import Family
    from modeling_rivcot.renderer import Renderer

Boxes = Sequence[tuple[Box, Size]]  # each with the size of its picture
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


def crop_side(boxes: Boxes, family: "Family", recipe: Recipe) -> int:
    """The least tile that shows most crops with all their pixels."""
    regions, tiles = (crop_size(picture, recipe.region(box)) for box, picture in boxes), _tile_sizes(family)
    side = np.quantile([math.sqrt(math.prod(own)) if recipe.keep_aspect else max(own) for own in regions], _SERVED)
    return next((size for size in tiles if size >= side), tiles[-1])


def pointer_side(boxes: Boxes, family: "Family") -> int:
    """The view in which most boxes are one patch thick. A view is never larger than its picture."""
    patch = family.vision.patch_size
    sides = [math.sqrt(math.prod(picture)) * patch / max(_short_side(box, picture), patch) for box, picture in boxes]
    return int(np.clip(_POINTER_STEP * math.ceil(np.quantile(sides, _SERVED) / _POINTER_STEP), *_POINTER_RANGE))


def suggest_sizes(boxes: Boxes, renderer: "Renderer", *, crops_help: bool) -> ZoomSizes:
    family, in_scene = renderer.family, []
    for box, picture in boxes:
        left, top, right, bottom = renderer.scene_shape(picture).content
        in_scene.append(_short_side(box, (right - left, bottom - top)))
    return ZoomSizes(
        box_side=round(float(np.median([_short_side(*own) for own in boxes])), 1),
        box_side_in_scene=round(float(np.median(in_scene)), 1),
        scene_size=min(_tile_sizes(family)[0], renderer.scene_size) if crops_help else renderer.scene_size,
        crop_size=crop_side(boxes, family, renderer.recipe),
        pointer_size=pointer_side(boxes, family),
    )
