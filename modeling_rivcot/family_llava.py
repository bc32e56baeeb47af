"""The families of LLaVA-1.5 and LLaVA-OneVision."""

import math
from types import MappingProxyType

import torch
from PIL import Image
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from .boxes import Size
from .families import CLIP_COLOURS, HELPFUL, Family, unblocked
from .limits import InputError
from .tiles import TileShape, centred


class Llava(Family):
    """What LLaVA's generations share: a tower that reads squares of one size."""

    after_scene = "\n"
    pretrained_on_any_shape = False

    @property
    def token_side(self) -> int:
        return int(self.vision.patch_size)

    @property
    def default_size(self) -> int:
        return int(self.vision.image_size)

    def nearest_size(self, size: int) -> int:
        return self.default_size

    def tile_shape(self, picture: Size, size: int, keep_aspect: bool = False) -> TileShape:
        if keep_aspect:
            raise InputError("this model reads square tiles only, so it cannot have keep_aspect")
        return super().tile_shape(picture, size)

    def encode_image(self, backbone: PreTrainedModel, pixels: Tensor) -> Tensor:
        states = backbone.vision_tower(pixels, output_hidden_states=True).hidden_states
        layers = self.config.vision_feature_layer
        features = torch.cat([states[i] for i in ([layers] if isinstance(layers, int) else layers)], dim=-1)
        return features[:, 1:] if self.config.vision_feature_select_strategy == "default" else features

    @property
    def view_step(self) -> int:
        return self.default_size  # the tower reads one size, so a finer view is several tiles side by side

    def view_tiles(self, pixels: Tensor) -> Tensor:
        side = self.default_size
        return pixels.unfold(1, side, side).unfold(2, side, side).permute(1, 2, 0, 3, 4).flatten(0, 1)

    def as_grid(self, backbone: PreTrainedModel, states: Tensor, view: Size) -> Tensor:
        side = self.default_size // self.token_side
        return unblocked(states[:, -(side**2) :], view[1] // self.default_size, side)  # without any class token


class Llava15(Llava):
    """A smaller tile is encoded at the full size and its tokens are pooled."""

    system, first_user, next_user, assistant = "<s> ", "<s> USER:", "USER:", "ASSISTANT:"
    end, user_end = "</s>", " "
    picture_lead = reply_lead = " "
    example_tokens = 4  # its context is 4,096 tokens, and a whole tile takes 576
    mean, std = CLIP_COLOURS

    def __init__(self, config: PreTrainedConfig, former: bool = False) -> None:
        super().__init__(config, former)
        if (config.text_config.model_type, self.vision.model_type) != ("llama", "clip_vision_model"):
            raise InputError("of the models of the type llava, only LLaVA-1.5 is supported: CLIP with Vicuna")

    def pixels(self, picture: Image.Image, shape: TileShape) -> Tensor:
        is_pooled = shape.width < self.default_size
        return super().pixels(picture, self.tile_shape(picture.size, self.default_size) if is_pooled else shape)

    def project(self, backbone: PreTrainedModel, features: Tensor, shape: TileShape) -> Tensor:
        grid = backbone.multi_modal_projector(features).mT.unflatten(2, (math.isqrt(features.shape[1]), -1))
        return torch.nn.functional.adaptive_avg_pool2d(grid, (shape.rows, shape.columns)).flatten(2).mT

    def is_served_alike(self, scene_size: int, crop_size: int, keep_aspect: bool) -> bool:
        return scene_size == crop_size == self.default_size


class LlavaOnevision(Llava):
    first_user = HELPFUL
    former = MappingProxyType(
        {"first_user": "<|im_start|>user ", "next_user": "<|im_start|>user ", "assistant": "<|im_start|>assistant\n"}
    )

    def is_served_alike(self, scene_size: int, crop_size: int, keep_aspect: bool) -> bool:
        return False  # its processor adds AnyRes tiles, and has no switch for that

    def tile_shape(self, picture: Size, size: int, keep_aspect: bool = False) -> TileShape:
        if size != self.default_size:
            raise InputError(f"this model reads tiles of {self.default_size} pixels only, not {size}")
        side = size // self.token_side  # the tower leaves out the pixels that fill no patch
        shape = super().tile_shape(picture, side * self.token_side, keep_aspect)
        tokens = shape.tokens + (self.config.vision_feature_select_strategy != "default")
        return TileShape(size, size, side, side, tokens, centred(picture, size))

    def project(self, backbone: PreTrainedModel, features: Tensor, shape: TileShape) -> Tensor:
        tokens = backbone.multi_modal_projector(features)
        newline = backbone.image_newline.to(tokens).expand(len(tokens), 1, -1)
        return torch.cat([tokens, newline], dim=1)
