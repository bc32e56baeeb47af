"""The locator `tiles`: the picture as the model's own processor cuts it, which is what plain transformers shows."""

from functools import cached_property
from inspect import signature

import torch
from PIL import Image
from torch import Tensor
from transformers import AutoProcessor, BatchFeature, ProcessorMixin

from modeling_rivcot.boxes import Size
from modeling_rivcot.limits import InputError
from modeling_rivcot.locator import Asked, Attempt, Search
from modeling_rivcot.renderer import Renderer
from modeling_rivcot.tiles import Tile, TileShape, input_device, tower_of

from ..inference.speed.kernels import fast_tower
from .untrained import Means, Untrained


class StockProcessor:
    def __init__(self, source: str, renderer: Renderer) -> None:
        self.source, self.renderer = source, renderer
        self._tokens: dict[Size, int] = {}

    @cached_property
    def _processor(self) -> ProcessorMixin:
        try:
            return AutoProcessor.from_pretrained(self.source, trust_remote_code=False)
        except (ImportError, OSError, ValueError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(
                f"tiling needs the stock processor of {self.source}, which cannot be loaded: {cause}"
            ) from None

    def __call__(self, picture: Image.Image) -> BatchFeature:
        """The stock inputs for this picture and no text."""
        text = self.renderer.family.placeholder
        try:
            return self._processor(text=[text], images=[[picture]], add_special_tokens=False, return_tensors="pt")
        except ValueError as error:  # such as Qwen's limit on the aspect ratio
            raise InputError(f"the stock processor refuses a picture of {picture.size} pixels: {error}") from None

    def tokens(self, size: Size) -> int:
        """The picture tokens of a picture of this size."""
        if size not in self._tokens:
            self._tokens[size] = int((self(Image.new("RGB", size))["input_ids"] == self.renderer.image_id).sum())
        return self._tokens[size]


class TilesLocator(Untrained):
    gives_crops = shows_plain_tiles = False

    def __init__(self, means: Means) -> None:
        super().__init__(means)
        model, _ = means.local()
        self._model, self._processor = model, StockProcessor(model.name_or_path, model.renderer)

    def search(self, asked: Asked) -> Search:
        return (yield Attempt(tiled=self.tiled(asked.picture)))

    def if_it_can(self, picture: Image.Image) -> Tile | None:
        """For a fallback, whose failure must not cost the answer that is in hand."""
        try:
            return self.tiled(picture)
        except InputError:
            return None

    def tiled(self, picture: Image.Image) -> Tile:
        renderer, inputs = self._model.renderer, self._processor(picture)
        ids = inputs["input_ids"][0].tolist()
        if len(ids) >= renderer.room:
            raise InputError(f"the tiled picture takes {len(ids)} tokens, and the model has room for {renderer.room}")
        tokens = ids.count(renderer.image_id)
        # Only Qwen's positions follow the rows and columns, and only its processor gives them.
        patches = inputs["image_grid_thw"][0, 2] if "image_grid_thw" in inputs else 0
        columns = int(patches) * renderer.family.vision.patch_size // renderer.family.token_side or tokens
        shape = TileShape(*picture.size, tokens // columns, columns, tokens, (0, 0, *picture.size), tuple(ids))
        return Tile(shape, torch.empty(0), self._embeddings(inputs))

    def _embeddings(self, inputs: BatchFeature) -> Tensor:
        backbone = self._model.model
        inputs = inputs.to(input_device(backbone), backbone.dtype)
        wanted = {name: inputs[name] for name in signature(backbone.get_image_features).parameters if name in inputs}
        with fast_tower(tower_of(backbone)):
            output = backbone.get_image_features(**wanted, return_dict=True)
        # DeepStack's levels lie side by side, as the family's own tiles have them.
        levels = [output.pooler_output, *(output.get("deepstack_features") or ())]
        return torch.cat([torch.cat([part.reshape(-1, part.shape[-1]) for part in level]) for level in levels], dim=-1)
