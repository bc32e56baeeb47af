"""A tile is a picture as the vision tower reads it: its shape, and its way to the language model's embeddings."""

import hashlib
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NotRequired, TypedDict

import torch
from PIL import Image
from torch import Tensor, nn
from transformers import PreTrainedModel

from .boxes import Box, Size
from .pictures import GREY

_KEPT_BYTES = 64 * 2**20
_CPU_PATCHES = 1024  # more at once only spill the processor's cache
Key = tuple[bytes, int]


@dataclass(frozen=True)
class TileShape:
    width: int
    height: int
    rows: int  # of tokens
    columns: int
    tokens: int  # the grid's, and any that the family adds
    content: tuple[int, int, int, int]  # the pixels that the picture covers, as xyxy; the rest is padding
    ids: tuple[int, ...] = ()  # its tokens among their markup, if the stock processor has cut the picture

    @property
    def size(self) -> Size:
        return self.width, self.height

    def to_tile(self, box: Box) -> Box:
        """From coordinates of the picture to coordinates of the tile, both from 0 to 1."""
        left, top, right, bottom = self.content
        x1, x2 = ((left + x * (right - left)) / self.width for x in box[0::2])
        y1, y2 = ((top + y * (bottom - top)) / self.height for y in box[1::2])
        return x1, y1, x2, y2

    def to_picture(self, box: Box) -> Box:
        """The way back. What lies in the padding comes out below 0 or above 1.

        >>> TileShape(100, 100, 2, 2, 4, (0, 25, 100, 75)).to_picture((0.0, 0.25, 0.5, 1.0))
        (0.0, 0.0, 0.5, 1.5)
        """
        left, top, right, bottom = self.content
        x1, x2 = ((x * self.width - left) / (right - left) for x in box[0::2])
        y1, y2 = ((y * self.height - top) / (bottom - top) for y in box[1::2])
        return x1, y1, x2, y2

    def draw(self, picture: Image.Image, resampling: Image.Resampling) -> Image.Image:
        left, top, right, bottom = self.content
        tile = Image.new("RGB", self.size, GREY)
        tile.paste(picture.resize((right - left, bottom - top), resampling), (left, top))
        return tile


def centred(picture: Size, side: int) -> tuple[int, int, int, int]:
    """Where a picture lies on a square of `side` pixels, at its own aspect ratio.

    >>> centred((200, 100), 32)
    (0, 8, 32, 24)
    """
    scale = side / max(picture)
    width, height = (max(round(length * scale), 1) for length in picture)
    left, top = (side - width) // 2, (side - height) // 2
    return left, top, left + width, top + height


