"""A prediction file: JSON lines with an `id` and a `text`, or another tool's file that is read as such."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from modeling_rivcot.limits import InputError
from modeling_rivcot.trace import Trace

from ..outputs.provenance import Provenance, digest

if TYPE_CHECKING:
    from dataset_scripts.reader import Split

PREDICTION_VERSION = 1


class CropRow(TypedDict, total=False):
    at: int
    region: list[float] | None
    foreign: bool
    locator: str
    confidence: float
    read: str
    page: int


class PredictionRow(TypedDict, total=False):
    """What is read of a row. Another program's rows need only `id` and `text`."""

    id: str
    text: str
    boxes: list[list[float]] | None
    invalid_boxes: int | None
    crops: list[CropRow]
    stop_reason: str
    error: str
    probabilities: dict[str, float]
    options_order: str
    program: str
    retry: bool
    usage: dict[str, int]
    untrained: bool  # its model was not trained on our ending, so all of its text is prose
    format_version: int
    place: int  # of its question in the split, where a file has that and no id
    in_order: bool  # that place is only the row's own in its file
    direct_answer: str


def prediction_row(id_: str, trace: Trace, options_order: str | None = None) -> dict[str, Any]:
    shuffled = {"options_order": options_order} if options_order else {}
    return {"id": id_, "format_version": PREDICTION_VERSION, **trace.to_dict(), **shuffled}


def read_predictions(
    path: Path, headers: Mapping[str, str] | None = None, sheet: str | None = None, split: str | None = None
) -> Iterator[PredictionRow]:
    """`headers` and `sheet` are as for a table."""
    from .prediction_reader import read_file  # which brings the readers of tables, and `ask` needs none of them

    return read_file(path, headers or {}, sheet, split)


def awaits_retry(file: Path) -> bool:
    """Whether a server left some of a finished file's rows unanswered."""
    return any(row.get("retry") for row in read_predictions(file))


def made_by(file: Path) -> Provenance | None:
    """The record of a prediction file, unless the file has been changed since."""
    made = Provenance.of(file)
    return made if made and made.questions and digest(file) in made.digests else None


def refuse_other_questions(file: Path, split: "Split") -> None:
    """Rows are matched by their ids, which two datasets can share. Answers and boxes may have been corrected."""
    if made := made_by(file):
        asked = split.question_digests
        if other := [id_ for id_, own in made.questions.items() if asked.get(id_, own) != own]:
            answered = " ({dataset}, {split})".format_map(made.settings) if "dataset" in made.settings else ""
            raise InputError(
                f"{file} answers other questions{answered}: {len(other)} ids, such as "
                f"{other[0]}, have another text or picture here. Name the dataset and split that were predicted"
            )


def _short_names(paths: Sequence[Path]) -> list[str]:
    """The files' paths without their suffix, and without the folders or the file name that all share."""
    names = [list(path.resolve().with_suffix("").parts) for path in paths]
    for end in (0, -1):
        while len({name[end] for name in names}) == 1 and min(map(len, names)) > 1:
            for name in names:
                del name[end]
    return ["/".join(name) for name in names]


def named_files(arguments: Sequence[str]) -> dict[str, list[Path]]:
    """Read `FILE` and `NAME=FILE` arguments, in which FILE may be a pattern. Files of one name are its seeds."""
    entries: list[tuple[str, Path]] = []
    for argument in arguments:
        name, _, file = (
            ("", "", argument) if Path(argument).exists() or "=" not in argument else argument.partition("=")
        )
        matches = [file] if Path(file).exists() else sorted(glob.glob(file))  # noqa: PTH207 (the pattern may be absolute)
        if not matches or not all(Path(match).is_file() for match in matches):
            raise InputError(f"there is no prediction file {file}")
        entries += [(name, Path(match)) for match in matches]
    short = iter(_short_names([path for name, path in entries if not name]))
    chosen, files = {name for name, _ in entries}, dict[str, list[Path]]()
    for name, path in entries:
        if not name and (name := next(short)) in chosen:
            name = str(path)
        if path.resolve() in map(Path.resolve, files.setdefault(name, [])):
            raise InputError(f"{path} is given twice; to set it against itself, give each a NAME=")
        files[name].append(path)
    return files
