"""From tiles to the arguments of the stock model, in the same way for training and decoding."""

from collections.abc import Callable, Sequence
from typing import NotRequired, TypedDict

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from .families import Family
from .kernels import fast_tower
from .tiles import TileShape


class BatchTile(TypedDict):
    """A picture of a batch, as its `pixels` or as the tower's `features`. Tiles with one `key` are encoded once."""

    key: str
    shape: TileShape
    pixels: NotRequired[Tensor]
    features: NotRequired[Tensor]


def input_device(model: PreTrainedModel) -> torch.device:
    """Where inputs go. The weights of an offloaded model lie on no device, and its hooks fetch the inputs."""
    return torch.device("cpu") if model.device.type == "meta" else model.device


def tower_of(backbone: PreTrainedModel) -> nn.Module:
    return backbone.get_submodule(backbone.renderer.family.tower.removeprefix("model."))


def _by_size(
    function: Callable[[Tensor, TileShape], Tensor], tensors: Sequence[Tensor], shapes: Sequence[TileShape]
) -> list[Tensor]:
    """Call `function` once for each size of tile."""
    results: dict[int, Tensor] = {}
    for size in dict.fromkeys(shape.size for shape in shapes):
        indices = [i for i, shape in enumerate(shapes) if shape.size == size]
        batch = function(torch.stack([tensors[i] for i in indices]), shapes[indices[0]])
        results.update(zip(indices, batch, strict=True))
    return [results[i] for i in range(len(tensors))]


def encode_images(backbone: PreTrainedModel, pixels: Sequence[Tensor], shapes: Sequence[TileShape]) -> list[Tensor]:
    """The vision tower's output for each tile."""
    family: Family = backbone.renderer.family
    tower = tower_of(backbone)
    learning = torch.is_grad_enabled() and any(parameter.requires_grad for parameter in tower.parameters())

    def encode(batch: Tensor, _: TileShape) -> Tensor:
        return family.encode_image(backbone, batch.to(input_device(backbone), backbone.dtype))

    with torch.set_grad_enabled(learning), fast_tower(tower):
        return _by_size(encode, pixels, shapes)


def project(backbone: PreTrainedModel, features: Sequence[Tensor], shapes: Sequence[TileShape]) -> list[Tensor]:
    """The token embeddings, [tokens, hidden], for each output of the tower."""
    family: Family = backbone.renderer.family
    return _by_size(lambda batch, shape: family.project(backbone, batch, shape), features, shapes)


def _batch_positions(family: Family, ids: Tensor, mask: Tensor, shapes: Sequence[TileShape]) -> Tensor:
    remaining, rows = iter(shapes), []
    for row, kept in zip(ids.cpu(), mask.cpu().bool(), strict=True):
        positions, _ = family.positions(row[kept].tolist(), remaining, 0)
        padded = positions.new_zeros(*positions.shape[:-1], len(row))
        padded[..., kept] = positions
        rows.append(padded)
    return torch.stack(rows, dim=-2).to(ids.device)


def tile_inputs(
    backbone: PreTrainedModel, ids: Tensor, mask: Tensor | None, tiles: Sequence[BatchTile]
) -> dict[str, object]:
    """The stock arguments for a padded batch whose `tiles` are listed in the order of their tokens."""
    family: Family = backbone.renderer.family
    features = {tile["key"]: tile["features"] for tile in tiles if "features" in tile}
    fresh = list({tile["key"]: tile for tile in tiles if tile["key"] not in features}.values())
    encoded = encode_images(backbone, [tile["pixels"] for tile in fresh], [tile["shape"] for tile in fresh])
    features.update(zip((tile["key"] for tile in fresh), encoded, strict=True))
    shapes = [tile["shape"] for tile in tiles]
    pictures = project(backbone, [features[tile["key"]] for tile in tiles], shapes)
    mask = torch.ones_like(ids) if mask is None else mask
    positions = _batch_positions(family, ids, mask, shapes)
    return {**family.picture_inputs(ids, pictures), "attention_mask": mask, "position_ids": positions}
