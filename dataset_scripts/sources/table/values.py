"""What a row's cells mean."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from modeling_rivcot.limits import MAX_CROPS, InputError
from modeling_rivcot.notation import PaperNotation, find_boxes
from modeling_rivcot.question import Entity, Question, listed_in
from modeling_rivcot.typed_options import has_marks

from ...box_conventions import Frame
from ...interleave import steps_of, unmentioned, weave
from ...mentions import split_mentions
from ...picture_paths import PictureFolder
from ...record import Record
from ...solution import Passage, Solution
from ...stored_pictures import stored_picture
from .answers import answer_texts, answers_of, same
from .cells import text_of
from .coco import Annotated, Annotations
from .entities import RawEntity, placed, raw_entities
from .grounding import BOX, NAME
from .options import given_options
from .picture_cells import only_picture, read_picture
from .placeholders import check_one_picture, without_placeholders
from .trajectories import STEP

Cells = Mapping[str, object]


def _with_listed_options(question: Question, answer: object, kind: str | None, repairs: list[str]) -> Question:
    """Letters in a question's text are its options only if its answer bears that out."""
    [text], texts = question.parts, answer_texts(answer)
    listed = listed_in(text)
    lettered = len(texts) == 1 and re.fullmatch(r"\(?[A-H]\)?\.?", texts[0]) and kind != "text"
    if not listed or not all(listed.parts):
        if lettered and not question.options and has_marks(text):
            repairs.append("its answer is a letter, but its question has no clear list of options: it stays free text")
        return question
    bare = replace(question, parts=listed.parts, options=listed.options, option_counts=listed.counts)
    if question.options:
        repeated = len(listed.options) == len(question.options) and all(map(same, listed.options, question.options))
        return replace(bare, options=question.options) if repeated else question
    counted = len(texts) == 1 and re.fullmatch(r"\d", texts[0]) and listed.closes and kind != "text"
    with suppress(InputError):
        if lettered or counted or answers_of(answer, bare, kind) is not None:
            return bare
    repairs.append("its question lists options, but its answer is none of them: it stays free text")
    return question


def _question(cells: Cells, kind: str | None, repairs: list[str]) -> Question:
    texts = [
        "\n".join(filter(None, (text_of(cells.get(name), "question") for name in ("question", "input")))),
        text_of(cells.get("context"), "context"),
        *given_options(cells),
    ]
    check_one_picture(texts)
    text, context, *options = map(without_placeholders, texts)
    question = Question((text,), tuple(options), context=context)
    return _with_listed_options(question, cells.get("answer"), kind, repairs)


def answer_style(cells: Cells) -> str:
    """What only the whole file can settle: a `digit` that is an option, one that can only be a `place`, and so on."""
    try:
        texts, options = answer_texts(cells.get("answer")), _question(cells, None, []).options
    except InputError:
        return "other"
    answer = texts[0] if len(texts) == 1 else ""
    if not options:
        return "lone letter" if re.fullmatch("[A-H]", answer) else "other"
    if re.fullmatch(r"\d(\.0)?", answer) and float(answer) <= len(options):
        return "digit" if any(same(answer, option) for option in options) else "place"
    return "other"


@dataclass(frozen=True)
class RowReader:
    pictures: PictureFolder
    convention: str | None
    answer_kind: str | None
    annotations: Annotations | None

    def _picture(self, cell: object, repairs: list[str]) -> tuple[bytes, Frame, Annotated | None]:
        picture, annotated = only_picture(cell), None
        if self.annotations:
            name = "" if isinstance(picture, bytes) else str(picture).strip()
            if annotated := self.annotations.with_id(name):
                picture = annotated.file_name
            elif not (annotated := self.annotations.named(name or _stored_name(cell))):
                repairs.append("its picture is not in the annotations")
        image, name = read_picture(picture, self.pictures)
        return *stored_picture(image, name, annotated and annotated.size, "size in the annotations"), annotated

    def _placed(
        self, listed: Sequence[RawEntity], frame: Frame, repairs: list[str]
    ) -> dict[int, tuple[Entity, Sequence[float]]]:
        """Those with a usable box, by their place."""
        kept = {}
        for place, raw in enumerate(listed):
            convention = raw.convention or self.convention
            try:
                if raw.box is not None and convention:
                    kept[place] = placed(raw, frame, convention, repairs)
            except InputError as error:
                repairs.append(f"entity {raw.label!r:.80} left out: {error}")
        if len(kept) > MAX_CROPS:
            raise InputError(f"it has {len(kept)} entities; the limit is {MAX_CROPS}")
        return kept

    def record(self, cells: Cells, number: int, repairs: list[str]) -> Record:
        if str(cells.get("verdict")).lower() == "false" or ("messages" in cells and cells.get("verdict") == 0):
            raise InputError("its file marks its reply as a bad one")
        question = _question(cells, self.answer_kind, repairs)
        answers = answers_of(cells.get("answer"), question, self.answer_kind)
        explanation = without_placeholders(text_of(cells.get("explanation"), "explanation"))
        image, frame, annotated = self._picture(cells.get("image"), repairs)

        listed = list(raw_entities(cells.get("entities")))
        if annotated:
            right = [question.lettered.get(answer, answer) for answer in answers]
            listed = annotated.entities_for(listed, [*question.parts, explanation, *right], repairs)
        kept = self._placed(listed, frame, repairs)
        text, *later = question.parts
        for place in range(text.count(BOX)):  # a conversation lists these first
            if place not in kept:
                raise InputError(f"its question has the placeholder {BOX}, and no usable box for it")
            text = text.replace(BOX, PaperNotation().write(kept[place][0].box), 1)
        if any(mark in own for mark in (BOX, NAME) for own in (text, *answers)):
            raise InputError("it has ms-swift's placeholders, and no objects to fill them")

        steps = list[Passage]()
        if STEP in explanation and "messages" in cells:
            places = [index for index, letter in enumerate(explanation) if letter == STEP]
            marks = [(places[place] - place, entity) for entity, place in enumerate(kept) if place < len(places)]
            explanation = explanation.replace(STEP, "")
            steps = list(steps_of(explanation, marks))
        elif kept and any(find_boxes(explanation)):
            tolerance = 0.005 if str(self.convention).startswith("normalised") else 2.0
            steps, unmatched = split_mentions(explanation, [numbers for _, numbers in kept.values()], tolerance)
            explanation = "".join(step.text for step in steps)
            if unmatched:
                repairs.append(f"{unmatched} of the boxes in its explanation matched no entity, and were taken out")
        solution = Solution(answers, explanation, tuple(entity for entity, _ in kept.values()), tuple(steps))
        name, kind = text_of(cells.get("id"), "id") or str(number), text_of(cells.get("kind"), "kind")
        record = Record(name, image, replace(question, parts=(text, *later)), weave(solution), kind)
        names = [raw.label for raw in listed if raw.box is None]
        return (record.made_by(weave="rule") if unmentioned(solution) else record).noting(names=names or None)


def _stored_name(cell: object) -> str:
    """`datasets` keeps the name of a picture's file beside its bytes."""
    return str(cell.get("path") or "") if isinstance(cell, dict) else ""
