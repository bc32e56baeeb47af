"""The training loss: the model's own forward pass, with logits only at the supervised positions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from modeling_rivcot.boxes import WHOLE
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.pointer import whole_view
from modeling_rivcot.renderer import IGNORED
from modeling_rivcot.tiles import BatchTile, encode_images

from .features import FeatureCache
from .guidance import guidance_loss
from .looks import Looks, Target
from .pointer_loss import pointing_loss

_POINTER_WEIGHT = 0.25  # of one box's loss, beside 1 for each token's


def through_cache(model: RivCotModel, cache: FeatureCache, tiles: Sequence[BatchTile]) -> list[BatchTile]:
    """The same tiles, all with their features."""
    features = {tile["key"]: tile["features"] for tile in tiles if "features" in tile}
    fresh: dict[str, BatchTile] = {}
    for tile in tiles:
        if tile["key"] in features:
            continue
        # The collator runs ahead, so a tile may have been encoded since it looked.
        if (found := cache.get(tile["key"])) is not None:
            features[tile["key"]] = found.to(model.device)
        else:
            fresh[tile["key"]] = tile
    pixels, shapes = [tile["pixels"] for tile in fresh.values()], [tile["shape"] for tile in fresh.values()]
    for key, encoded in zip(fresh, encode_images(model.model, pixels, shapes), strict=True):
        features[key] = encoded
        cache.put(key, encoded)
    return [BatchTile(key=tile["key"], shape=tile["shape"], features=features[tile["key"]]) for tile in tiles]


def _pointer_loss(model: RivCotModel, cache: FeatureCache | None, looks: Sequence[Looks], states: Tensor) -> Tensor:
    """Summed over the boxes of a batch."""
    losses = []
    for own in looks:
        grid = own.patches.grid(model, cache)
        for place, target in zip(own.places, own.targets, strict=True):
            losses.append(pointing_loss(model.pointer, grid, states[own.row, place], own.patches.view, target))
    if losses:
        return torch.stack(losses).sum()
    # DDP waits for a gradient of every weight, also from a rank whose batch has no box.
    family = model.renderer.family
    nothing, view = states.new_zeros(1, 1, family.patch_features), whole_view(family, (1, 1), 1)
    return 0 * pointing_loss(model.pointer, nothing, states[0, 0], view, Target(WHOLE, (), ()))


def supervised_loss(
    model: RivCotModel,
    cache: FeatureCache | None,
    input_ids: Tensor,
    labels: Tensor,
    attention_mask: Tensor,
    tiles: Sequence[BatchTile],
    marks: Tensor | None = None,
    looks: Sequence[Looks] | None = None,
    wrapped: nn.Module | None = None,
) -> dict[str, Tensor]:
    """The summed loss of a collated batch, and how many of its supervised tokens the model ranks first.

    `wrapped` is the model inside PEFT, DDP, FSDP or DeepSpeed, which all need the call to pass through them.
    """
    supervised, pointed = labels[:, 1:] != IGNORED, []

    def keep_supervised(_: nn.Module, args: tuple[Tensor]) -> Tensor:
        hidden = args[0]
        if looks is not None:
            pointed.append(_POINTER_WEIGHT * _pointer_loss(model, cache, looks, hidden))
            hidden = hidden + 0 * pointed[0].to(hidden)  # DDP counts as used only what the model's output depends on
        return hidden[:, :-1][supervised.to(hidden.device)]

    with model.lm_head.register_forward_pre_hook(keep_supervised):
        output = (wrapped or model)(
            input_ids=input_ids,
            # Padding on the right needs no mask under causal attention, which is faster without one.
            attention_mask=torch.ones_like(attention_mask),
            tiles=through_cache(model, cache, tiles) if cache else tiles,
            use_cache=False,
            output_attentions=marks is not None,
        )
    logits = output.logits.float()  # [supervised tokens, vocabulary]
    targets = labels[:, 1:][supervised]
    entropy = cross_entropy(logits, targets, reduction="none")
    loss = entropy.sum() + sum(pointed)
    if marks is not None:
        at = supervised.flatten().cumsum(0).view_as(supervised)[marks[:, 0], marks[:, 2] - 1] - 1
        loss = loss + guidance_loss(model, marks, logits[at], targets[at], entropy[at], output.attentions)
    return {"loss": loss, "right": (logits.argmax(-1) == targets).sum()}
