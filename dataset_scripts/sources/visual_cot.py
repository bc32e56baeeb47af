"""The builder for Visual-CoT's JSON lines."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Entity, Question, Solution

from ..box_conventions import stored_picture
from ..interleave import weave
from ..picture_paths import PictureFolder
from ..raw_json import field_of, parse_json
from ..record import Notice, Record, converted


def _lines(file: Path) -> Iterator[tuple[str, bytes]]:
    with file.open("rb") as lines:
        yield from ((f"{file.stem}-{number}", line) for number, line in enumerate(lines, 1) if line.strip())


def read_records(files: list[Path], pictures: PictureFolder) -> Iterator[Record | Notice]:
    """Its boxes have no labels, so each is a "region", looked at before the row's reasoning if it has any."""

    def convert(name: str, line: bytes, repairs: list[str]) -> Record:
        item = parse_json(line, "the line")
        path, source = field_of(item, "image", str), field_of(item, "dataset", str, "")
        data = None
        with suppress(InputError):  # the archive has a folder for each source
            data = pictures.read(f"{source}/{path}") if source else None
        size = [item.get("width"), item.get("height")]
        image, frame = stored_picture(data or pictures.read(path), path, size, "width and height")
        entities = []
        for box in field_of(item, "bboxs", list):
            try:
                entities.append(Entity("region", frame.box(box, "pixel-xyxy")))
            except InputError as error:
                repairs.append(f"a box was left out: {error}")
        explanation = field_of(item, "thought", str, "") or field_of(item, "full_answer", str, "")
        solution = Solution((str(field_of(item, "answer", str | int | float)),), explanation.strip(), tuple(entities))
        question = Question((field_of(item, "question", str),))
        return Record(name, image, question, weave(solution), source).made_by(weave="rule")

    return converted((line for file in files for line in _lines(file)), convert)
