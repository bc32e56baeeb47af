"""What an English question and its answer say about how many there are of a thing, and the boxes that disagree."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from dataset_scripts.interleave import mentions
from dataset_scripts.record import Record
from dataset_scripts.word_forms import plural, singular

from .vocabulary import Vocabulary

_TO_TWENTY = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
    eighteen nineteen twenty
    """.split()  # noqa: SIM905
NUMBERS = {word: number for number, word in enumerate(_TO_TWENTY)} | {"none": 0, "single": 1, "pair": 2, "dozen": 12}
_INEXACT = re.compile(r"\b(?:or|to|than|least|most|about|around|over|under|half)\b|[+<>~]")
_ASKS_A_COUNT = re.compile(r"\b(how many|count|number of)(?: (?:of|all|the|these|number))* (.+)")
_ASKS_IF_ANY = re.compile(
    r"(?:(?:is|are) there|(?:do|can) (?:you|i) see)(?: (?:an?|any))? ([\w -]+?)"
    r"(?: (?:here|visible|present|in (?:view|(?:the|this) (?:picture|photo|image|scene))))*\W*"
)
_AFTER_A_NAME = re.compile(
    r" (?:is|are|was|were|do|does|did|can|could|will|has|have|in|on|at|of|by|near|with|that|there|you|i)\b|[^\w -]"
)
# An explanation calls these by what they are: "How many animals?" "The zebras graze."
_KINDS = ("animal", "bird", "creature", "fruit", "item", "object", "person", "pet", "thing", "vegetable", "vehicle")


def _numbers_in(text: str) -> list[float]:
    words = re.findall(r"\d+(?:\.\d+)?|\w+", text.lower())
    return [NUMBERS[word] if word in NUMBERS else float(word) for word in words if word in NUMBERS or _digits(word)]


def _digits(word: str) -> bool:
    return word.replace(".", "").isdecimal()


def _count_in(answer: str) -> float | None:
    """
    >>> [_count_in(answer) for answer in ("3", "Three dogs.", "There are no dogs", "2 or 3", "more than 4", "many")]
    [3.0, 3, 0, None, None, None]
    """
    numbers = _numbers_in(re.sub(r"\bno(?: one)?\b|\bnobody\b", "none", answer.lower()))
    return numbers[0] if len(set(numbers)) == 1 and not _INEXACT.search(answer.lower()) else None


def _name_at_start(text: str) -> str:
    """
    >>> [_name_at_start(text) for text in ("red sports cars wait here?", "sheep are there?", "slices of pizza?")]
    ['red sports cars', 'sheep', 'slices']
    """
    words = _AFTER_A_NAME.split(text)[0].split()
    for end, (word, following) in enumerate(pairwise(words), 1):
        if singular(word) != word and singular(following) == following:
            return " ".join(words[:end])
    return " ".join(words)


def _stated_counts(record: Record) -> Iterator[tuple[str, set[float]]]:
    """Each thing that is counted, with the counts that are accepted."""
    question, right = record.question, record.solution.answers
    for part, letters in zip(question.parts, question.letter_groups, strict=True):
        texts = [question.lettered[letter] for letter in letters if letter in right] if letters else right
        asked = " ".join(part.lower().split())
        counts = {count for count in map(_count_in, texts) if count is not None}
        if counts and (counted := _ASKS_A_COUNT.search(asked)):
            name = _name_at_start(counted[2])
            if counted[1] == "how many" or plural(name) == name:  # "the number of the bus" is no count
                yield singular(name), counts
        elif texts and re.match(r"\W*no\b", texts[0].lower()) and (sought := _ASKS_IF_ANY.fullmatch(asked)):
            yield singular(sought[1]), {0}


def _head(name: str) -> str:
    return name.rpartition(" ")[2]


def _counted_in(explanation: str, label: str, counts: set[float]) -> bool:
    """Whether the explanation puts the answer's number on the label, as in "three young zebras"."""
    leads = (explanation[: mention.start()] for mention in mentions(label, explanation))
    return any(counts & set(_numbers_in(" ".join(re.split(r"[.,;] ", lead)[-1].split()[-2:]))) for lead in leads)


def _labels_of(thing: str, counts: set[float], record: Record, vocabulary: Vocabulary) -> Sequence[list[str]]:
    """The sets of the record's labels that may stand for the counted thing. The last one is the widest."""
    labels = list(dict.fromkeys(entity.label for entity in record.solution.entities))
    meant = vocabulary.label_of(next(iter(vocabulary.merged([thing])), thing))
    exact = [label for label in labels if f" {label}".endswith(f" {meant}")]
    alike = [label for label in labels if _head(label) == _head(meant)]
    if counts == {0}:  # "no red car" says nothing against a blue one
        return [exact]
    if alike:
        return [exact, alike]
    numbered = [label for label in labels if _counted_in(record.solution.explanation, label, counts)]
    plurals = {vocabulary.label_of(name) for name in record.details.get("names", ()) if singular(name) != name}
    several = [label for label in labels if label in plurals and _head(thing) in _KINDS]
    return [numbered or several]


def miscounted(record: Record, vocabulary: Vocabulary) -> list[int]:
    """The detected boxes of a thing whose answer counts more or fewer. Nothing tells which of them are right."""
    entities = record.solution.entities
    boxes, wrong = Counter(entity.label for entity in entities), set[str]()
    for thing, counts in _stated_counts(record):
        readings = _labels_of(thing, counts, record, vocabulary)
        if not any(sum(boxes[label] for label in labels) in counts for labels in readings):
            wrong.update(readings[-1])
    scores = record.details.get("confidences") or [None] * len(entities)
    return [index for index, entity in enumerate(entities) if entity.label in wrong and scores[index] is not None]
