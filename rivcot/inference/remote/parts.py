"""Pictures and texts as the parts of a chat's messages."""

import base64
import io
from typing import TYPE_CHECKING, Any

from PIL import Image

from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.jobs import Examples
from modeling_rivcot.pictures import load_picture, shrunk
from modeling_rivcot.prompting import example_shape

if TYPE_CHECKING:
    from modeling_rivcot.renderer import Renderer
    from modeling_rivcot.tiles import TileShape

Part = dict[str, object]
Message = dict[str, Any]
LONGEST_SIDE = 2048  # of a picture for a model whose tiles we do not know
_LEAST_CROP = 512  # such a model may give a small crop only a few tokens


def message(role: str, *content: Part | str) -> Message:
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
    return {"role": role, "content": parts}


def _part(picture: Image.Image, kind: str, **options: int) -> Part:
    picture.save(file := io.BytesIO(), kind, **options)
    url = f"data:image/{kind};base64," + base64.b64encode(file.getvalue()).decode()
    return {"type": "image_url", "image_url": {"url": url}}


def whole(picture: Image.Image, longest: int | None = None) -> Part:
    """For the server to tile. Its tags are left behind."""
    return _part(shrunk(picture, longest or LONGEST_SIDE), "jpeg", quality=95)


class PictureParts:
    """With a `renderer`, each picture is drawn as the model's own tile."""

    def __init__(self, recipe: Recipe, renderer: "Renderer | None") -> None:
        self._recipe, self._renderer = recipe, renderer

    def _tile(self, picture: Image.Image, shape: "TileShape") -> Part:
        assert self._renderer
        return _part(shape.draw(picture, self._renderer.family.resampling), "png", compress_level=1)

    def scene(self, picture: Image.Image) -> Part:
        if self._renderer:
            return self._tile(picture, self._renderer.scene_shape(picture.size))
        return whole(picture, self._recipe.scene_size)

    def crop(self, crop: Image.Image) -> Part:
        if self._renderer:
            return self._tile(crop, self._renderer.crop_shape(crop.size))
        if (scale := _LEAST_CROP / max(crop.size)) > 1:
            crop = crop.resize((round(crop.width * scale), round(crop.height * scale)), Image.Resampling.BICUBIC)
        return whole(crop, self._recipe.crop_size or self._recipe.scene_size)

    def example(self, file: bytes, examples: Examples) -> Part:
        picture = load_picture(file)
        if self._renderer:
            return self._tile(picture, example_shape(self._renderer, examples, picture.size))
        return whole(picture, examples.size)
