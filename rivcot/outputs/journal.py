"""The finished rows of a prediction run that is not over yet."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from modeling_rivcot.limits import InputError

from .claims import claim_on
from .locks import is_first_process
from .provenance import MANIFEST, Provenance
from .resuming import OccupiedError, ResumeGuard
from .writing import write_lines


class Journal:
    """A folder beside the output file, with the run's settings and one growing file of rows for each process."""

    def __init__(self, out: Path, settings: Mapping[str, object]) -> None:
        self.out, self.folder = out, out.with_name(out.name + ".partial")
        self.settings = settings
        self._guard = ResumeGuard(self.folder, "predict", "an unfinished run")
        if is_first_process():
            self._open()

    def _open(self) -> None:
        # Nobody names this folder, so `--overwrite` reaches only our own files in it.
        in_the_way = InputError(
            f"{self.folder} is not ours, and unfinished rows are kept under that name; choose another output"
        )
        if self.folder.is_file():
            raise in_the_way
        try:
            self._guard.refuse_foreign_files()
        except OccupiedError:
            raise in_the_way from None
        try:
            if self.rows():
                self._guard.refuse_other_settings(self.settings)
        except OccupiedError:
            if not (claim := claim_on(self.out)) or not claim.overwrite:
                raise
            for path in self._row_files():
                path.unlink()

    def _row_files(self) -> list[Path]:
        return sorted(self.folder.glob("rows-[0-9]*.jsonl"))

    def rows(self) -> dict[str, str]:
        """Each finished row's line, by id. A line that a kill cut short is passed over."""
        lines = {}
        for path in self._row_files():
            with path.open(encoding="utf-8") as file:
                for line in file:
                    try:
                        lines[json.loads(line)["id"]] = line.strip()
                    except json.JSONDecodeError:
                        continue
        return lines

    def extend(self, rank: int, rows: Iterable[Mapping[str, object]]) -> None:
        """Store each row as it comes."""
        self._guard.record(self.settings)
        with (self.folder / f"rows-{rank}.jsonl").open("a", encoding="utf-8") as file:
            for row in rows:
                file.write("\n" + json.dumps(row))  # the break comes first, to end any line that was cut short
                file.flush()

    def finish(self, ids: list[str], questions: Mapping[str, str]) -> tuple[dict[str, str], int]:
        """Write the output file in the order of `ids`. Give the rows' errors by id, and how many lack an answer."""
        lines = self.rows()
        if absent := [id_ for id_ in ids if id_ not in lines]:
            raise InputError(
                f"{self.folder} lacks {len(absent)} rows: every process must write to the same file system"
            )
        claim = claim_on(self.out)
        made = Provenance("predict", claim.settings if claim else {}, self.settings, questions=questions)
        write_lines(self.out, (lines[id_] for id_ in ids), made)
        for path in (*self._row_files(), *self.folder.glob(f"*{MANIFEST}")):
            path.unlink()
        with suppress(OSError):  # it stays if someone has put a file there
            self.folder.rmdir()
        unanswered = [row for row in map(json.loads, lines.values()) if row["answer"] is None]
        return {row["id"]: row["error"] for row in unanswered if "error" in row}, len(unanswered)
