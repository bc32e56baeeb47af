"""The training forward pass: embed the tiles, run the language model, and score only the supervised positions."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from modeling_rivcot.embedding import embed, look, project
from modeling_rivcot.kernels import fast_linears
from modeling_rivcot.processing_rivcot import IGNORED

from .features import FeatureCache
from .guidance import guidance_loss


def supervised_loss(
    model: Any,
    cache: FeatureCache | None,
    input_ids: Tensor,
    labels: Tensor,
    positions: Tensor,
    tiles: Sequence[dict[str, Any]],
    marks: Tensor | None = None,
) -> dict[str, Tensor]:
    """The summed loss of a collated batch, and how many of its supervised tokens the model ranks first."""
    family = model.renderer.family
    features = {tile["key"]: tile["features"] for tile in tiles if "features" in tile}
    fresh = {tile["key"]: tile["pixels"] for tile in tiles if tile["key"] not in features}
    if cache:  # the collator runs ahead, so a tile may have been encoded since it looked
        features.update({key: found.to(model.device) for key in fresh if (found := cache.get(key)) is not None})
        fresh = {key: pixels for key, pixels in fresh.items() if key not in features}
    frozen = not any(parameter.requires_grad for parameter in model.get_submodule(family.tower).parameters())
    with torch.set_grad_enabled(torch.is_grad_enabled() and not frozen), fast_linears():
        encoded = look(model, list(fresh.values()))
    for key, seen in zip(fresh, encoded, strict=True):
        features[key] = seen
        if cache:
            cache.put(key, seen)

    embedded = embed(model, input_ids, project(model, [features[tile["key"]] for tile in tiles]))
    language = model.get_submodule(family.language)
    output = language(
        **family.language_inputs(embedded),
        position_ids=positions.movedim(-1, 0) if positions.ndim == 3 else positions,
        attention_mask=torch.ones_like(input_ids),  # without one, the padding's positions read as packed sequences
        use_cache=False,
        output_attentions=marks is not None,
    )
    supervised = labels[:, 1:] != IGNORED
    targets = labels[:, 1:][supervised]
    logits = model.lm_head(output.last_hidden_state[:, :-1][supervised]).float()  # [supervised tokens, vocabulary]
    entropy = cross_entropy(logits, targets, reduction="none")
    loss = entropy.sum()
    if marks is not None:
        at = supervised.flatten().cumsum(0).view_as(supervised)[marks[:, 0], marks[:, 2] - 1] - 1
        loss = loss + guidance_loss(model, marks, logits[at], targets[at], entropy[at], output.attentions)
    return {"loss": loss, "right": (logits.argmax(-1) == targets).sum()}
