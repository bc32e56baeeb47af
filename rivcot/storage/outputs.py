"""Writing files and folders atomically, without losing anything of the user's."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from modeling_rivcot.limits import InputError

MANIFEST = ".rivcot-files.json"


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block succeeds."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with new_file(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(line + "\n" for line in lines)


def _files(folder: Path) -> set[str]:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())
    return {path.as_posix() for path in paths if not {"__pycache__", ".DS_Store"} & set(path.parts)}


def _check_replaceable(folder: Path) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file; give the name of a folder")
    if Path.cwd().is_relative_to(folder):
        raise InputError(f"{folder} is the working directory or holds it; give the name of a new folder")
    manifest = folder / MANIFEST
    ours = {MANIFEST, *json.loads(manifest.read_text(encoding="utf-8"))} if manifest.is_file() else set()
    # `evaluate.load` leaves a lock file beside the module that it loads.
    if foreign := sorted(name for name in _files(folder) - ours if not name.endswith(".py.lock")):
        raise InputError(f"{folder} holds files that this command did not write, such as {foreign[0]}; choose another")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, which takes the place of `folder` if the block succeeds.

    An existing folder is replaced only if all that it holds was written this way.
    """
    folder = folder.resolve()
    _check_replaceable(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    holder = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent))
    try:
        (scratch := holder / "new").mkdir()
        yield scratch
        (scratch / MANIFEST).write_text(json.dumps(sorted(_files(scratch)), indent=0), encoding="utf-8")
        _check_replaceable(folder)
        if folder.exists():
            folder.rename(holder / "old")
        scratch.rename(folder)
    finally:
        shutil.rmtree(holder)
