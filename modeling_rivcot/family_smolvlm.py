"""The family of SmolVLM and SmolVLM2."""

from PIL import Image
from torch import Tensor
from transformers import PreTrainedModel

from .families import Family
from .tiles import TileShape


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
