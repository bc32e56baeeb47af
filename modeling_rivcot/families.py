"""One small class per model family. The decoder and the collator know a model only through this interface."""

from abc import ABC, abstractmethod
from itertools import groupby
from math import isqrt
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from .embedding import Embedded
from .limits import InputError
from .pictures import GREY


class Family(ABC):
    """How to embed a picture, which tokens surround it, and which positions it takes.

    A conversation reads: `first_user`, picture, `after_scene`, prompt, `end`, `assistant`, `reply_lead`, text, `end`;
    then for each crop: `next_user`, picture, `after_crop`, `end`, `assistant`, text, `end`.
    """

    first_user: str
    next_user: str
    assistant: str
    end: str
    image_token = "<image>"
    placeholder = "<image>"  # what a chat template writes, for the stock processor to expand
    before_picture = after_picture = after_scene = after_crop = reply_lead = ""
    mean = std = (0.5, 0.5, 0.5)
    tower: str  # the module paths of the vision tower and of the language model
    language: str

    def __init__(self, config: Any) -> None:
        self.config = config

    @property
    def default_size(self) -> int:
        return int(self.config.vision_config.image_size)

    @abstractmethod
    def token_count(self, size: int) -> int:
        """How many tokens a tile of `size` pixels a side takes. Refuses a size that the model cannot read."""

    @abstractmethod
    def look(self, model: nn.Module, pixels: Tensor) -> Tensor:
        """Run the vision tower: [tiles, 3, size, size] to [tiles, patches, width]."""

    @abstractmethod
    def project(self, model: nn.Module, features: Tensor) -> Tensor:
        """Turn the tower's output into token embeddings: [tiles, tokens, hidden].

        Each further `hidden` columns are added to the picture's tokens after one more layer (DeepStack).
        """

    def tile(self, picture: Image.Image, size: int) -> Image.Image:
        """Fit a picture on one square tile, padded with grey."""
        scale = size / max(picture.size)
        width, height = (max(round(side * scale), 1) for side in picture.size)
        tile = Image.new("RGB", (size, size), GREY)
        tile.paste(
            picture.resize((width, height), Image.Resampling.BICUBIC), ((size - width) // 2, (size - height) // 2)
        )
        return tile

    def pixels(self, picture: Image.Image, size: int) -> Tensor:
        """The tower's input for one picture: [3, size, size]."""
        values = (np.asarray(self.tile(picture, size), dtype=np.float32) / 255 - self.mean) / self.std
        return torch.from_numpy(np.ascontiguousarray(values.transpose(2, 0, 1), dtype=np.float32))

    def positions(self, ids: list[int], start: int) -> tuple[Tensor, int]:
        """The rotary positions of `ids`, which hold whole pictures only, and the position that follows them."""
        return torch.arange(start, start + len(ids)), start + len(ids)

    def language_inputs(self, embedded: Embedded) -> dict[str, Any]:
        """The arguments that hand an embedded batch to the stock language model."""
        return {"inputs_embeds": embedded.embeds}

    def processor_settings(self, size: int) -> dict[str, Any]:
        """The settings that make the stock processor, as a server uses it, cut the same tile."""
        return {}


class SmolVlm(Family):
    first_user = "<|im_start|>User:"
    next_user = "\nUser:"
    assistant = "\nAssistant:"
    end = "<end_of_utterance>"
    before_picture = "<fake_token_around_image><global-img>"
    after_picture = "<fake_token_around_image>"
    reply_lead = " "
    tower = "model.vision_model"
    language = "model.text_model"

    def token_count(self, size: int) -> int:
        step = self.config.vision_config.patch_size * self.config.scale_factor
        if size % step or not step <= size <= self.default_size:
            raise InputError(f"this model reads multiples of {step} pixels up to {self.default_size}, not {size}")
        return int(size // step) ** 2

    def tile(self, picture: Image.Image, size: int) -> Image.Image:
        # SmolVLM was pretrained on stretched tiles.
        return picture.resize((size, size), Image.Resampling.LANCZOS)

    def look(self, model: Any, pixels: Tensor) -> Tensor:
        return model.model.vision_model(pixel_values=pixels).last_hidden_state

    def project(self, model: Any, features: Tensor) -> Tensor:
        return model.model.connector(features)

    def processor_settings(self, size: int) -> dict[str, Any]:
        edge = {"longest_edge": size}
        return {
            "do_image_splitting": False,
            "size": edge,
            "max_image_size": edge,
            "image_seq_len": self.token_count(size),
        }


class LlavaOnevision(Family):
    first_user = next_user = "<|im_start|>user "
    assistant = "<|im_start|>assistant\n"
    end = "<|im_end|>"
    after_scene = after_crop = "\n"
    tower = "model.vision_tower"
    language = "model.language_model"

    def token_count(self, size: int) -> int:
        if size != self.default_size:
            raise InputError(f"this model reads tiles of {self.default_size} pixels only, not {size}")
        patches = int(size // self.config.vision_config.patch_size) ** 2
        return patches + (self.config.vision_feature_select_strategy != "default")

    def look(self, model: Any, pixels: Tensor) -> Tensor:
        states = model.model.vision_tower(pixels, output_hidden_states=True).hidden_states
        layers = self.config.vision_feature_layer
        features = torch.cat([states[i] for i in ([layers] if isinstance(layers, int) else layers)], dim=-1)
        return features[:, 1:] if self.config.vision_feature_select_strategy == "default" else features

    def project(self, model: Any, features: Tensor) -> Tensor:
        tokens = model.model.multi_modal_projector(features)
        newline = model.model.image_newline.to(tokens).expand(len(tokens), 1, -1)
        return torch.cat([tokens, newline], dim=1)


class Qwen25Vl(Family):
    first_user = "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n<|im_start|>user\n"
    next_user = "\n<|im_start|>user\n"
    assistant = "\n<|im_start|>assistant\n"
    end = "<|im_end|>"
    before_picture, image_token, after_picture = "<|vision_start|>", "<|image_pad|>", "<|vision_end|>"
    placeholder = before_picture + image_token + after_picture
    mean, std = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
    tower = "model.visual"
    language = "model.language_model"

    @property
    def default_size(self) -> int:
        return 448

    def token_count(self, size: int) -> int:
        step = self.config.vision_config.patch_size * self.config.vision_config.spatial_merge_size
        if size % step or not step <= size <= 4096:
            raise InputError(f"this model reads multiples of {step} pixels up to 4096, not {size}")
        return int(size // step) ** 2

    def look(self, model: Any, pixels: Tensor) -> Tensor:
        vision = self.config.vision_config
        count, patch, merge = len(pixels), vision.patch_size, vision.spatial_merge_size
        side = pixels.shape[-1] // patch
        blocks = pixels.view(count, 3, side // merge, merge, patch, side // merge, merge, patch)
        frames = blocks.permute(0, 2, 5, 3, 6, 1, 4, 7).repeat_interleave(vision.temporal_patch_size, dim=5)
        grid = torch.tensor([[1, side, side]] * count, device=pixels.device)
        output = model.model.visual(frames.reshape(count * side * side, -1), grid_thw=grid)
        features = torch.cat([output.pooler_output, *output.get("deepstack_features", ())], dim=-1)
        return features.unflatten(0, (count, -1))

    def project(self, model: Any, features: Tensor) -> Tensor:
        return features  # the projector is part of the tower

    def positions(self, ids: list[int], start: int) -> tuple[Tensor, int]:
        # Time, row and column. A picture advances the count by its side, not by its number of tokens.
        places: list[tuple[int, int, int]] = []
        for is_picture, run in groupby(ids, lambda token: token == self.config.image_token_id):
            count = len(list(run))
            side = isqrt(count) if is_picture else count
            places += [
                (start, start + i // side, start + i % side) if is_picture else (start + i,) * 3 for i in range(count)
            ]
            start += side
        return torch.tensor(places), start

    def processor_settings(self, size: int) -> dict[str, Any]:
        return {"min_pixels": 1, "size": {"shortest_edge": 1, "longest_edge": 4096**2}}


class Qwen3Vl(Qwen25Vl):
    first_user = "<|im_start|>user\n"
    mean = std = (0.5, 0.5, 0.5)

    def language_inputs(self, embedded: Embedded) -> dict[str, Any]:
        deep = {"visual_pos_masks": embedded.is_picture, "deepstack_visual_embeds": embedded.deep}
        return {**super().language_inputs(embedded), **deep}


FAMILIES: dict[str, type[Family]] = {
    "idefics3": SmolVlm,
    "llava_onevision": LlavaOnevision,
    "qwen2_5_vl": Qwen25Vl,
    "qwen3_vl": Qwen3Vl,
}
