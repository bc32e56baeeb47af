"""The locator `attention`: the crop is where a few of the model's own heads look before it answers."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import torch
from PIL import Image

from modeling_rivcot.boxes import Box
from modeling_rivcot.conversation import write_plainly
from modeling_rivcot.locator import Asked, Attempt, Locator, Region, Search
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.pictures import crop_size, cut
from modeling_rivcot.pointer import centres
from modeling_rivcot.tile_encoder import TileEncoder

from .attention_maps import attention_maps
from .heads import Heads, heads_of
from .windows import LARGEST, on_picture, window

_SHRUNK = 1.5  # a crop that its tile would reduce by more is searched again


class AttentionLocator(Locator):
    def __init__(self, model: RivCotModel, encode: TileEncoder) -> None:
        self._model, self._encode = model, encode

    @cached_property
    def _heads(self) -> Heads:
        return heads_of(self._model, self._encode)

    def search(self, asked: Asked) -> Search:
        return (yield Attempt((next(self.regions(asked)),) if asked.decoding.max_crops else ()))

    def regions(self, asked: Asked) -> Iterator[Region]:
        """The best first. In a large picture each is narrowed, until its tile shows it at about its own resolution."""
        picture, prompt = asked.picture, write_plainly(asked.question)
        for found in self._peaks(picture, prompt):
            while math.sqrt(math.prod(crop_size(picture.size, found.box))) > _SHRUNK * self._model.renderer.crop_size:
                box = on_picture(next(self._peaks(cut(picture, found.box), prompt)).box, found.box)
                found = replace(found, box=box, window=box)
            yield found

    def _peaks(self, picture: Image.Image, prompt: str) -> Iterator[Region]:
        """Windows on the strongest attention that no earlier one shows. The confidence is their share of it all."""
        maps, shape = attention_maps(self._model, self._encode, picture, prompt)
        own = torch.stack([maps[head].flatten() for head in self._heads]) + 1e-12
        heat = (own / own.sum(1, keepdim=True)).mean(0)
        on_tile = centres(shape.rows, shape.columns, heat.device).tolist()
        places = torch.tensor([shape.to_picture((x, y, x, y))[:2] for x, y in on_tile]).clamp(0, 1)
        (width, height), most = picture.size, LARGEST * math.prod(picture.size)
        across = min(most / min(math.sqrt(most), height), width)
        reach = torch.tensor([across / width, most / across / height]) / 2
        while heat.any():
            near = heat * ((places - places[heat.argmax()]).abs() <= 0.8 * reach).all(1)
            x, y = (near @ places / near.sum()).tolist()
            box: Box = window((x * width, y * height), across, most / across, picture.size)
            shown = ((places >= torch.tensor(box[:2])) & (places <= torch.tensor(box[2:]))).all(1) | (near > 0)
            yield Region(box, "attention", float(heat[shown].sum()), window=box)
            heat = heat * ~shown
