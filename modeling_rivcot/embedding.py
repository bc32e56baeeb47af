"""From tiles and token ids to the language model's input, in the same way for training and decoding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


def _by_shape(function: Callable[[Tensor], Tensor], tensors: Sequence[Tensor]) -> list[Tensor]:
    """Call `function` once for each shape, since scenes and crops may differ in size."""
    results: dict[int, Tensor] = {}
    for shape in dict.fromkeys(tensor.shape for tensor in tensors):
        indices = [i for i, tensor in enumerate(tensors) if tensor.shape == shape]
        results.update(zip(indices, function(torch.stack([tensors[i] for i in indices])), strict=True))
    return [results[i] for i in range(len(tensors))]


def look(model: Any, tiles: Sequence[Tensor]) -> list[Tensor]:
    """The vision tower's output for each tile."""
    return _by_shape(lambda pixels: model.renderer.family.look(model, pixels.to(model.device, model.dtype)), tiles)


def project(model: Any, features: Sequence[Tensor]) -> list[Tensor]:
    """The token embeddings, [tokens, hidden], for each output of the tower."""
    return _by_shape(lambda batch: model.renderer.family.project(model, batch), features)


@dataclass(frozen=True)
class Embedded:
    embeds: Tensor  # [..., hidden]
    is_picture: Tensor  # [...], true at the image tokens
    deep: list[Tensor]  # [image tokens, hidden] each, to be added after the first layers


def embed(model: Any, ids: Tensor, pictures: Sequence[Tensor]) -> Embedded:
    """Embed `ids`, with the rows of `pictures` in the places of the image tokens."""
    embeds, is_picture = model.get_input_embeddings()(ids), ids == model.renderer.image_id
    if not pictures:
        return Embedded(embeds, is_picture, [])
    first, *deep = torch.cat(list(pictures)).to(embeds).split(embeds.shape[-1], dim=-1)
    # Indexing, unlike `masked_scatter`, fails when there are more features than tokens.
    return Embedded(embeds.index_put((is_picture,), first), is_picture, deep)
