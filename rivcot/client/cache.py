"""Results that cost money or time, kept on disk under the hash of what was asked."""

import hashlib
import json
import os
import tempfile
from pathlib import Path


def default_folder(job: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rivcot" / job


class Cache:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or default_folder("label")

    def _path(self, asked: object) -> Path:
        name = hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()
        return self.folder / name[:2] / f"{name}.json"

    def get(self, asked: object) -> object:
        try:
            return json.loads(self._path(asked).read_bytes())
        except (OSError, ValueError):
            return None

    def put(self, asked: object, result: object) -> None:
        path = self._path(asked)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as scratch:
            json.dump(result, scratch)
        Path(scratch.name).replace(path)
