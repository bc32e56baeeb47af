"""Encoding waiting tiles together, and a tile that comes again not at all."""

import hashlib
from collections import Counter, OrderedDict
from collections.abc import Iterator, Mapping, Sequence

from torch import Tensor
from transformers import PreTrainedModel

from .embedding import encode_images, input_device, project
from .renderer import Tile

_KEPT_BYTES = 64 * 2**20
_CPU_PATCHES = 1024  # more at once only spill the processor's cache
Key = tuple[bytes, int]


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