def fitted_grid(picture: Size, budget: int) -> tuple[int, int]:
    """The rows and columns of at most `budget` tokens that show a picture largest, at about its aspect ratio.

    >>> fitted_grid((500, 500), 16), fitted_grid((1360, 800), 16), fitted_grid((800, 100), 16)
    ((4, 4), (3, 5), (1, 8))
    """
    width, height = picture
    scale = max(min(rows / height, (budget // rows) / width) for rows in range(1, budget + 1))
    return max(round(height * scale), 1), max(round(width * scale), 1)


@dataclass(frozen=True)
class Tile:
    shape: TileShape
    pixels: Tensor  # [3, height, width]
    embeddings: Tensor | None = None  # [tokens, hidden], if it has been encoded already


class BatchTile(TypedDict):
    """A picture of a batch, as its `pixels` or as the tower's `features`. Tiles with one `key` are encoded once."""

    key: str
    shape: TileShape
    pixels: NotRequired[Tensor]
    features: NotRequired[Tensor]


def input_device(model: PreTrainedModel) -> torch.device:
    """Where inputs go. The weights of an offloaded model lie on no device, and its hooks fetch the inputs."""
    return torch.device("cpu") if model.device.type == "meta" else model.device


def tower_of(backbone: PreTrainedModel) -> nn.Module:
    return backbone.get_submodule(backbone.renderer.family.tower.removeprefix("model."))


def _by_size(
    function: Callable[[Tensor, TileShape], Tensor], tensors: Sequence[Tensor], shapes: Sequence[TileShape]
) -> list[Tensor]:
    """Call `function` once for each size of tile."""
    results: dict[int, Tensor] = {}
    for size in dict.fromkeys(shape.size for shape in shapes):
        indices = [i for i, shape in enumerate(shapes) if shape.size == size]
        batch = function(torch.stack([tensors[i] for i in indices]), shapes[indices[0]])
        results.update(zip(indices, batch, strict=True))
    return [results[i] for i in range(len(tensors))]


def encode_images(backbone: PreTrainedModel, pixels: Sequence[Tensor], shapes: Sequence[TileShape]) -> list[Tensor]:
    """The vision tower's output for each tile."""
    family = backbone.renderer.family
    tower = tower_of(backbone)
    learning = torch.is_grad_enabled() and any(parameter.requires_grad for parameter in tower.parameters())

    def encode(batch: Tensor, _: TileShape) -> Tensor:
        return family.encode_image(backbone, batch.to(input_device(backbone), backbone.dtype))

    with torch.set_grad_enabled(learning), backbone.tower_kernels(tower):
        return _by_size(encode, pixels, shapes)


def project(backbone: PreTrainedModel, features: Sequence[Tensor], shapes: Sequence[TileShape]) -> list[Tensor]:
    """The token embeddings, [tokens, hidden], for each output of the tower."""
    family = backbone.renderer.family
    return _by_size(lambda batch, shape: family.project(backbone, batch, shape), features, shapes)


def _batch_positions(backbone: PreTrainedModel, ids: Tensor, mask: Tensor, shapes: Sequence[TileShape]) -> Tensor:
    remaining, rows = iter(shapes), []
    for row, kept in zip(ids.cpu(), mask.cpu().bool(), strict=True):
        positions, _ = backbone.renderer.family.positions(row[kept].tolist(), remaining, 0)
        padded = positions.new_zeros(*positions.shape[:-1], len(row))
        padded[..., kept] = positions
        rows.append(padded)
    return torch.stack(rows, dim=-2).to(ids.device)


def tile_inputs(
    backbone: PreTrainedModel, ids: Tensor, mask: Tensor | None, tiles: Sequence[BatchTile]
) -> dict[str, object]:
    """The stock arguments for a padded batch whose `tiles` are listed in the order of their tokens."""
    family = backbone.renderer.family
    features = {tile["key"]: tile["features"] for tile in tiles if "features" in tile}
    fresh = list({tile["key"]: tile for tile in tiles if tile["key"] not in features}.values())
    encoded = encode_images(backbone, [tile["pixels"] for tile in fresh], [tile["shape"] for tile in fresh])
    features.update(zip((tile["key"] for tile in fresh), encoded, strict=True))
    shapes = [tile["shape"] for tile in tiles]
    pictures = project(backbone, [features[tile["key"]] for tile in tiles], shapes)
    mask = torch.ones_like(ids) if mask is None else mask
    positions = _batch_positions(backbone, ids, mask, shapes)
    return {**family.picture_inputs(ids, pictures), "attention_mask": mask, "position_ids": positions}


def digest(tile: Tile) -> bytes:
    return hashlib.sha256(tile.pixels.numpy().data).digest()


def key_of(tile: Tile) -> Key:
    return digest(tile), tile.shape.width


class TileEncoder:
    def __init__(self, model: PreTrainedModel, counts: Counter[str]) -> None:
        self.backbone, self.counts = model.model, counts
        self._kept: OrderedDict[Key, Tensor] = OrderedDict()
        self._bytes = 0

    def forget(self) -> None:
        self._kept.clear()
        self._bytes = 0

    def features(self, tiles: Mapping[Key, Tile]) -> list[Tensor]:
        """The tower's output for each tile."""
        pixels, shapes = [tile.pixels for tile in tiles.values()], [tile.shape for tile in tiles.values()]
        return encode_images(self.backbone, pixels, shapes)

    def _batches(self, tiles: Sequence[tuple[Key, Tile]]) -> Iterator[dict[Key, Tile]]:
        """Tiles of one size go together, and on a CPU only a few of them."""
        most = _CPU_PATCHES * self.backbone.renderer.family.vision.patch_size**2
        for width, height in dict.fromkeys(tile.shape.size for _, tile in tiles):
            alike = [(key, tile) for key, tile in tiles if tile.shape.size == (width, height)]
            step = max(most // (width * height), 1) if input_device(self.backbone).type == "cpu" else len(alike)
            yield from (dict(alike[start : start + step]) for start in range(0, len(alike), step))

    def __call__(self, tiles: Sequence[Tile]) -> list[Tensor]:
        """The token embeddings of each tile."""
        encoded = iter(self._encoded([tile for tile in tiles if tile.embeddings is None]))
        return [next(encoded) if tile.embeddings is None else tile.embeddings for tile in tiles]

    def _encoded(self, tiles: Sequence[Tile]) -> list[Tensor]:
        keys = [key_of(tile) for tile in tiles]
        fresh = list({key: tile for key, tile in zip(keys, tiles, strict=True) if key not in self._kept}.items())
        self.counts["tiles"] += len(fresh)
        for batch in self._batches(fresh):
            shapes = [tile.shape for tile in batch.values()]
            for key, tokens in zip(batch, project(self.backbone, self.features(batch), shapes), strict=True):
                self._kept[key] = tokens.clone()  # a view would keep its whole batch alive
                self._bytes += tokens.nbytes
        found = [self._kept[key] for key in keys]
        for key in keys:
            self._kept.move_to_end(key)
        while self._bytes > _KEPT_BYTES:
            _, oldest = self._kept.popitem(last=False)
            self._bytes -= oldest.nbytes
        return found
