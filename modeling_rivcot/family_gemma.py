"""The family of Gemma 4."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from .families import Family, as_patches
from .tiles import TileShape


class Gemma4(Family):
    system = "<bos><|turn>system\n"
    first_user = "<bos><|turn>user\n"
    next_user = "\n<|turn>user\n"
    assistant = "\n<|turn>model\n"
    end = "<turn|>"
    before_picture, image_token, after_picture = "<|image>", "<|image|>", "<image|>"
    placeholder = image_token
    mean, std = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
    _BUDGETS = (70, 140, 280, 560, 1120)  # the numbers of tokens that the stock processor can fill

    def __init__(self, config: PreTrainedConfig, former: bool = False) -> None:
        super().__init__(config, former)
        if not (former or config.text_config.hidden_size_per_layer_input):  # from 12B up, it expects to have thought
            self.assistant += "<|channel>thought\n<channel|>"

    @property
    def token_side(self) -> int:
        return int(self.vision.patch_size * self.vision.pooling_kernel_size)

    @property
    def default_size(self) -> int:
        return 16 * self.token_side

    @property
    def largest_size(self) -> int:
        return 33 * self.token_side

    def encode_image(self, backbone: PreTrainedModel, pixels: Tensor) -> Tensor:
        patch = self.vision.patch_size
        rows, columns = (torch.arange(length // patch, device=pixels.device) for length in pixels.shape[-2:])
        places = torch.cartesian_prod(rows, columns).flip(1).expand(len(pixels), -1, -1)  # x, then y
        output = backbone.vision_tower(pixel_values=as_patches(pixels, patch), pixel_position_ids=places)
        return output.last_hidden_state.unflatten(0, (len(pixels), -1))

    def project(self, backbone: PreTrainedModel, features: Tensor, shape: TileShape) -> Tensor:
        return backbone.embed_vision(inputs_embeds=features)

    def picture_inputs(self, ids: Tensor, pictures: Sequence[Tensor], cached: int = 0) -> dict[str, object]:
        # In the larger models, a picture's tokens all attend to each other. That mask counts from the cache's start.
        is_picture = torch.nn.functional.pad((ids == self.config.image_token_id).int(), (cached, 0))
        return {**super().picture_inputs(ids, pictures), "mm_token_type_ids": is_picture}

    def logits(self, model: PreTrainedModel, hidden: Tensor) -> Tensor:
        logits, cap = super().logits(model, hidden), self.config.text_config.final_logit_softcapping
        return torch.tanh(logits / cap) * cap if cap else logits

    def processor_settings(self, scene_size: int, crop_size: int) -> dict[str, object]:
        tokens = (max(scene_size, crop_size) // self.token_side) ** 2
        return {"max_soft_tokens": min(budget for budget in self._BUDGETS if budget >= tokens)}

    def is_served_alike(self, scene_size: int, crop_size: int, keep_aspect: bool) -> bool:
        # Its processor enlarges every picture until it fills a budget.
        filling = [math.isqrt(budget) * self.token_side for budget in self._BUDGETS]
        return not keep_aspect and scene_size == crop_size and scene_size in filling
