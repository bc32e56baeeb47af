"""The one way in which a long job resumes: its folder has a record from the start, and only the same job goes on."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from .outputs import write_lines
from .provenance import MANIFEST, Provenance
from .work_folders import OccupiedError, entries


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
