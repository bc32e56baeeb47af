"""The one way in which a long job resumes: it records its settings beside its work, and goes on only under the same."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from modeling_rivcot.limits import InputError

from .outputs import write_lines


@dataclass(frozen=True)
class ResumeGuard:
    file: Path  # of the recorded settings, in the folder of the work
    job: str  # what that folder holds, such as "a run"

    def record(self, settings: Mapping[str, object]) -> None:
        write_lines(self.file, [json.dumps(settings, indent=2, sort_keys=True, default=str)])

    def refuse_foreign_files(self) -> None:
        """A folder that holds anything must hold the record."""
        folder = self.file.parent
        if self.file.is_file() or not folder.exists():
            return
        if folder.is_file() or any(folder.iterdir()):
            raise InputError(f"{folder} is not empty and does not hold {self.job}; choose another output")

    def refuse_other_settings(
        self,
        settings: Mapping[str, object],
        *,
        matters: Callable[[str], bool] = lambda name: True,
        optional: Callable[[str], bool] = lambda name: False,
        advice: str = "",
    ) -> None:
        """Call this once there is work to go on from.

        A setting that only one side names came or went with another release, and is no change. The exception is an
        `optional` one, for which a side that lacks it counts as None.
        """
        before = self._recorded()
        now = json.loads(json.dumps(settings, default=str))
        names = [name for name in {**now, **before} if optional(name) or (name in now and name in before)]
        changed = [name for name in names if matters(name) and before.get(name) != now.get(name)]
        if changed:
            raise InputError(
                f"{self.file.parent} holds {self.job} with other settings ({', '.join(changed)}); "
                f"repeat its command, choose another output, or delete that folder{advice}"
            )

    def _recorded(self) -> dict[str, object]:
        try:
            return dict(json.loads(self.file.read_text(encoding="utf-8")))
        except (FileNotFoundError, TypeError, ValueError):
            raise InputError(
                f"{self.file} is missing or damaged, so the settings of {self.job} in that folder are not known; "
                "choose another output, or delete that folder"
            ) from None
