"""The finished rows of a prediction run that is not over yet."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from modeling_rivcot.limits import InputError

from .outputs import write_lines


class Journal:
    """A folder beside the output file, with the run's settings and one growing file of rows for each process."""

    def __init__(self, out: Path, settings: dict[str, Any]) -> None:
        if out.is_dir():
            raise InputError(f"{out} is a folder; give the name of a file")
        self.out, self.folder = out, out.with_name(out.name + ".partial")
        self.settings = json.loads(json.dumps(settings))
        if self.rows():
            before = json.loads((self.folder / "settings.json").read_text(encoding="utf-8"))
            if changed := [key for key, value in self.settings.items() if before.get(key, value) != value]:
                raise InputError(
                    f"{self.folder} holds an unfinished run with other settings ({', '.join(changed)}); "
                    "repeat that run's command to finish it, choose another --out, or delete that folder"
                )

    def rows(self) -> dict[str, str]:
        """Each finished row's line, by id. A line that a kill cut short is passed over."""
        lines = {}
        for path in sorted(self.folder.glob("rows-*.jsonl")):
            with path.open(encoding="utf-8") as file:
                for line in file:
                    try:
                        lines[json.loads(line)["id"]] = line.strip()
                    except json.JSONDecodeError:
                        continue
        return lines

    def extend(self, rank: int, rows: Iterable[dict[str, Any]]) -> None:
        """Store each row as it comes."""
        write_lines(self.folder / "settings.json", [json.dumps(self.settings)])
        with (self.folder / f"rows-{rank}.jsonl").open("a", encoding="utf-8") as file:
            for row in rows:
                file.write("\n" + json.dumps(row))  # the break comes first, to end any line that was cut short
                file.flush()

    def finish(self, ids: list[str]) -> tuple[list[dict[str, Any]], int]:
        """Write the output file in the order of `ids`. Give the rows with an error, and how many lack an answer."""
        lines = self.rows()
        if absent := [id_ for id_ in ids if id_ not in lines]:
            raise InputError(
                f"{self.folder} lacks {len(absent)} rows: every process must write to the same file system"
            )
        write_lines(self.out, (lines[id_] for id_ in ids))
        shutil.rmtree(self.folder)
        unanswered = [row for row in map(json.loads, lines.values()) if row["answer"] is None]
        return [row for row in unanswered if "error" in row], len(unanswered)
