"""The locator `attention`: the crop is where a few of the model's own heads look before it answers."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import torch
from PIL import Image
from torch import Tensor

from modeling_rivcot.boxes import on_picture
from modeling_rivcot.locator import Asked, Attempt, Region, Search
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.pictures import crop_size, cut
from modeling_rivcot.pointer import centres
from modeling_rivcot.question import Question
from modeling_rivcot.tiles import TileEncoder

from .attention_maps import attention_maps
from .heads import Heads, heads_of
from .untrained import Untrained
from .windows import windows_over

_SHRUNK = 1.5  # a crop that its tile would reduce by more is searched again
_SPREAD = 0.3  # how far a thing lies from the middle of the token that is attended to, in tokens
FOCUSED = 0.3, 0.2  # the shares of the attention that earn a first crop and a second


class Attention:
    def __init__(self, model: RivCotModel, encode: TileEncoder, *, own_scene: bool = True) -> None:
        """Without its `own_scene`, which may be too small to place anything on, the model sees its family's tile."""
        self._model, self._encode = model, encode
        self._size = None if own_scene else model.renderer.family.default_size

    @cached_property
    def _heads(self) -> Heads:
        return heads_of(self._model, self._encode)

    def regions(self, picture: Image.Image, question: Question) -> Iterator[Region]:
        """The best first. In a large picture each is narrowed, until its tile shows it at about its own resolution."""
        prompt = "\n".join(question.parts)  # wrong options would draw the attention
        tile = self._size or self._model.renderer.crop_size
        for found in self._peaks(picture, prompt):
            while math.sqrt(math.prod(crop_size(picture.size, found.box))) > _SHRUNK * tile:
                box = on_picture(next(self._peaks(cut(picture, found.box), prompt)).box, found.box)
                found = replace(found, box=box, window=box)
            yield found

    def _peaks(self, picture: Image.Image, prompt: str) -> Iterator[Region]:
        """Windows on the most attention that no earlier one shows. The confidence is their share of it all."""
        maps, shape = attention_maps(self._model, self._encode, picture, prompt, self._size)
        own = torch.stack([maps[head].flatten() for head in self._heads]) + 1e-12
        heat = (own / own.sum(1, keepdim=True)).mean(0)
        on_tile = centres(shape.rows, shape.columns, heat.device).tolist()
        places = torch.tensor([shape.to_picture((x, y, x, y))[:2] for x, y in on_tile]).clamp(0, 1)
        boxes = windows_over(picture.size)
        held = _held(torch.tensor(boxes), places, _SPREAD / torch.tensor([shape.columns, shape.rows]))
        while True:
            best = int((held @ heat).argmax())
            yield Region(boxes[best], "attention", float(held[best] @ heat), window=boxes[best])
            heat = heat * (1 - held[best])


class AttentionLocator(Untrained):
    def search(self, asked: Asked) -> Search:
        if not asked.decoding.max_crops:
            return (yield Attempt())
        return (yield Attempt((next(self.means.attention.regions(asked.picture, asked.question)),)))


def _held(boxes: Tensor, places: Tensor, spread: Tensor) -> Tensor:
    """[boxes, places]: the chance that a box holds a thing that lies near a place. Nothing lies off the picture."""
    start, end = boxes[:, None, :2], boxes[:, None, 2:]
    start, end = start.masked_fill(start < 1e-6, -math.inf), end.masked_fill(end > 1 - 1e-6, math.inf)
    chances: Tensor = torch.special.ndtr((end - places) / spread) - torch.special.ndtr((start - places) / spread)
    return chances.prod(2)
