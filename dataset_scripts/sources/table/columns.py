"""Which of a file's headers is which of our columns."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice, tee, zip_longest
from operator import eq
from string import ascii_uppercase

from modeling_rivcot.limits import InputError

REQUIRED = ("image", "question", "answer")
OPTIONAL = ("id", "split", "explanation", "entities", "options", "context", "kind")
# Read only where a header is named for them: what goes on from the question, and whether the reply is a good one.
_BY_CHOICE = ("input", "verdict")
SPLITS = {**dict.fromkeys(("val", "valid", "dev"), "validation"), "training": "train", "testing": "test"}
_ABSENT = object()
HEADER_WITHIN = 50  # rows


class MissingColumnError(InputError):
    pass


@dataclass(frozen=True)
class Row:
    place: str  # such as "row 7", counted as the user's editor does
    cells: dict[str, object]  # by our column names
    fault: str | None = None
    doubts: tuple[str, ...] = ()


def folded(header: object) -> str:
    text = "" if header is None else str(header)[:1000]  # a cell that is tried as a header may hold a whole picture
    return re.sub(r"[\s_\ufeff\u200b-]+", " ", text).strip().casefold()


def _listed(headers: Sequence[object]) -> str:
    return ", ".join(str(header)[:40] for header in headers[:20] if not is_empty(header)) or "nothing"


def is_empty(cell: object) -> bool:
    return cell is None or cell == [] or (isinstance(cell, str) and not cell.strip())


def headers_of(pairs: Sequence[str] | Mapping[str, str]) -> dict[str, str]:
    """What `--column` says: each of our names with the file's."""
    if isinstance(pairs, Mapping):
        return dict(pairs)
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise InputError(f"--column takes NAME=HEADER, such as id=Number, not {wrong[0]!r}")
    return dict(pair.split("=", 1) for pair in pairs)


class Columns:
    lone_value: str | None = None  # the column of a value that stands under its id by itself

    def __init__(
        self,
        headers: Mapping[str, str],
        required: Sequence[str] = REQUIRED,
        optional: Sequence[str] = OPTIONAL,
        *,
        letters: bool = True,
    ) -> None:
        self.required, self._worded = required, (*required, *optional, *(_BY_CHOICE if letters else ()))
        ours = {name.casefold(): name for name in (*self._worded, *(ascii_uppercase if letters else ""))}
        if unknown := [name for name in headers if folded(name) not in ours]:
            known = ", ".join(self._worded) + " or an option's letter" * letters
            raise InputError(f"--column takes {known}, not {unknown[0]!r}")
        self.chosen = {folded(header): ours[folded(name)] for name, header in headers.items()}
        for word in ("option", "choice") if "options" in optional else ():
            for number, letter in enumerate(ascii_uppercase, 1):
                for mark in (letter.lower(), str(number)):
                    ours[f"{word}{mark}"] = ours[f"{word} {mark}"] = letter
            ours[f"{word}s"] = "options"  # and not the option S
        self._names = {
            key: name for key, name in ours.items() if name not in (*self.chosen.values(), *_BY_CHOICE)
        } | self.chosen
        self.read: set[str] = set()  # our names
        self.unread: set[str] = set()  # the file's headers

    def is_chosen(self, name: str) -> bool:
        return name in self.chosen.values()

    def nested(self, row: Mapping[str, object]) -> Iterator[tuple[str, object]]:
        """The values inside a row that are named by a path, such as `reward_model.ground_truth` or `outputs.0`."""
        for path in (path for path in self.chosen if "." in path and path not in map(folded, row)):
            value: object = row
            for step in path.split("."):
                members = dict(enumerate(value)) if isinstance(value, list) else value
                found = (
                    [own for key, own in members.items() if folded(key) == step] if isinstance(members, dict) else []
                )
                value = found[-1] if found else _ABSENT
            if value is not _ABSENT:
                yield path, value

    def found(self, headers: Iterable[object]) -> int:
        """How many of the columns that must be there are among these."""
        return len({self._names.get(folded(header)) for header in headers} & set(self.required))

    def check_chosen(self, headers: Sequence[object], where: object) -> None:
        if absent := set(self.chosen) - set(map(folded, headers)):
            raise InputError(f"{where} has no column {min(absent)!r}; it has {_listed(headers)}")

    def check(self, headers: Sequence[object], where: object) -> None:
        self.check_chosen(headers, where)
        names = {self._names.get(folded(header)) for header in headers}
        if lacking := [name for name in self.required if name not in names]:
            hint = f"--column {lacking[0]}=HEADER names yours"
            self.names(headers)
            raise MissingColumnError(f"{where} has no column {' or '.join(lacking)}; it has {_listed(headers)}. {hint}")

    def names(self, headers: Sequence[object]) -> list[str | None]:
        """Our name for each header. Options run from A, so a column `X` or `Y` far past them is something else."""
        names = [self._names.get(folded(header)) for header in headers]
        letters = ascii_uppercase[: sum(name is not None and len(name) == 1 for name in names) + 1]
        names = [name if name in self._worded or (name and name in letters) else None for name in names]
        if repeated := [name for name in names if name and names.count(name) > 1]:
            raise InputError(f"two columns are both {repeated[0]!r}")
        self.read.update(filter(None, names))
        holders = {path.partition(".")[0] for path in self.chosen}
        unnamed = (header for header, name in zip(headers, names, strict=True) if not name and not is_empty(header))
        self.unread.update(str(header)[:40] for header in unnamed if folded(header) not in holders)
        return names

    def header(self, rows: Iterable[Sequence[object]]) -> list[object]:
        """The first row that has the columns that must be there, or else the likeliest."""
        best = list[object]()
        for cells in islice(rows, HEADER_WITHIN):
            best = max(best, list(cells), key=lambda row: (self.found(row), min(sum(not is_empty(c) for c in row), 3)))
            if self.found(best) == len(self.required):
                break
        return best

    def under_header(self, lines: Iterable[tuple[int, Sequence[object]]], where: object) -> Iterator[Row]:
        """The rows of a grid. What stands above its header is passed over, and so are empty rows and header repeats."""
        lines, ahead = tee(lines)
        best = self.header(cells for _, cells in ahead)
        del ahead  # or it would hold every row
        lines = dropwhile(lambda line: list(line[1]) != best, lines)
        self.check(best, where)
        try:
            names = self.names(best)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        for number, cells in lines:
            repeats = len(cells) == len(best) and all(map(eq, map(folded, cells), map(folded, best)))
            if not all(map(is_empty, cells)) and not repeats:
                spills = not all(map(is_empty, cells[len(names) :]))
                fault = "it has more cells than the header; a text with the separator in it needs quotes"
                named = {name: cell for name, cell in zip_longest(names, cells) if name}
                yield Row(f"row {number}", named, fault if spills else None)
