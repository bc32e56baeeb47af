"""The builder for V*Bench: one JSON file beside each picture."""

import logging
import posixpath
from collections.abc import Iterator
from random import Random

from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Entity, Question

from ..interleave import weave
from ..raw_files import RawFiles
from ..raw_json import RawItem, parse_json
from ..record import Notice, Record, converted
from ..solution import Solution, reordered
from ..stored_pictures import stored_picture

logger = logging.getLogger(__name__)
_TASKS = ("direct_attributes", "relative_position")  # the 191 questions of its published scores
_PICTURES = (".jpg", ".jpeg", ".png", ".webp")


class _Item(RawItem):
    question: str
    options: list[str]
    target_object: list[str]
    bbox: list[object]


def read_records(files: RawFiles, seed: int) -> Iterator[Record | Notice]:
    """The source always has the right option first, so each row's are shuffled, by the seed and its file's name."""
    paths = [(*posixpath.splitext(name), name) for name in files.names()]
    pictures = {stem: name for stem, suffix, name in paths if suffix.lower() in _PICTURES}

    def convert(name: str, stem: str, _repairs: list[str]) -> Record:
        item = _Item.of(parse_json(files.read(f"{stem}.json"), "the file"))
        question = Question((item.question,), tuple(item.options))
        labels, boxes = item.target_object, item.bbox
        if len(question.options) < 2 or len(labels) != len(boxes):
            raise InputError("it needs two or more options, and one bbox for each target_object")
        if stem not in pictures:
            raise InputError("no picture of that name lies beside it")
        image, frame = stored_picture(files.read(pictures[stem]), pictures[stem])
        entities = tuple(Entity(label, frame.box(box, "pixel-xywh")) for label, box in zip(labels, boxes, strict=True))
        order = Random(f"{seed}/{posixpath.basename(stem)}").sample(question.letters, len(question.letters))
        question, solution = reordered(question, weave(Solution(("A",), "", entities)), order)
        return Record(name, image, question, solution, posixpath.dirname(name)).made_by(weave="rule")

    stems = [stem for stem, suffix, _ in paths if suffix == ".json"]
    if not stems:
        raise InputError("the source has no JSON files; V*Bench has one beside each picture")
    scored = [stem for stem in stems if posixpath.basename(posixpath.dirname(stem)) in _TASKS]
    if 0 < len(scored) < len(stems):
        logger.warning("V*Bench is %s. Files beside them, left out: %d", " and ".join(_TASKS), len(stems) - len(scored))
    return converted((("/".join(stem.split("/")[-2:]), stem) for stem in scored or stems), convert)
