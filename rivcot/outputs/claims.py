"""A command's right to write an output, which it takes before it starts to work."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from modeling_rivcot.limits import InputError

from .bases import refuse_bases
from .locks import is_first_process, locked
from .provenance import Provenance, files_in, is_bystander, objection, record_of, walk

_PICTURES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".heic", ".heif", ".avif")
_HELD: ContextVar[Mapping[Path, "Claim"]] = ContextVar("claims")


def refuse_inputs(path: Path, inputs: Sequence[Path]) -> None:
    """What cannot be replaced even with `--overwrite`."""
    if Path.cwd().is_relative_to(path.resolve()):
        raise InputError(f"{path} is the working directory or holds it; give the name of a new folder")
    refuse_sources(path, inputs)


def refuse_sources(path: Path, inputs: Sequence[Path]) -> None:
    target = path.resolve()
    for source in (source for source in inputs if source.exists() and target.exists()):
        ways = (source.resolve(), *source.resolve().parents, *(up.resolve() for up in source.parents))
        if any(way.samefile(target) for way in ways):
            relation = "is" if source.samefile(target) else f"holds {source},"
            raise InputError(
                f"{path} {relation} an input of this command, which is never replaced; choose another output"
            )


@dataclass(frozen=True)
class Claim:
    path: Path
    command: str  # such as "build table"
    folder: bool
    inputs: Sequence[Path] = ()
    overwrite: bool = False
    settings: Mapping[str, object] = field(default_factory=dict)  # for the output's record, as is its identity
    identity: Mapping[str, object] = field(default_factory=dict)

    @property
    def provenance(self) -> Provenance:
        return Provenance(self.command, self.settings, self.identity)

    @property
    def scratch(self) -> Path:
        """Holds the output that is being written, as `new`, and for a moment the one that it replaces, as `old`."""
        return self.beside("scratch")

    def beside(self, role: str) -> Path:
        target = self.path.resolve()
        return target.with_name(f".{target.name}.rivcot-{role}")

    def refuse_outright(self) -> None:
        if self.path.exists() and not (self.path.is_dir() if self.folder else self.path.is_file()):
            found = "a folder" if self.path.is_dir() else "a file" if self.path.is_file() else "a device or a pipe"
            raise InputError(f"{self.path} is {found}; give the name of a {'folder' if self.folder else 'file'}")
        refuse_inputs(self.path, self.inputs)

    def check(self) -> None:
        target, cause = self.path.resolve(), objection(self.path.resolve(), self.command)
        if cause or not (made := Provenance.of(target)) or made.changes(self.identity):  # else the same comes back
            refuse_bases(self.path)
        if not cause:
            return
        if reason := self._may_be_read(target):
            raise InputError(f"{self.path} {reason}, and an input is never replaced; choose another output")
        if not self.overwrite:
            raise InputError(f"{self.path} {cause}; choose another output, or replace it with --overwrite")

    def _may_be_read(self, target: Path) -> str | None:
        """Inputs that no setting names: the files in a dataset or model, and the pictures that a table refers to."""
        holders = [source for source in self.inputs if target.is_relative_to(source.resolve())]
        if holders and not record_of(target).is_file():
            return f"is part of the input {holders[0]}"
        if self.command.startswith("build"):
            pictures = (name for name in files_in(target) if name.lower().endswith(_PICTURES))
            return next((f"holds pictures that the build may read, such as {name}" for name in pictures), None)
        return None

    def clear_scratch(self) -> None:
        """An old folder whose successor did not arrive goes back first. One that arrived gets its `.git` and such."""
        old, target = self.scratch / "old", self.path.resolve()
        if old.exists() and not target.exists():
            old.rename(target)
        for path in filter(is_bystander, list(walk(old))):
            place = target / path.relative_to(old)
            if path.name != "__pycache__" and not place.exists():
                place.parent.mkdir(parents=True, exist_ok=True)
                path.rename(place)
        if self.scratch.exists():
            shutil.rmtree(self.scratch)


def claim_on(path: Path) -> Claim | None:
    return _HELD.get({}).get(path.resolve())


@contextmanager
def _listed(claim: Claim) -> Iterator[Claim]:
    token = _HELD.set({**_HELD.get({}), claim.path.resolve(): claim})
    try:
        yield claim
    finally:
        _HELD.reset(token)


@contextmanager
def held(claim: Claim) -> Iterator[Claim]:
    """Within the block, `new_file` and `new_folder` write the claimed path by the claim's rules."""
    claim.refuse_outright()
    if not is_first_process():
        with _listed(claim):
            yield claim
        return
    with locked(claim.beside("lock"), claim.path), _listed(claim):
        claim.clear_scratch()
        claim.check()
        yield claim
