"""The files of a raw source: a folder or a zip, and the zips that lie in it."""

import posixpath
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from modeling_rivcot.limits import InputError

MAX_FILE_BYTES = 2**30


def download_source(hub_id: str, files: list[str], revision: str | None = None) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(hub_id, repo_type="dataset", revision=revision, allow_patterns=files))
    except Exception as error:  # the Hub client raises the errors of whichever HTTP library it uses
        raise InputError(
            f"could not download {hub_id} ({type(error).__name__}). Fetch {', '.join(files)} yourself and pass --source"
        ) from None


class RawFiles(ExitStack):
    """Finds files by the end of their path. Only listed files are read, and nothing is extracted."""

    def __init__(self, source: Path) -> None:
        super().__init__()
        self._files: dict[str, tuple[int, Callable[[], bytes]]] = {}
        try:
            if source.is_dir():
                self._add_folder(source, "", frozenset())
            elif source.is_file():
                self._add_zip(zipfile.ZipFile(source), "", nested=True)
            else:
                raise InputError(f"the source {source} does not exist")
        except zipfile.BadZipFile:
            self.close()
            raise InputError(f"the source {source} must be a folder or a zip, and every zip in it whole") from None
        self._by_name: dict[str, list[str]] = {}
        for path in self._files:
            self._by_name.setdefault(posixpath.basename(path), []).append(path)

    def _add_folder(self, folder: Path, prefix: str, above: frozenset[Path]) -> None:
        if folder.resolve() in above:  # a link that leads back up
            return
        # Zips come first, so that files which were unpacked beside them take their place.
        for path in sorted(folder.iterdir(), key=lambda path: (path.suffix != ".zip", path.name)):
            if path.name.startswith(".") or path.name == "__MACOSX":
                continue
            if path.is_dir():
                self._add_folder(path, f"{prefix}{path.name}/", above | {folder.resolve()})
            elif path.is_file() and path.suffix == ".zip":
                self._add_zip(zipfile.ZipFile(path), prefix, nested=False)
            elif path.is_file():
                self._files[prefix + path.name] = (path.stat().st_size, path.read_bytes)

    def _add_zip(self, archive: zipfile.ZipFile, prefix: str, *, nested: bool) -> None:
        self.enter_context(archive)
        for member in archive.infolist():
            name = prefix + member.filename.replace("\\", "/")
            if member.is_dir() or "__MACOSX/" in name:
                continue
            if nested and name.endswith(".zip"):
                inner = zipfile.ZipFile(self.enter_context(archive.open(member)))
                self._add_zip(inner, name.removesuffix(posixpath.basename(name)), nested=False)
            else:
                self._files[name] = (member.file_size, partial(archive.read, member))

    def names(self) -> list[str]:
        return sorted(self._files)

    def find(self, name: str) -> str | None:
        """The one file whose path ends in `name`, or else the one with its base name."""
        name = posixpath.normpath(name.replace("\\", "/"))
        candidates = self._by_name.get(posixpath.basename(name), [])
        if name in candidates:
            return name
        found = [path for path in candidates if path.endswith("/" + name)] or candidates
        if len(found) > 1:
            raise InputError(f"{name} could be {found[0]} or {found[1]}")
        return found[0] if found else None

    def read(self, name: str) -> bytes:
        path = self.find(name)
        if path is None:
            raise InputError(f"the file {name} is missing")
        size, read = self._files[path]
        if size > MAX_FILE_BYTES:
            raise InputError(f"the file {name} is past the limit of {MAX_FILE_BYTES // 2**20} MiB")
        try:
            return read()
        except (OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"the file {name} cannot be read: {error}") from None
