"""What the decoder and the collator know of a model. Each family is one small class, in a file of its own."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPooling

from .boxes import Size
from .limits import InputError
from .parts import Parts
from .tiles import TileShape, centred, fitted_grid

CLIP_COLOURS = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
HELPFUL = "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n<|im_start|>user\n"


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
        """Of a scene that keeps its aspect ratio, and has no set size."""
        return self.tile_shape(picture, self.default_size, keep_aspect=True)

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


def as_patches(pixels: Tensor, side: int) -> Tensor:
    """[tiles, 3, height, width] to [tiles, patches, side * side * 3], in reading order."""
    return pixels.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 4, 5, 1).flatten(3).flatten(1, 2)


def unblocked(blocks: Tensor, rows: int, side: int) -> Tensor:
    """Squares of `side` patches, [squares, side * side, features], as one grid that is `rows` squares high."""
    return blocks.unflatten(0, (rows, -1)).unflatten(2, (side, side)).transpose(1, 2).flatten(2, 3).flatten(0, 1)


# By the `model_type` of a config.
FAMILIES = Parts[type[Family]](
    {
        "idefics3": "family_smolvlm.SmolVlm",
        "smolvlm": "family_smolvlm.SmolVlm",
        "llava": "family_llava.Llava15",
        "llava_onevision": "family_llava.LlavaOnevision",
        "qwen2_5_vl": "family_qwen.Qwen25Vl",
        "qwen3_vl": "family_qwen.Qwen3Vl",
        "qwen3_5": "family_qwen.Qwen35",
        "gemma4": "family_gemma.Gemma4",
        "lfm2_vl": "family_lfm.Lfm2Vl",
    }
)
