"""Painting an edit with a diffusion model: inpainting under a depth map, and perhaps a new style."""

import numpy as np
import torch
from PIL import Image, ImageDraw
from transformers import AutoImageProcessor, AutoModelForDepthEstimation

from modeling_rivcot.boxes import crop_region, to_pixel_xyxy
from modeling_rivcot.limits import InputError

from ...devices import default_dtype, pick_device
from ...resources import public_name
from .changes import NOTHING, Change, changes
from .edits import RULES, Edit
from .graph import Graph, Scene
from .pixels import remove
from .settings import RESTYLING, Diffusion

_MARGIN = 0.1  # of a box, on each side, for its shadow and its seam


def prompt_of(change: Change) -> str:
    return ", ".join([change.after, *change.around, "a photo"])


def mask_of(change: Change, size: tuple[int, int]) -> Image.Image:
    x1, y1, x2, y2 = to_pixel_xyxy(crop_region(change.box, _MARGIN, 0), size)
    ImageDraw.Draw(mask := Image.new("L", size)).rectangle((x1, y1, max(x2 - 1, x1), max(y2 - 1, y1)), 255)
    return mask


class DiffusionPainter:
    rules = tuple(RULES)

    def __init__(self, settings: Diffusion) -> None:
        try:
            from diffusers import ControlNetModel, StableDiffusionControlNetInpaintPipeline
        except ImportError:
            raise InputError("--painter diffusion needs the extra `diffusion`: pip install '.[diffusion]'") from None
        self.settings, self.name, self.device = settings, public_name(settings.inpainter), pick_device(settings.device)
        dtype, kind = default_dtype(self.device), StableDiffusionControlNetInpaintPipeline
        try:
            control = ControlNetModel.from_pretrained(settings.controlnet, dtype=dtype)
            self.pipeline = kind.from_pretrained(settings.inpainter, controlnet=control, dtype=dtype)
            self.depth_model = AutoModelForDepthEstimation.from_pretrained(settings.depth).to(self.device)
            self.depth_processor = AutoImageProcessor.from_pretrained(settings.depth)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load the diffusion painter: {str(error).splitlines()[0]}") from None
        self.pipeline.to(self.device).set_progress_bar_config(disable=True)

    def fit(self, scene: Scene, after: Graph, edit: Edit) -> Graph | None:
        return after

    @torch.no_grad()
    def _depth(self, picture: Image.Image) -> Image.Image:
        output = self.depth_model(**self.depth_processor(picture, return_tensors="pt").to(self.device))
        nearness = output.predicted_depth[0].float().cpu().numpy()
        nearness = (nearness - nearness.min()) / max(np.ptp(nearness), 1e-9)
        return Image.fromarray((255 * nearness).astype(np.uint8)).resize(picture.size).convert("RGB")

    def _inpaint(
        self, picture: Image.Image, mask: Image.Image, depth: Image.Image, seed: int, **options: object
    ) -> Image.Image:
        scale = self.pipeline.unet.config.sample_size * self.pipeline.vae_scale_factor / max(picture.size)
        width, height = (max(round(side * scale / 8), 1) * 8 for side in picture.size)
        options.update(width=width, height=height, num_inference_steps=self.settings.steps)
        generator = torch.Generator().manual_seed(seed)
        result = self.pipeline(image=picture, mask_image=mask, control_image=depth, generator=generator, **options)
        if any(result.nsfw_content_detected or ()):
            raise InputError("the inpainter's safety checker blacked out its picture")
        # The model's round trip touches every pixel, so only the mask's are taken from it.
        return Image.composite(result.images[0].resize(picture.size, Image.Resampling.LANCZOS), picture, mask)

    def paint(self, scene: Scene, after: Graph, edit: Edit, seed: int) -> tuple[Image.Image, Image.Image]:
        original = picture = emptied = scene.load()
        stays = "Property" in edit.rule
        for node in scene.graph.nodes:
            if node.id in edit.nodes and not stays:  # or the depth map would bring back its shape
                emptied = remove(emptied, node)
        depth = self._depth(emptied)
        for change in changes(scene.graph, after, edit):
            texts = {
                "prompt": prompt_of(change),
                "negative_prompt": change.before if change.before != NOTHING else None,
            }
            weight = 1.0 if stays or change.after == NOTHING else 0.4
            mask = mask_of(change, picture.size)
            picture = self._inpaint(picture, mask, depth, seed, controlnet_conditioning_scale=weight, **texts)
        if not self.settings.style:
            return original, picture
        # Both get the style, from the same noise, so that it tells nothing.
        whole, style = Image.new("L", picture.size, 255), {"prompt": self.settings.style, "strength": RESTYLING}
        first, second = (self._inpaint(own, whole, self._depth(own), seed, **style) for own in (original, picture))
        return first, second
