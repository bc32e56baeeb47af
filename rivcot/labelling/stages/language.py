"""The stages that a language model does: their prompts, and what a reply must hold to be used."""

import re
from dataclasses import replace

from pydantic import BaseModel, Field

from dataset_scripts.interleave import marked, mentions, steps_of, weave
from dataset_scripts.mentions import split_mentions
from dataset_scripts.record import Record
from dataset_scripts.solution import Solution
from modeling_rivcot.boxes import to_pixel_xyxy
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.question import Entity

from ...client.chat import BadReplyError, Chat, Prompt, shaped
from .vocabulary import Vocabulary

_FILTER = Prompt(
    "You sort exam questions that come with a picture. Say whether a well-informed person needs the picture to choose "
    "the right answer. If the text alone settles it, the picture is not needed. When in doubt, it is needed.",
    ({"question": ["What colour is the van?"], "options": ["Red", "White"]}, {"needs_picture": True}),
)
_TRANSLATE = Prompt(
    "Translate each of the texts into the given language. Keep their number and their order, and every number in them. "
    "Copy a text that is already in that language.",
    (
        {"language": "English", "texts": ["Ist der Laden offen?", "Ja", "Er schließt um 18 Uhr."]},
        {"texts": ["Is the shop open?", "Yes", "It closes at 18 o'clock."]},
    ),
)
_NAME = Prompt(
    "List the visible things that one must look at to answer the question as the explanation does. An object detector "
    "will search for them, so give short, concrete nouns, in the explanation's own words where it has any. Give at "
    "most five. List a name twice for two such things, and use the plural for many. If there is a list of allowed "
    "names, use only those.",
    (
        {
            "question": ["Why is the floor wet?"],
            "answer": ["It was just cleaned"],
            "explanation": "A mop leans on the wall beside a yellow bucket, so someone has been cleaning.",
        },
        {"entities": ["mop", "yellow bucket"]},
    ),
)
_WEAVE = Prompt(
    "You get an explanation, and things in a picture, each with a tag. Copy the explanation, and put each tag once, "
    "directly after the words that name its thing. If the explanation does not name a thing, add a short sentence that "
    "does, ahead of the reasoning that depends on it. Change nothing else, and write no other tags.",
    (
        {
            "explanation": "The mop is still wet, so someone has been cleaning.",
            "things": [
                {"tag": "[#1]", "name": "bucket", "place": "bottom left"},
                {"tag": "[#2]", "name": "mop", "place": "middle right"},
            ],
        },
        {"explanation": "There is a bucket [#1]. The mop [#2] is still wet, so someone has been cleaning."},
    ),
)
# For another's instruction, which speaks of boxes by their coordinates.
_WITH_BOXES = (
    {
        "question": ["Why is the floor wet?"],
        "options": {"A": "It rained", "B": "It was just cleaned"},
        "answers": ["B"],
        "explanation": "The mop is still wet, so someone has been cleaning.",
        "entities": [{"mop": [410, 120, 60, 300]}],
    },
    {"explanation": "The **mop** [410, 120, 60, 300] is still wet, so someone has been cleaning."},
)
_TAG = re.compile(r"\s*\[#(\d{1,4})\]")
_COORDINATES = re.compile(r"[\[(]\s*-?[\d.]+\s*(?:,\s*-?[\d.]+\s*){3}[\])]")


class _Need(BaseModel):
    needs_picture: bool = Field(description='"needs_picture" must be true or false')


class _Translations(BaseModel):
    texts: list[str] = Field(description='"texts" must be a list of texts')


class _Names(BaseModel):
    entities: list[str] = Field(description='"entities" must be a list of texts')


class _Woven(BaseModel):
    explanation: str = Field(description='"explanation" must be a text')


def needs_picture(chat: Chat, record: Record) -> bool:
    given = {"question": record.question.parts, "options": record.question.options}
    return chat.ask(_FILTER, given, lambda reply: shaped(_Need, reply).needs_picture)


def translated(chat: Chat, record: Record, language: str) -> Record:
    """All of the record's texts. Its boxes are woven anew, by rule, since their mentions have changed."""
    question, solution = record.question, record.solution
    free, labels = () if question.options else solution.answers, [entity.label for entity in solution.entities]
    names = record.details.get("names", [])
    every = (*question.parts, *question.options, question.context, solution.explanation, *free, *labels, *names)
    texts = list(dict.fromkeys(text for text in every if any(map(str.isalpha, text))))

    def read(reply: dict[str, object]) -> Record:
        new = shaped(_Translations, reply).texts
        if len(new) != len(texts) or not all(map(str.strip, new)):
            raise BadReplyError("it must have one translation for each text")
        if any(set(re.findall(r"\d", old)) - set(own) for old, own in zip(texts, new, strict=True)):
            raise BadReplyError("a number was lost or changed")
        words = dict(zip(texts, map(str.strip, new), strict=True))

        def all_of(*own: str) -> tuple[str, ...]:
            return tuple(words.get(text, text) for text in own)

        if len(set(all_of(*question.options))) < len(set(question.options)):
            raise BadReplyError("two options became the same")
        try:
            context, explanation = all_of(question.context, solution.explanation)
            asked = replace(question, parts=all_of(*question.parts), options=all_of(*question.options), context=context)
        except InputError:
            raise BadReplyError("it is too long") from None
        entities = tuple(Entity(words.get(entity.label, entity.label), entity.box) for entity in solution.entities)
        woven = weave(Solution(all_of(*free) or solution.answers, explanation, entities))
        return replace(record, question=asked, solution=woven).noting(names=list(all_of(*names)) or None)

    return chat.ask(_TRANSLATE, {"language": language, "texts": texts}, read)


