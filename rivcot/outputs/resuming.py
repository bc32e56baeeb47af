"""The one way in which a long job resumes: its folder has a record from the start, and only the same job goes on."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from modeling_rivcot.limits import InputError

from .bases import refuse_bases
from .claims import refuse_inputs
from .locks import FOLDER_LOCK, is_first_process, locked
from .provenance import MANIFEST, Provenance, is_bystander
from .writing import write_lines

T = TypeVar("T")


class OccupiedError(InputError):
    """A folder holds what the job cannot go on from."""

    def __init__(self, folder: Path, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause}; {advice}choose another output, or empty that folder with --overwrite")
        self.folder = folder


def entries(folder: Path) -> list[Path]:
    """What the folder holds, apart from its lock, its record, and what a kill leaves of a record."""
    found = (path for path in folder.glob("*") if not path.name.endswith((FOLDER_LOCK, MANIFEST)))
    return sorted(path for path in found if not is_bystander(path))


@dataclass(frozen=True)
class WorkFolder:
    path: Path
    inputs: Sequence[Path] = ()
    overwrite: bool = False

    @contextmanager
    def held(self, wait: bool = False) -> Iterator[None]:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; give the name of a folder")
        with locked(self.path / FOLDER_LOCK, self.path, wait) if is_first_process() else nullcontext():
            yield

    def refuse_emptying(self, error: OccupiedError) -> None:
        if not self.overwrite or not entries(error.folder):
            raise error
        refuse_inputs(error.folder, self.inputs)
        refuse_bases(error.folder)
        if holders := [source for source in self.inputs if error.folder.resolve().is_relative_to(source.resolve())]:
            raise InputError(f"{error.folder} is part of the input {holders[0]}; choose another output")

    def opened(self, attempt: Callable[[], T]) -> T:
        """The result of `attempt`. With `overwrite`, each folder that it finds occupied is emptied first."""
        while True:
            try:
                return attempt()
            except OccupiedError as error:
                self.refuse_emptying(error)
                with nullcontext() if error.folder == self.path else locked(error.folder / FOLDER_LOCK, error.folder):
                    empty(error.folder)


def empty(folder: Path, spared: Path | None = None) -> None:
    for path in set(entries(folder)) - {spared}:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


@dataclass(frozen=True)
class ResumeGuard:
    folder: Path
    command: str
    job: str  # what that folder holds, such as "a run"

    def record(
        self, identity: Mapping[str, object], settings: Mapping[str, object] | None = None, files: Iterable[str] = ()
    ) -> None:
        """`files` are those of a job that has finished."""
        made = Provenance(self.command, settings or {}, identity).listing(self.folder, files)
        write_lines(self.folder / MANIFEST, [made.to_json()])

    @property
    def recorded(self) -> Provenance | None:
        made = Provenance.of(self.folder)
        return made if made and made.command == self.command else None

    def refuse_foreign_files(self) -> None:
        """A folder that holds anything must hold the record."""
        if entries(self.folder) and not self.recorded:
            raise OccupiedError(self.folder, f"{self.folder} is not empty and does not hold {self.job}")

    def refuse_other_settings(
        self, identity: Mapping[str, object], *, matters: Callable[[str], bool] = lambda name: True, advice: str = ""
    ) -> None:
        """Call this once there is work to go on from."""
        if not (made := self.recorded) or not made.identity:
            raise OccupiedError(self.folder, f"{self.folder} has no record of the settings of {self.job}", advice)
        if changed := list(filter(matters, made.changes(identity))):
            cause = f"{self.folder} holds {self.job} with other settings ({', '.join(changed)})"
            raise OccupiedError(self.folder, cause, f"repeat its command, {advice}")
