"""The builder for Bingo: open questions, each with a reference answer for a judge."""

import posixpath
from collections.abc import Iterator

from pydantic import Field

from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Question

from ..raw_files import RawFiles
from ..raw_json import Number, RawItem, numbered_lines, parse_json
from ..record import Notice, Record, converted
from ..solution import Passage, Solution
from ..stored_pictures import stored_picture


class _Item(RawItem):
    path: str  # /category/subcategory/picture, from the annotations' folder
    question: str
    truth: str | Number = Field(alias="ground truth")


def read_records(files: RawFiles) -> Iterator[Record | Notice]:
    annotations = files.find("Bingo_benchmark/annotation.jsonl")
    if not annotations:
        raise InputError("the source has no annotation.jsonl, which is in Bingo's folder Bingo_benchmark")
    names = set(files.names())

    def convert(name: str, line: bytes, _repairs: list[str]) -> Record:
        item = _Item.of(parse_json(line, "the line"))
        path, truth = item.path.lstrip("/"), str(item.truth).strip()
        if not truth:
            raise InputError("its ground truth is empty")
        # Only the whole path will do: the categories' folders repeat each other's file names.
        picture = posixpath.join(posixpath.dirname(annotations), path)
        if picture not in names:
            raise InputError(f"the file {picture} is missing")
        image, _ = stored_picture(files.read(picture), picture)
        question, solution = Question((item.question.strip(),)), Solution((truth,), truth, (), (Passage(truth),))
        return Record(name, image, question, solution, posixpath.dirname(path), {"open_answer": True})

    return converted(((f"line-{number}", line) for number, line in numbered_lines(files.read(annotations))), convert)
