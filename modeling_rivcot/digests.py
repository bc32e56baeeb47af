"""Telling one set of weights from another, without reading all of a large one."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

_BLOCK, _BLOCKS = 2**16, 2**10


def files_digest(paths: Iterable[Path]) -> str:
    """Of a file past 64 MiB, blocks that are spread evenly over it are read. Training changes nearly all of them."""
    digest = hashlib.sha256()
    for path in sorted(paths):
        size = path.stat().st_size
        digest.update(f"{path.name} {size}".encode())
        with path.open("rb") as file:
            for start in range(0, size, max(_BLOCK, size // _BLOCKS)):
                file.seek(start)
                digest.update(file.read(_BLOCK))
    return digest.hexdigest()[:32]


def weights_digest(folder: Path) -> str:
    return files_digest([*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")])
