"""The builder for Visual-CoT's JSON lines."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Entity, Question

from ..interleave import weave
from ..picture_paths import PictureFolder
from ..raw_json import Number, RawItem, parse_json
from ..record import Notice, Record, converted
from ..solution import Solution
from ..stored_pictures import stored_picture

_FOLDERS = {"textcap": "textvqa", "textcaps": "textvqa"}  # a source that asks about another's pictures


class _Item(RawItem):
    image: str
    dataset: str = ""
    width: object = None
    height: object = None
    bboxs: list[object]  # a bad box costs only itself
    thought: str = ""
    full_answer: str = ""
    answer: str | bool | Number
    possible_answers: Sequence[str | bool | Number] = ()
    question: str


def _lines(file: Path) -> Iterator[tuple[str, bytes]]:
    with file.open("rb") as lines:
        yield from ((f"{file.stem}-{number}", line) for number, line in enumerate(lines, 1) if line.strip())


def read_records(files: list[Path], pictures: PictureFolder) -> Iterator[Record | Notice]:
    """Its boxes have no labels, so each is a "region", looked at before the row's reasoning if it has any."""

    def convert(name: str, line: bytes, repairs: list[str]) -> Record:
        item = _Item.of(parse_json(line, "the line"))
        path, source = item.image, item.dataset
        data = None
        for folder in filter(None, (source, _FOLDERS.get(source.lower()))):  # the archive has one for each source
            with suppress(InputError):
                data = data or pictures.read(f"{folder}/{path}")
        size = [item.width, item.height]
        image, frame = stored_picture(data or pictures.read(path), path, size, "width and height")
        entities = []
        for box in item.bboxs:
            try:
                entities.append(Entity("region", frame.box(box, "pixel-xyxy", repairs=repairs)))
            except InputError as error:
                repairs.append(f"a box was left out: {error}")
        explanation = item.thought or item.full_answer
        accepted = dict.fromkeys([str(item.answer), *filter(str.strip, map(str, item.possible_answers))])
        solution = Solution(tuple(accepted), explanation.strip(), tuple(entities))
        question = Question((item.question,))
        return Record(name, image, question, weave(solution), source).made_by(weave="rule")

    return converted(chain.from_iterable(map(_lines, files)), convert)
