"""The settings of a command that writes, from which its outputs are claimed before it runs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import ClassVar

from modeling_rivcot.checkpoints import files_digest

from ..resources import model_identity, model_source
from ..settings import Settings, setting
from .bases import bases_of
from .claims import Claim, held

_OUTPUTS = ("out", "save")
# Strings that may name a file or a folder. A setting of type Path always does.
_SOURCES = (
    "dataset", "examples", "file", "files", "image", "config",
    "model", "translator", "detector", "checker", "inpainter", "controlnet", "depth",
)  # fmt: skip
_LONGEST = 2000  # characters of a setting that is recorded; a picture's data URL has more


def _is_on_disk(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # a URL or a picture's data, which is too long for a name
        return False


def _paths(name: str, value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _paths(name, item)
    elif isinstance(value, str) and value and name in _SOURCES:
        yield from (Path(value), *bases_of(Path(value)))


@dataclass(frozen=True)
class Writes(Settings):
    """For a command that claims its outputs by itself."""

    overwrite: bool = setting(False, "replace an output that this command did not write, or that was changed since")

    def inputs(self) -> list[Path]:
        named = {own.name: getattr(self, own.name) for own in fields(self) if own.name not in _OUTPUTS}
        return [path for name, value in named.items() for path in _paths(name, value) if _is_on_disk(path)]


@dataclass(frozen=True)
class WritesFile(Writes):
    _FOLDER: ClassVar[bool] = False

    def outputs(self) -> list[Path]:
        return [path for name in _OUTPUTS if (path := getattr(self, name, None))]

    def _described(self) -> tuple[dict[str, object], dict[str, object]]:
        """The settings and the identity for an output's record. A picture or a dataset in memory is left out."""
        given = {own.name: getattr(self, own.name) for own in fields(self) if own.name not in (*_OUTPUTS, "overwrite")}
        settings = {name: own for name, own in given.items() if isinstance(own, str | Path | int | float | list)}
        identity: dict[str, object] = {name: own for name, own in settings.items() if name not in _SOURCES}
        if model := given.get("model"):
            identity["model"] = model_identity(model_source(model))
        if dataset := given.get("dataset"):
            identity["dataset"] = files_digest(Path(dataset).glob("data/*")) if Path(dataset).is_dir() else dataset
        return {name: own for name, own in settings.items() if len(str(own)) < _LONGEST}, identity

    @contextmanager
    def claimed(self, command: str) -> Iterator[None]:
        with ExitStack() as stack:
            for path in self.outputs():
                claim = Claim(path, command, self._FOLDER, self.inputs(), self.overwrite, *self._described())
                stack.enter_context(held(claim))
            yield


@dataclass(frozen=True)
class WritesFolder(WritesFile):
    _FOLDER: ClassVar[bool] = True


@dataclass(frozen=True)
class Output:
    paths: list[Path]  # the files or folders that were written


def show_output(output: Output, *_: object) -> list[str]:
    return [f"Wrote {path}." for path in output.paths]
