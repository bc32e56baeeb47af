"""Encoding waiting tiles together, and a tile that comes again not at all."""

import hashlib
from collections import Counter, OrderedDict
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .embedding import look, project
from .kernels import fast_linears

_KEPT_BYTES = 64 * 2**20
_CPU_TILES = 2  # more at once only spill the processor's cache


def digest(pixels: Tensor) -> bytes:
    return hashlib.sha256(pixels.numpy().data).digest()


class TileEncoder:
    def __init__(self, model: Any, counts: Counter[str]) -> None:
        self.model, self.counts = model, counts
        self._kept: OrderedDict[bytes, Tensor] = OrderedDict()
        self._bytes = 0

    def __call__(self, tiles: Sequence[Tensor]) -> list[Tensor]:
        keys = [digest(tile) for tile in tiles]
        fresh = list({key: tile for key, tile in zip(keys, tiles, strict=True) if key not in self._kept}.items())
        self.counts["tiles"] += len(fresh)
        step = _CPU_TILES if self.model.device.type == "cpu" else max(len(fresh), 1)
        for start in range(0, len(fresh), step):
            names, pixels = zip(*fresh[start : start + step], strict=True)
            with fast_linears():
                encoded = project(self.model, look(self.model, pixels))
            for name, tokens in zip(names, encoded, strict=True):
                self._kept[name] = tokens.clone()  # a view would keep its whole batch alive
                self._bytes += tokens.nbytes
        found = [self._kept[key] for key in keys]
        for key in keys:
            self._kept.move_to_end(key)
        while self._bytes > _KEPT_BYTES:
            self._bytes -= self._kept.popitem(last=False)[1].nbytes
        return found
