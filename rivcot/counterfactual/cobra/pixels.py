"""The edits of a photo that need no generative model: paste, remove, recolour and swap."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from random import Random

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

from dataset_scripts.geometry import area, shared_area
from modeling_rivcot.boxes import WHOLE, Box, to_pixel_xyxy

from .edits import Edit
from .graph import Graph, Node, Scene
from .words import LEFT

HUES = {"red": (0, 14), "yellow": (54, 14), "green": (120, 45), "blue": (222, 30)}  # degrees: the middle and the reach
_AREAS = (0.015, 0.2)  # of the picture: smaller is not seen, and larger leaves too much to fill
Mask = NDArray[np.bool_]


def mask_of(node: Node, size: tuple[int, int]) -> Mask:
    """Its outline if the source has one, and otherwise its box."""
    x1, y1, x2, y2 = to_pixel_xyxy(node.box, size)
    canvas = ImageDraw.Draw(mask := Image.new("1", size))
    for polygon in node.outline or ((0, 0, 1, 0, 1, 1, 0, 1),):
        points = zip(polygon[::2], polygon[1::2], strict=False)
        canvas.polygon([(x1 + x * (x2 - x1 - 1), y1 + y * (y2 - y1 - 1)) for x, y in points], 1)
    return np.array(mask)


def _hue_offsets(hsv: NDArray[np.uint8], colour: str) -> NDArray[np.float64]:
    return np.asarray((hsv[..., 0] / 255 * 360 - HUES[colour][0] + 180) % 360 - 180)


def colour_of(picture: Image.Image, node: Node) -> str | None:
    """The colour of at least 40% of the thing's pixels, if one is."""
    hsv = np.asarray(picture.convert("HSV"))[mask_of(node, picture.size)]
    vivid = (hsv[:, 1] > 110) & (hsv[:, 2] > 70)
    counts = {colour: (vivid & (abs(_hue_offsets(hsv, colour)) <= reach)).sum() for colour, (_, reach) in HUES.items()}
    return next((colour for colour, count in counts.items() if count > 0.4 * len(hsv)), None)


def _through(picture: Image.Image, new: Image.Image, mask: Mask) -> Image.Image:
    """`new` within the mask, fading in from its edge. No pixel outside it changes."""
    soft = np.asarray(Image.fromarray(mask).convert("L").filter(ImageFilter.BoxBlur(1))) * mask
    return Image.composite(new, picture, Image.fromarray(soft))


def recolour(picture: Image.Image, node: Node, old: str, new: str) -> Image.Image:
    hsv = np.array(picture.convert("HSV"))
    offsets, inside = _hue_offsets(hsv, old), ndimage.binary_dilation(mask_of(node, picture.size), iterations=2)
    chosen = inside & (abs(offsets) <= HUES[old][1] + 14) & (hsv[..., 1] > 45)
    hsv[..., 0] = (HUES[new][0] + offsets / 4) % 360 / 360 * 255
    if new == "yellow":  # a dark yellow looks olive
        hsv[..., 2] = 255 * (hsv[..., 2] / 255) ** 0.55
    return _through(picture, Image.frombytes("HSV", picture.size, hsv.tobytes()).convert("RGB"), chosen)


