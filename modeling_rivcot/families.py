"""One small class per model family. The decoder and the collator know a model only through this interface."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from types import MappingProxyType

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPooling
from transformers.models.qwen3_vl.modeling_qwen3_vl import BaseModelOutputWithDeepstackFeatures
from transformers.vision_utils import get_vision_window_index

from .boxes import Size
from .limits import InputError
from .tiles import TileShape, centred, fitted_grid

_CLIP_COLOURS = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_HELPFUL = "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n<|im_start|>user\n"


class Family(ABC):
    """How to embed a picture, which tokens surround it, and which positions it takes.

    A conversation reads: `first_user`, `picture_lead`, picture, `after_scene`, prompt, `user_end`, `assistant`,
    `reply_lead`, text, `end`. Each crop follows in the same way, with `next_user` and without `reply_lead`.
    A `backbone` is the stock model without its output head.
    """

    system = "<|im_start|>system\n"  # opens a chat that has a system message, which `user_end` and `next_user` follow
    first_user = "<|im_start|>user\n"
    next_user = "\n<|im_start|>user\n"
    assistant = "\n<|im_start|>assistant\n"
    end = "<|im_end|>"
    image_token = "<image>"
    placeholder = "<image>"  # what a chat template writes, for the stock processor to expand
    before_picture = after_picture = after_scene = picture_lead = reply_lead = ""
    tower = "model.vision_tower"  # module paths
    language = "model.language_model"

    mean = std = (0.5, 0.5, 0.5)
    resampling = Image.Resampling.BICUBIC
    pads_squares = True  # or else stretches the picture
    pretrained_on_any_shape = True  # so that a stock model keeps aspect ratios by default
    native_tokens = 0  # up to this many tokens, a scene of no set size keeps its own resolution
    least_tokens = 0  # and below this many it is enlarged
    tool_calls = ""  # how its chat template spells one, "json" or "elements", if the model has the zoom tool
    example_tokens = 0  # a side, of an example's picture; 0: those of a crop
    former: Mapping[str, object] = MappingProxyType({})  # what checkpoints before format version 4 were trained with

    def __init__(self, config: PreTrainedConfig, former: bool = False) -> None:
        self.config = config
        self.vision = config.vision_config
        vars(self).update(self.former if former else {})

    @property
    def user_end(self) -> str:
        return self.end

    @property
    @abstractmethod
    def token_side(self) -> int:
        """How many pixels a side one token covers."""

    @property
    @abstractmethod
    def default_size(self) -> int: ...

    @property
    def largest_size(self) -> int:
        return self.default_size

    @abstractmethod
    def encode_image(self, backbone: PreTrainedModel, pixels: Tensor) -> Tensor:
        """Run the vision tower: [tiles, 3, height, width] to [tiles, patches, features]."""

    @abstractmethod
    def project(self, backbone: PreTrainedModel, features: Tensor, shape: TileShape) -> Tensor:
        """Turn the tower's output into token embeddings: [tiles, tokens, hidden]."""

    def nearest_size(self, size: int) -> int:
        """The side of a tile that this model reads."""
        return min(max(round(size / self.token_side), 1) * self.token_side, self.largest_size)

    def tile_shape(self, picture: Size, size: int, keep_aspect: bool = False) -> TileShape:
        """A square of `size` pixels a side, or the picture's own shape in at most that square's tokens."""
        step = self.token_side
        if size % step or not step <= size <= self.largest_size:
            raise InputError(f"this model reads multiples of {step} pixels up to {self.largest_size}, not {size}")
        side = size // step
        if keep_aspect:
            return self._filled(*fitted_grid(picture, side**2))
        content = centred(picture, size) if self.pads_squares else (0, 0, size, size)
        return TileShape(size, size, side, side, side**2, content)

    def native_shape(self, picture: Size) -> TileShape:
        columns, rows = (max(round(length / self.token_side), 1) for length in picture)
        if rows * columns > self.native_tokens:
            rows, columns = fitted_grid(picture, self.native_tokens)
        elif rows * columns < self.least_tokens:
            scale = math.sqrt(self.least_tokens / math.prod(picture))
            columns, rows = (math.ceil(length * scale) for length in picture)
        return self._filled(rows, columns)

    def _filled(self, rows: int, columns: int) -> TileShape:
        width, height = columns * self.token_side, rows * self.token_side
        return TileShape(width, height, rows, columns, rows * columns, (0, 0, width, height))

    def pixels(self, picture: Image.Image, shape: TileShape) -> Tensor:
        """The tower's input for one picture: [3, height, width]."""
        values = (np.asarray(shape.draw(picture, self.resampling), dtype=np.float32) / 255 - self.mean) / self.std
        return torch.from_numpy(np.ascontiguousarray(values.transpose(2, 0, 1), dtype=np.float32))

    @property
    def patch_features(self) -> int:
        return int(self.vision.hidden_size)

    @property
    def view_step(self) -> int:
        """The sides of a view for the pointer are multiples of this many pixels."""
        return self.token_side

    def view_tiles(self, pixels: Tensor) -> Tensor:
        """A view, [3, height, width], as a batch that the tower can read."""
        return pixels[None]

    def as_grid(self, backbone: PreTrainedModel, states: Tensor, view: Size) -> Tensor:
        """The output of one of the tower's layers for that batch, as [rows, columns, features]."""
        return states[0].unflatten(0, (view[1] // self.vision.patch_size, -1))

    def box_grid(self, scene: TileShape) -> Size:
        """The bottom right corner of the scene in Qwen's notation."""
        return 1000, 1000

    def positions(self, ids: Sequence[int], shapes: Iterator[TileShape], start: int) -> tuple[Tensor, int]:
        """The rotary positions of `ids`, [..., tokens], and the one that follows. `shapes` gives their pictures'."""
        return torch.arange(start, start + len(ids)), start + len(ids)

    def picture_inputs(self, ids: Tensor, pictures: Sequence[Tensor], cached: int = 0) -> dict[str, object]:
        """The backbone's arguments that put `pictures`, each [tokens, hidden], in the places of the image tokens.

        `cached` tokens come before `ids` in the stock cache.
        """
        return {"mm_encoder_outputs": {"image": BaseModelOutputWithPooling(pooler_output=list(pictures))}}

    def logits(self, model: PreTrainedModel, hidden: Tensor) -> Tensor:
        return model.lm_head(hidden).float()

    def processor_settings(self, scene_size: int, crop_size: int) -> dict[str, object]:
        """The settings that make the stock processor, as a server uses it, cut our tiles, as far as it can."""
        return {}

    def is_served_alike(self, scene_size: int, crop_size: int, keep_aspect: bool) -> bool:
        """Whether the stock processor, with those settings, leaves our tiles as they are."""
        return self.pretrained_on_any_shape or not keep_aspect


def _patches(pixels: Tensor, side: int) -> Tensor:
    """[tiles, 3, height, width] to [tiles, patches, side * side * 3], in reading order."""
    return pixels.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 4, 5, 1).flatten(3).flatten(1, 2)


def _unblocked(blocks: Tensor, rows: int, side: int) -> Tensor:
    """Squares of `side` patches, [squares, side * side, features], as one grid that is `rows` squares high."""
    return blocks.unflatten(0, (rows, -1)).unflatten(2, (side, side)).transpose(1, 2).flatten(2, 3).flatten(0, 1)


class SmolVlm(Family):
    """SmolVLM and SmolVLM2, which differ in nothing that concerns a picture."""

    system = "<|im_start|>System: "
    first_user = "<|im_start|>User:"
    next_user = "\nUser:"
    assistant = "\nAssistant:"
    end = "<end_of_utterance>"
    before_picture = "<fake_token_around_image><global-img>"
    after_picture = "<fake_token_around_image>"
    reply_lead = " "
    tower = "model.vision_model"
    language = "model.text_model"
    resampling = Image.Resampling.LANCZOS
    pads_squares = pretrained_on_any_shape = False

    @property
    def token_side(self) -> int:
        return int(self.vision.patch_size * self.config.scale_factor)

    @property
    def default_size(self) -> int:
        return int(self.vision.image_size)

    def encode_image(self, backbone: PreTrainedModel, pixels: Tensor) -> Tensor:
        return backbone.vision_model(pixel_values=pixels).last_hidden_state

    def project(self, backbone: PreTrainedModel, features: Tensor, shape: TileShape) -> Tensor:
        # The connector takes only square grids, so it is given the patches of each token as a square of their own.
        side = self.config.scale_factor
        blocks = features.unflatten(1, (shape.rows, side, shape.columns, side)).transpose(2, 3)
        return backbone.connector(blocks.flatten(3, 4).flatten(0, 2).contiguous()).view(len(features), shape.tokens, -1)

    def processor_settings(self, scene_size: int, crop_size: int) -> dict[str, object]:
        edge, tokens = {"longest_edge": scene_size}, (scene_size // self.token_side) ** 2
        return {"do_image_splitting": False, "size": edge, "max_image_size": edge, "image_seq_len": tokens}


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
        return _unblocked(states[:, -(side**2) :], view[1] // self.default_size, side)  # without any class token


class Llava15(Llava):
    """A smaller tile is encoded at the full size and its tokens are pooled."""

    system, first_user, next_user, assistant = "<s> ", "<s> USER:", "USER:", "ASSISTANT:"
    end, user_end = "</s>", " "
    picture_lead = reply_lead = " "
    example_tokens = 4  # its context is 4,096 tokens, and a whole tile takes 576
    mean, std = _CLIP_COLOURS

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
    first_user = _HELPFUL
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


class QwenVl(Family):
    """What Qwen's generations share."""

    before_picture, image_token, after_picture = "<|vision_start|>", "<|image_pad|>", "<|vision_end|>"
    placeholder = before_picture + image_token + after_picture
    tower = "model.visual"
    default_size, largest_size, native_tokens = 448, 4096, 1280
    least_tokens, former = 64, MappingProxyType({"least_tokens": 0})

    @property
    def token_side(self) -> int:
        return int(self.vision.patch_size * self.vision.spatial_merge_size)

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
        return _unblocked(states.unflatten(0, (-1, merge**2)), view[1] // self.token_side, merge)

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
    first_user = _HELPFUL
    least_tokens = 4
    mean, std = _CLIP_COLOURS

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
        # Each further `hidden` columns are added to the picture's tokens after one more layer (DeepStack).
        first, *deep = torch.cat(list(pictures)).split(self.config.text_config.hidden_size, dim=-1)
        output = BaseModelOutputWithDeepstackFeatures(pooler_output=[first], deepstack_features=[[d] for d in deep])
        return {"mm_encoder_outputs": {"image": output}}


class Qwen35(QwenVl):
    tool_calls = "elements"
    assistant = "\n<|im_start|>assistant\n<think>\n\n</think>\n\n"  # the reasoning is the reply itself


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
        output = backbone.vision_tower(pixel_values=_patches(pixels, patch), pixel_position_ids=places)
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
        patches = _patches(pixels, patch)
        grid = torch.tensor([[length // patch for length in pixels.shape[-2:]]] * len(pixels))
        mask = patches.new_ones(patches.shape[:2], dtype=torch.int32)
        return backbone.vision_tower(patches, pixel_attention_mask=mask, spatial_shapes=grid).last_hidden_state

    def project(self, backbone: PreTrainedModel, features: Tensor, shape: TileShape) -> Tensor:
        grid = features.unflatten(1, (shape.height // self.vision.patch_size, -1))
        return backbone.multi_modal_projector(grid).flatten(1, 2)

    def processor_settings(self, scene_size: int, crop_size: int) -> dict[str, object]:
        tokens = (max(scene_size, crop_size) // self.token_side) ** 2
        return {"do_image_splitting": False, "min_image_tokens": 1, "max_image_tokens": tokens}


FAMILIES: dict[str, type[Family]] = {
    "idefics3": SmolVlm,
    "smolvlm": SmolVlm,
    "llava": Llava15,
    "llava_onevision": LlavaOnevision,
    "qwen2_5_vl": Qwen25Vl,
    "qwen3_vl": Qwen3Vl,
    "qwen3_5": Qwen35,
    "gemma4": Gemma4,
    "lfm2_vl": Lfm2Vl,
}
