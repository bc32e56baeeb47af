"""The families of Qwen2.5-VL, Qwen3-VL and Qwen3.5."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from types import MappingProxyType

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.vision_utils import get_vision_window_index

from .boxes import Size
from .families import CLIP_COLOURS, HELPFUL, Family, unblocked
from .tiles import TileShape, fitted_grid


class QwenVl(Family):
    """What Qwen's generations share."""

    before_picture, image_token, after_picture = "<|vision_start|>", "<|image_pad|>", "<|vision_end|>"
    placeholder = before_picture + image_token + after_picture
    tower = "model.visual"
    default_size, largest_size = 448, 4096
    native_tokens = 1280  # up to this many tokens a scene keeps its own resolution, and below the least it is enlarged
    least_tokens, former = 64, MappingProxyType({"least_tokens": 0})

    @property
    def token_side(self) -> int:
        return int(self.vision.patch_size * self.vision.spatial_merge_size)

    def native_shape(self, picture: Size) -> TileShape:
        columns, rows = (max(round(length / self.token_side), 1) for length in picture)
        if rows * columns > self.native_tokens:
            rows, columns = fitted_grid(picture, self.native_tokens)
        elif rows * columns < self.least_tokens:
            scale = math.sqrt(self.least_tokens / math.prod(picture))
            columns, rows = (math.ceil(length * scale) for length in picture)
        return self._filled(rows, columns)

    def encode_image(self, backbone: PreTrainedModel, pixels: Tensor) -> Tensor:
        count, patch, merge = len(pixels), self.vision.patch_size, self.vision.spatial_merge_size
        rows, columns = (length // patch for length in pixels.shape[-2:])
        blocks = pixels.view(count, 3, rows // merge, merge, patch, columns // merge, merge, patch)
        frames = blocks.permute(0, 2, 5, 3, 6, 1, 4, 7).repeat_interleave(self.vision.temporal_patch_size, dim=5)
        grid = torch.tensor([[1, rows, columns]] * count, device=pixels.device)
        output = backbone.visual(frames.reshape(count * rows * columns, -1), grid_thw=grid)
        levels = [output.pooler_output, *output.get("deepstack_features", ())]
        return torch.cat([level.to(levels[0].device) for level in levels], dim=-1).unflatten(0, (count, -1))

    def project(self, backbone: PreTrainedModel, features: Tensor, shape: TileShape) -> Tensor:
        return features  # the projector is part of the tower

    def as_grid(self, backbone: PreTrainedModel, states: Tensor, view: Size) -> Tensor:
        merge = self.vision.spatial_merge_size
        return unblocked(states.unflatten(0, (-1, merge**2)), view[1] // self.token_side, merge)

    def positions(self, ids: Sequence[int], shapes: Iterator[TileShape], start: int) -> tuple[Tensor, int]:
        # Time, row and column. A picture advances the count by its longer side, not by its number of tokens.
        places: list[tuple[int, int, int]] = []
        image_id = self.config.image_token_id
        for is_picture, run in groupby(ids, lambda token: token == image_id):
            count = len(list(run))
            if is_picture:
                shape = next(shapes)
                places += [(start, start + i // shape.columns, start + i % shape.columns) for i in range(count)]
                start += max(shape.rows, shape.columns)
            else:
                places += [(place, place, place) for place in range(start, start + count)]
                start += count
        return torch.tensor(places).T, start

    def processor_settings(self, scene_size: int, crop_size: int) -> dict[str, object]:
        return {"min_pixels": 1, "size": {"shortest_edge": 1, "longest_edge": self.largest_size**2}}


class Qwen25Vl(QwenVl):
    first_user = HELPFUL
    least_tokens = 4
    mean, std = CLIP_COLOURS

    def box_grid(self, scene: TileShape) -> Size:
        return scene.size  # this generation was trained on pixel coordinates

    def as_grid(self, backbone: PreTrainedModel, states: Tensor, view: Size) -> Tensor:
        # Inside this tower the patches are sorted by their attention windows.
        patch, merge = self.vision.patch_size, self.vision.spatial_merge_size
        grid = torch.tensor([[1, view[1] // patch, view[0] // patch]])
        order, _ = get_vision_window_index(grid, merge, self.vision.window_size, patch)
        in_order = states.unflatten(0, (-1, merge**2))[order.argsort().to(states.device)]
        return super().as_grid(backbone, in_order.flatten(0, 1), view)


class Qwen3Vl(QwenVl):
    tool_calls = "json"

    def picture_inputs(self, ids: Tensor, pictures: Sequence[Tensor], cached: int = 0) -> dict[str, object]:
        # Imported here, so that the other generations load without this architecture.
        from transformers.models.qwen3_vl.modeling_qwen3_vl import BaseModelOutputWithDeepstackFeatures

        # Each further `hidden` columns are added to the picture's tokens after one more layer (DeepStack).
        first, *deep = torch.cat(list(pictures)).split(self.config.text_config.hidden_size, dim=-1)
        output = BaseModelOutputWithDeepstackFeatures(pooler_output=[first], deepstack_features=[[d] for d in deep])
        return {"mm_encoder_outputs": {"image": output}}


class Qwen35(QwenVl):
    tool_calls = "elements"
    assistant = "\n<|im_start|>assistant\n<think>\n\n</think>\n\n"  # the reasoning is the reply itself
