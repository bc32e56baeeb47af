"""The output of a frozen vision tower, kept on disk so that each picture is encoded once."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

from modeling_rivcot.boxes import Box
from modeling_rivcot.tiles import TileShape

from ..outputs.writing import new_file


def tile_key(picture_digest: bytes, window: Box, region: Box | None, shape: TileShape) -> str:
    """Names a tile by what it shows, so that questions about one picture share it."""
    return hashlib.sha256(picture_digest + repr((window, region, shape)).encode()).hexdigest()


@dataclass(frozen=True)
class FeatureCache:
    """One file a tile, written atomically: data-loader workers and other ranks can read it at any time."""

    folder: Path

    def __contains__(self, key: str) -> bool:
        return (self.folder / key).exists()

    def get(self, key: str) -> Tensor | None:
        return load_file(self.folder / key)["features"] if key in self else None

    def put(self, key: str, features: Tensor) -> None:
        with new_file(self.folder / key) as scratch:
            save_file({"features": features.contiguous().cpu()}, scratch)
