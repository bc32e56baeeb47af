"""Graphs from photos with captions: a parser or a language model says what there is, and a detector finds where."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from dataset_scripts.interleave import mentions
from dataset_scripts.picture_paths import PictureFolder
from dataset_scripts.sources.table.columns import Columns, Row
from dataset_scripts.sources.table.files import read_rows
from dataset_scripts.sources.table.values import text_of
from dataset_scripts.word_forms import singular
from modeling_rivcot.limits import InputError

from ...client.chat import BadReplyError, Chat, Prompt, shaped
from ...labelling.cached_detector import CachedDetector
from ...locators.box_selection import choose
from ...locators.detectors import THRESHOLDS
from ...locators.phrases import noun_phrases
from .graph import Graph, Node, Relation, Scene
from .sources import loader, scenes_of, with_colours
from .words import ATTRIBUTES, noun, predicate, quality

_MOST_THINGS = 12
_READ = Prompt(
    "Turn the caption of a photo into a graph. List each visible thing as a short noun, in the plural if there are "
    "several, with the properties that the caption gives it. List the relations between them by their names.",
    (
        {"caption": "A small dog sleeps on a wooden bench."},
        {"things": {"dog": ["small", "sleeping"], "bench": ["wooden"]}, "relations": [["dog", "on", "bench"]]},
    ),
)


@dataclass(frozen=True)
class Told:
    things: dict[str, list[str]]  # each name with its properties
    relations: list[list[str]]


def parse_caption(caption: str) -> Told:
    """
    >>> parse_caption("A small brown dog is sitting on a bench near two cats.")
    Told(things={'dog': ['small', 'brown'], 'bench': [], 'cats': []}, relations=[['dog', 'sitting on', 'bench'], ['bench', 'near', 'cats']])
    """  # noqa: E501
    things, spans, relations = dict[str, list[str]](), list[tuple[str, int, int]](), []
    for phrase, _ in noun_phrases(caption):
        *leading, head = phrase.split()
        properties = [word for word in leading if quality(word).role in ATTRIBUTES]
        name = " ".join([*(word for word in leading if word not in properties), head])
        things.setdefault(name, properties)
        start = spans[-1][2] if spans else 0
        mention = next((match for match in mentions(phrase, caption) if match.start() >= start), None)
        if mention:
            spans.append((name, mention.start(), mention.end()))
    for (first, _, end), (second, start, _) in pairwise(spans):
        between = re.sub(r"\b(is|are|an?|the|some|his|her|its|two|three)\b", "", caption[end:start].lower()).split()
        if 0 < len(between) <= 3 and all(map(str.isalpha, between)):
            relations.append([first, " ".join(between), second])
    return Told(things, relations)


_Words = Annotated[str, Field(pattern=r"^\w[\w '.-]{0,59}$")]
_RELATIONS = 'each of "relations" must be a listed name, a relation and a listed name'


class _Reply(BaseModel):
    things: dict[_Words, list[_Words]] = Field(description='"things" must give each name a list of properties')
    relations: list[list[_Words]] = Field(description=_RELATIONS)


def _read_reply(reply: dict[str, object]) -> Told:
    told = shaped(_Reply, reply)
    if not all(len(link) == 3 and {link[0], link[2]} <= set(told.things) for link in told.relations):
        raise BadReplyError(_RELATIONS)
    return Told(told.things, told.relations)


def caption_scenes(
    file: Path, pictures: PictureFolder, locator: CachedDetector, chat: Chat | None, tally: Counter[str]
) -> Iterator[Scene]:
    """The file is a table with the columns `image` and `caption`."""

    def told_by(caption: str) -> Told:
        try:
            if chat:
                return chat.ask(_READ, {"caption": caption}, _read_reply)
        except BadReplyError as error:
            tally[f"captions parsed by rule ({error})"] += 1
        return parse_caption(caption)

    def read(_: str, row: Row) -> Scene:
        name, caption = (text_of(row.cells.get(column), column) for column in ("image", "caption"))
        if row.fault or not name or not caption:
            raise InputError(row.fault or "it needs an image and a caption")
        image, told = pictures.read(name), told_by(caption)
        things = {noun(text).text: (text.lower(), own) for text, own in list(told.things.items())[:_MOST_THINGS]}
        wanted = {label: 1 if singular(text) == text else None for label, (text, _) in things.items()}
        candidates = locator.candidates([(image, list(wanted))])[0]
        found = choose(candidates or [], wanted, THRESHOLDS[locator.detector.kind], tally)
        nodes = [
            Node(str(n), noun(own.label), own.box, tuple(map(quality, things[own.label][1])))
            for n, own in enumerate(found)
        ]
        single = {node.name.text: node.id for node in nodes if wanted[node.name.text]}
        links = [(single.get(noun(a).text), predicate(text), single.get(noun(b).text)) for a, text, b in told.relations]
        relations = dict.fromkeys(Relation(a, word, b) for a, word, b in links if a and word and b and a != b)
        picture = loader(pictures, name)
        return Scene(name, with_colours(Graph(tuple(nodes), tuple(relations)), picture()), picture)

    rows = read_rows(file, Columns({}, required=("image", "caption"), optional=()), None, None)
    for scene in scenes_of(((row.place, row) for row in rows), read, tally):
        if chat:  # not within `read`, where an error would cost only its scene
            chat.check(batch=False)
        yield scene
    if chat:
        chat.finish()
