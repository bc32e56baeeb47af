"""Finding the picture that a row names, though its path was written on another machine."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from modeling_rivcot.limits import InputError

from .raw_files import MAX_FILE_BYTES


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class PictureFolder:
    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"there is no folder {root}")
        self.root = root
        self._listed: dict[Path, dict[str, list[str]]] = {}

    def _in_any_case(self, parts: Sequence[str]) -> Path | None:
        path = self.root
        for part in parts:
            if not (path / part).exists() and path.is_dir():
                if path not in self._listed:
                    self._listed[path] = {}
                    for entry in path.iterdir():
                        self._listed[path].setdefault(_folded(entry.name), []).append(entry.name)
                names = self._listed[path].get(_folded(part), [])
                part = names[0] if len(names) == 1 else part
            path /= part
        return path if path.is_file() else None

    def _find(self, name: str) -> Path | None:
        if (self.root / name).is_file():
            return self.root / name
        parts = [part for part in name.replace("\\", "/").split("/") if part]
        # Only another machine's path loses its leading folders: in a relative one they tell two pictures apart.
        foreign = name.startswith(("/", "\\", "~")) or name[1:2] == ":"
        return next(filter(None, (self._in_any_case(parts[i:]) for i in range(len(parts) if foreign else 1))), None)

    def read(self, name: str) -> bytes:
        if "://" in name:
            raise InputError(f"its picture {name!r:.200} is an address; download it first, addresses are not fetched")
        try:
            if (path := self._find(name)) is None:
                raise InputError(f"its picture {name[:200]} is not under {self.root.resolve()}")
            if path.stat().st_size > MAX_FILE_BYTES:
                raise InputError(f"its picture {name} is past the limit of {MAX_FILE_BYTES // 2**20} MiB")
            return path.read_bytes()
        except OSError as error:
            raise InputError(f"its picture {name[:200]} cannot be read: {error.strerror}") from None
