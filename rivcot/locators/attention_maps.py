"""Where a model's heads look on a picture, at the moment when it is about to answer."""

import torch
from PIL import Image
from torch import Tensor
from transformers import DynamicCache

from modeling_rivcot.limits import InputError
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.tiles import TileEncoder, TileShape, input_device

from ..inference.speed.kernels import fast_linears


@torch.inference_mode()
def attention_maps(
    model: RivCotModel, encode: TileEncoder, picture: Image.Image, prompt: str, size: int | None = None
) -> tuple[Tensor, TileShape]:
    """The last token's attention on the scene: [layers that have attention, heads, rows, columns].

    Only that token goes through eager attention, which would hold a square of the prompt's length for each head.
    `size` is that of the scene, if it is not to be the recipe's.
    """
    renderer, device = model.renderer, input_device(model)
    family, keep_aspect = renderer.family, renderer.recipe.keep_aspect
    scene = (
        renderer.tile(picture, family.tile_shape(picture.size, size, keep_aspect))
        if size
        else renderer.scene_tile(picture)
    )
    ids, shape = renderer.opening(prompt, [scene.shape]), scene.shape
    if len(ids) >= renderer.room:
        raise InputError(f"the question takes {len(ids)} tokens, and the model has room for {renderer.room}")
    tokens = torch.tensor([ids], device=device)
    positions = family.positions(ids, iter([shape]), 0)[0].unsqueeze(-2).to(device)
    language, shown = model.get_submodule(family.language), family.picture_inputs(tokens[:, :-1], encode([scene]))
    kept = {"cache": DynamicCache(config=model.config.get_text_config()), "use_cache": True}
    with fast_linears(language):
        with model.attention_switch.using(language.config):
            model.model(input_ids=tokens[:, :-1], position_ids=positions[..., :-1], **shown, **kept)
        with model.attention_switch.using(language.config, "eager"):
            last = model.model(
                input_ids=tokens[:, -1:], position_ids=positions[..., -1:], output_attentions=True, **kept
            )
    # A layer with a sliding window gives only the latest tokens.
    layers = [torch.nn.functional.pad(own[0, :, 0], (len(ids) - own.shape[-1], 0)).cpu() for own in last.attentions]
    start = ids.index(renderer.image_id)
    on_scene = torch.stack(layers)[..., start : start + shape.rows * shape.columns].float()
    return on_scene.unflatten(-1, (shape.rows, shape.columns)), shape