def names_by_model(chat: Chat, record: Record, vocabulary: Vocabulary, wording: str | None = None) -> list[str]:
    question, solution = record.question, record.solution
    options = question.lettered
    given = {
        "question": question.parts,
        "answer": [options.get(answer, answer) for answer in solution.answers],
        "explanation": solution.explanation,
        **({"allowed_names": list(vocabulary.labels)} if vocabulary.labels else {}),
    }

    def read(reply: dict[str, object]) -> list[str]:
        names = shaped(_Names, reply).entities
        if not all(re.fullmatch(r"[^\[\]<>{}\n]{1,60}", name.strip()) for name in names):
            raise BadReplyError("each name must be a few plain words")
        return names

    prompt = replace(_NAME, instruction=wording or _NAME.instruction)
    return chat.ask(prompt, given, read, None if chat.server.text_only else load_picture(record.image))


def _place(entity: Entity) -> str:
    x1, y1, x2, y2 = entity.box
    row, column = (min(int((low + high) * 1.5), 2) for low, high in ((y1, y2), (x1, x2)))
    return f"{('top', 'middle', 'bottom')[row]} {('left', 'centre', 'right')[column]}"


def _ends(names: list[str], text: str) -> set[int]:
    """Where mentions of any of the names end."""
    ends: set[int] = set()
    for name in names:
        ends.update(match.end() for match in mentions(name, text))
    return ends


def read_woven(written: str, solution: Solution, vocabulary: Vocabulary) -> Solution:
    """The model writes tags and never sees a coordinate, so it can only lose a box, invent one, or misplace one."""
    pieces, text, marks = _TAG.split(written.replace("**", "").strip()), "", []
    for piece, tag in zip(pieces[::2], pieces[1::2], strict=False):
        text += piece
        marks.append((len(text), int(tag) - 1))
    text += pieces[-1]
    tagged, count = {index for _, index in marks}, len(solution.entities)
    if (
        tagged - set(range(count))
        or "[#" in text
        or _COORDINATES.findall(text) != _COORDINATES.findall(solution.explanation)
    ):
        raise BadReplyError("it invents a box")
    if len(tagged) < count:
        raise BadReplyError("it loses a box")
    for index, entity in enumerate(solution.entities):
        names = [entity.label, *vocabulary.synonyms(entity.label), *entity.label.split()[-1:]]
        ends, own = _ends(names, text), _ends([entity.label], text)
        others = _ends([other.label for other in solution.entities if entity.label not in other.label], text)
        if not any(at in own or at in ends - others for at, tagged_index in marks if tagged_index == index):
            raise BadReplyError("it moves a box: a tag must directly follow its thing's name")
    before, after = (set(re.findall(r"\w+", own.lower())) for own in (solution.explanation, text))
    longest = 2 * len(solution.explanation) + sum(100 + len(entity.label) for entity in solution.entities)
    if len(before & after) < 0.8 * len(before) or any(map(str.isdigit, before - after)) or len(text) > longest:
        raise BadReplyError("it rewrites the explanation")
    return replace(solution, steps=steps_of(text, marks))


def woven_by_model(chat: Chat, solution: Solution, vocabulary: Vocabulary) -> Solution:
    things = [{"tag": f"[#{n}]", "name": e.label, "place": _place(e)} for n, e in enumerate(solution.entities, 1)]
    given = {"explanation": solution.explanation, "things": things}
    return chat.ask(_WEAVE, given, lambda reply: read_woven(shaped(_Woven, reply).explanation, solution, vocabulary))


def woven_in_other_words(chat: Chat, record: Record, wording: str) -> Solution:
    """As DrivingVQA was: the model copies pixel boxes and may rephrase. Invented and repeated boxes are taken out."""
    solution, picture = record.solution, load_picture(record.image)
    pixels = (to_pixel_xyxy(entity.box, picture.size) for entity in solution.entities)
    boxes = [[left, top, right - left, bottom - top] for left, top, right, bottom in pixels]
    given = {
        "question": record.question.parts,
        "options": record.question.lettered,
        "answers": solution.answers,
        "explanation": solution.explanation,
        "entities": [{entity.label: box} for entity, box in zip(solution.entities, boxes, strict=True)],
    }

    def read(reply: dict[str, object]) -> Solution:
        steps, _ = split_mentions(shaped(_Woven, reply).explanation, boxes)
        text, marks = marked(replace(solution, steps=tuple(steps)))
        if not (first := {index: place for place, index in reversed(marks)}):
            raise BadReplyError("it has none of the boxes")
        return weave(replace(solution, steps=steps_of(text, [(place, index) for index, place in first.items()])))

    return chat.ask(Prompt(wording, _WITH_BOXES), given, read, picture)
