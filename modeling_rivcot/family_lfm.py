"""The family of LFM2-VL."""

from types import MappingProxyType

import torch
from PIL import Image
from torch import Tensor
from transformers import PreTrainedModel

from .families import Family, as_patches
from .tiles import TileShape


class Lfm2Vl(Family):
    system = "<|startoftext|><|im_start|>system\n"
    first_user = "<|startoftext|><|im_start|>user\n"
    before_picture, after_picture = "<|image_start|>", "<|image_end|>"
    former = MappingProxyType({"resampling": Image.Resampling.BILINEAR})
    default_size, largest_size = 512, 1024

    @property
    def token_side(self) -> int:
        return int(self.vision.patch_size * self.config.downsample_factor)

    def encode_image(self, backbone: PreTrainedModel, pixels: Tensor) -> Tensor:
        patch = self.vision.patch_size
        patches = as_patches(pixels, patch)
        grid = torch.tensor([[length // patch for length in pixels.shape[-2:]]] * len(pixels))
        mask = patches.new_ones(patches.shape[:2], dtype=torch.int32)
        return backbone.vision_tower(patches, pixel_attention_mask=mask, spatial_shapes=grid).last_hidden_state

    def project(self, backbone: PreTrainedModel, features: Tensor, shape: TileShape) -> Tensor:
        grid = features.unflatten(1, (shape.height // self.vision.patch_size, -1))
        return backbone.multi_modal_projector(grid).flatten(1, 2)

    def processor_settings(self, scene_size: int, crop_size: int) -> dict[str, object]:
        tokens = (max(scene_size, crop_size) // self.token_side) ** 2
        return {"do_image_splitting": False, "min_image_tokens": 1, "max_image_tokens": tokens}
