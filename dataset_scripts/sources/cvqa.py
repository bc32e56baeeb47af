"""The builder for C-VQA: each row asks about a picture as it is, and as it would be under a supposition."""

import csv
import io
import re
from collections.abc import Iterator

from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Question

from ..raw_files import RawFiles
from ..record import Notice, Record, converted
from ..solution import Solution
from ..stored_pictures import stored_picture

_FILES = {"test": "C-VQA-Real_questions.csv", "test_synthetic": "C-VQA-Synthetic_questions.csv"}
_ROLES = {"original": ("query", "answer"), "counterfactual": ("new query", "new answer")}
_COLUMNS = ("img_path", *_ROLES["original"], *_ROLES["counterfactual"], "type")
_SURPLUS = "cells without a header"
_BEFORE_OPTIONS = "Select the correct answer:"
_OPTIONS = re.compile(r"\s*A:(.+?)\s+B:(.+?)\s+C:(.+?)\s+D:(.+)")
_COUNTING = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_IN_WORDS = {str(number): word for number, word in enumerate(_COUNTING)}  # as far as the publishers' scorer reads them
Row = dict[str, str]


def _asked(text: str, answer: str) -> tuple[Question, Solution]:
    asked, has_options, listed = text.partition(_BEFORE_OPTIONS)
    if not has_options:
        accepted = (answer, _IN_WORDS[answer]) if answer in _IN_WORDS else (answer,)
        return Question((text,)), Solution(accepted)
    options = _OPTIONS.fullmatch(listed)
    if not options:
        raise InputError(f"its options are not A: to D: but {listed!r:.80}")
    return Question((asked.strip(),), options.groups()), Solution((answer,))


def _rows(files: RawFiles, name: str) -> list[tuple[str, Row]]:
    """Each row under its number in a spreadsheet."""
    try:
        lines = io.StringIO(files.read(name).decode("utf-8-sig"), newline="")
        reader = csv.DictReader(lines, restkey=_SURPLUS, restval="", strict=True)
        rows = [(f"row-{number}", row) for number, row in enumerate(reader, 2)]
        headers = reader.fieldnames or ()
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{name} is not a CSV file in UTF-8: {error}") from None
    if missing := [column for column in _COLUMNS if column not in headers]:
        raise InputError(f"{name} has no column {missing[0]!r}")
    return rows


def read_splits(files: RawFiles) -> dict[str, Iterator[Record | Notice]]:
    def convert(name: str, row: Row, _repairs: list[str]) -> list[Record]:
        if _SURPLUS in row:
            raise InputError("it has more cells than the header")
        cells = {column: row[column].strip() for column in _COLUMNS}
        if empty := [column for column, cell in cells.items() if not cell]:
            raise InputError(f"its {empty[0]} is empty")
        image, _ = stored_picture(files.read(cells["img_path"]), cells["img_path"])
        records = []
        for role, (query, answer) in _ROLES.items():
            question, solution = _asked(cells[query], cells[answer])
            # The gap is given for each `rule`. No pair is a control, since the published drop counts them all.
            details = {"pair": name, "role": role, "rule": cells["type"]}
            records.append(Record(f"{name}-{role}", image, question, solution, cells["type"], details))
        return records

    splits = {split: converted(_rows(files, name), convert) for split, name in _FILES.items() if files.find(name)}
    if not splits:
        raise InputError(f"the source has neither {' nor '.join(_FILES.values())}")
    return splits