def remove(picture: Image.Image, node: Node) -> Image.Image:
    """Fill its place from the surroundings, from coarse to fine."""
    hole = ndimage.binary_dilation(mask_of(node, picture.size), iterations=max(picture.size) // 100 + 2)
    known = (~hole).astype(np.float32)[..., None]
    pixels = np.asarray(picture, dtype=np.float32) * known
    filled = np.broadcast_to(pixels.sum((0, 1)) / max(known.sum(), 1), pixels.shape)
    for share in (2, 4, 8, 16, 32, 64):
        side = max(max(picture.size) // share, 3)
        total, weight = (ndimage.uniform_filter(values, (side, side, 1)) for values in (pixels, known))
        filled = (total + 0.05 * filled) / (weight + 0.05)
    return _through(picture, Image.fromarray(filled.round().clip(0, 255).astype(np.uint8)), hole)


def paste(picture: Image.Image, source: Image.Image, node: Node, box: Box) -> Image.Image:
    """The thing `node` of `source`, scaled into `box`."""
    x1, y1, x2, y2 = to_pixel_xyxy(box, picture.size)
    layer, patch = picture.copy(), source.crop(to_pixel_xyxy(node.box, source.size))
    layer.paste(patch.resize((max(x2 - x1, 1), max(y2 - y1, 1)), Image.Resampling.LANCZOS), (x1, y1))
    return _through(picture, layer, mask_of(replace(node, box=box), picture.size))


def _stands_free(graph: Graph, node: Node) -> bool:
    """Of a fair size, and neither over nor under much of another thing that is about as small."""
    others = [other.box for other in graph.nodes if other.id != node.id and area(other.box) < 4 * area(node.box)]
    clear = all(shared_area(node.box, box) < 0.25 * min(area(box), area(node.box)) for box in others)
    return clear and _AREAS[0] <= area(node.box) <= _AREAS[1]


def _is_whole(graph: Graph, node: Node) -> bool:
    """In one piece that fills much of its box, so not mostly hidden, and not cut off by the picture's edge."""
    solid = len(node.outline) == 1 and mask_of(replace(node, box=WHOLE), (32, 32)).mean() > 0.4
    return solid and _stands_free(graph, node) and min(node.box) > 0.005 and max(node.box) < 0.995


class PixelPainter:
    """Pastes things only from `scenes`, which are of one split."""

    name = "pixel edits"
    rules = (
        "addEntity",
        "removeEntity",
        "replaceEntityClass",
        "replaceEntityProperty",
        "invertRelationship",
        "swapProperty",
    )

    def __init__(self, scenes: Iterable[Scene]) -> None:
        self._cutouts = defaultdict[str, list[tuple[Scene, Node]]](list)
        for scene in scenes:
            for node in scene.graph.nodes:
                if _is_whole(scene.graph, node):
                    self._cutouts[node.name.text].append((scene, node))

    def _cutout(self, scene: Scene, node: Node) -> tuple[Image.Image, Node]:
        source, cutout = Random(f"{scene.id}/{node.id}").choice(self._cutouts[node.name.text])
        return source.load(), cutout

    def fit(self, scene: Scene, after: Graph, edit: Edit) -> Graph | None:
        before = scene.graph
        if edit.rule in ("replaceEntityProperty", "swapProperty"):
            nodes = [before[id_] for id_ in edit.nodes]
            return after if {edit.old, edit.new} <= set(HUES) and min(area(n.box) for n in nodes) >= _AREAS[0] else None
        if edit.rule == "invertRelationship":
            movable = all(_is_whole(before, before[id_]) and _stands_free(after, after[id_]) for id_ in edit.nodes)
            return after if edit.old == LEFT and movable else None
        if edit.old and not _stands_free(before, before[edit.nodes[0]]):
            return None
        if not edit.new:
            return after
        if not self._cutouts[edit.new]:
            return None
        node, size = after[edit.nodes[0]], scene.load().size
        source, cutout = self._cutout(scene, node)
        x1, y1, x2, y2 = to_pixel_xyxy(cutout.box, source.size)
        shape = (x2 - x1) / max(y2 - y1, 1) * size[1] / size[0]  # its width over its height, in shares of this picture
        width = (area(node.box) * shape) ** 0.5
        node = replace(
            node, box=(node.centre - width / 2, node.box[3] - width / shape, node.centre + width / 2, node.box[3])
        )
        sharp = width * size[0] <= 2 * (x2 - x1)
        return after.putting(node) if sharp and _stands_free(after, node) else None

    def paint(self, scene: Scene, after: Graph, edit: Edit, seed: int) -> tuple[Image.Image, Image.Image]:
        original = picture = scene.load()
        old = [node for node in scene.graph.nodes if node.id in edit.nodes]
        if edit.rule in ("replaceEntityProperty", "swapProperty"):
            for id_, colours in zip(edit.nodes, ((edit.old, edit.new), (edit.new, edit.old)), strict=False):
                picture = recolour(picture, after[id_], *colours)
            return original, picture
        for node in old:
            picture = remove(picture, node)
        for node in (node for node in after.nodes if node.id in edit.nodes):
            source, cutout = (original, scene.graph[node.id]) if edit.old == LEFT else self._cutout(scene, node)
            picture = paste(picture, source, cutout, node.box)
        return original, picture
