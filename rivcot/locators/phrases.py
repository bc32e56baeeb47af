"""Naming entities with no language model: the noun phrases of an English explanation and of the right options."""

import re
from collections.abc import Iterator
from itertools import takewhile

from textblob.en import parser

from dataset_scripts.record import Record
from dataset_scripts.word_forms import singular
from modeling_rivcot.question import Question

_WORD = re.compile(r"n['\u2019]t\b|['\u2019]\w{1,2}\b|\w+?(?=n['\u2019]t\b)|\w+(?:[./-]\w+)*|\S")
_LONGEST = 4  # words
# Nouns for which there is nothing to draw a box around.
_ABSTRACT = frozenset(
    """
    act action activity afternoon age amount answer anyone anything appearance area aspect attention back background
    bit bottom brand case center centre chance choice color colour company condition context corner country couple day
    definition design detail direction distance edge effect end evening event everyone everything example fact feature
    focus foreground form front fun function game group hour idea image indication information instance item job kind
    left level limit location look lot manner material meaning middle minute moment month morning motion name
    nature need night none nothing number object one option order other pair part pattern photo photograph picture
    piece place point position presence process purpose question reason rest result right safety scene season sense
    set setting shape side sight situation size someone something sort space speed sport state style term thing time
    today top type use variety view way weather week word work world year
    """.split()  # noqa: SIM905
)
_NOT_PART_OF_A_NAME = frozenset(
    """
    certain common different entire few first km/h last main many more most mph much next obvious only other own
    particular posted same second several similar specific such typical usual various visible whole
    """.split()  # noqa: SIM905
)

_ENGLISH = ("the", "this", "these", "what", "which", "who", "where", "when", "why", "how", "there")
_ARTICLES = ("a", "an", "the", "another")
parser.find_tags(["a"])  # loads its lexicon now: threads that load it together read half of it


def tagged_words(text: str) -> list[tuple[str, str]]:
    """The tagger knows each word's commonest part of speech alone, so the neighbours correct it."""
    tagged = [(word.lower(), tag) for word, tag in parser.find_tags(_WORD.findall(text))]
    for index, (word, tag) in enumerate(tagged):
        earlier, before = tagged[index - 1] if index else ("", "")
        after = tagged[index + 1][1] if index + 1 < len(tagged) else ""
        opened = earlier in _ARTICLES or before in ("PRP$", "JJ")
        if tag in ("VB", "VBP") and opened:  # "a stop sign", "the handle"
            tag = "NN"
        elif word == "no" and earlier in _ARTICLES:  # "the no entry sign"
            tag = "JJ"
        elif tag == "VBG" and earlier in _ARTICLES and not after.startswith(("NN", "JJ")):  # "the crossing"
            tag = "NN"
        elif tag == "VBZ" and (opened or (before == "NN" and after == "VBP")):  # "the sinks", "teddy bears are"
            tag = "NNS"
        elif tag in ("VBG", "VBN", "VBD") and opened and after.startswith("NN"):  # "a parked car"
            tag = "JJ"
        elif tag.startswith("NN") and (before in ("PRP", "MD") or (tag == "NNS" and before == "NN" and after == "DT")):
            tag = "VB"  # "he rides", "the man rides a horse"
        tagged[index] = word, tag
    return tagged


def noun_phrases(text: str, *, compounds: bool = False) -> Iterator[tuple[str, bool]]:
    """Each phrase that may name something visible and is not denied, and whether it is brought in as a new thing.

    With `compounds`, an abstract noun counts if another noun narrows it, as in "speed limit".

    >>> list(noun_phrases("A stop sign is in view. The sign's pole holds another stop sign and two parked bikes."))
    [('stop sign', True), ('sign', False), ('pole', False), ('stop sign', True), ('bikes', False)]
    """
    words: list[str] = []
    nouns, nouns_end, lead = 0, 0, ""
    for word, tag in [*tagged_words(text), ("", "")]:
        part = tag.startswith(("NN", "JJ")) and word not in _NOT_PART_OF_A_NAME and word[0].isalpha()
        if words and (not part or (nouns_end and tag.startswith("JJ"))):
            head = words[nouns_end - 1] if nouns_end else ""
            visible = singular(head) not in _ABSTRACT or (compounds and nouns > 1)
            if len(head) > 1 and lead not in ("no", "without") and visible:
                yield " ".join(words[:nouns_end][-_LONGEST:]), lead in ("a", "an", "another", "second")
            words, nouns, nouns_end, lead = [], 0, 0, ""
        if part:
            words.append(word)
            nouns += tag.startswith("NN") and word not in ("left", "right", "top", "bottom")
            nouns_end = len(words) if tag.startswith("NN") else nouns_end
        else:
            lead = word


def texts_to_name(record: Record) -> tuple[str, list[str]]:
    """The explanation; and the right options, with the question where there is no explanation."""
    question, solution = record.question, record.solution
    options = question.lettered
    answers = [options.get(answer, answer) for answer in (solution.answers if options else solution.answers[:1])]
    return solution.explanation, [*answers, *([] if solution.explanation else question.parts)]


def names_by_rule(record: Record) -> list[str]:
    """A name for each thing that is brought in. A phrase that only shortens an earlier one is the same thing."""
    explanation, others = texts_to_name(record)
    names: list[str] = []
    for text in (explanation, *others):
        for phrase, new in noun_phrases(text):
            known = any(f" {singular(name)}".endswith(f" {singular(phrase)}") for name in names)
            if not known or (new and text is explanation and phrase in names):
                names.append(phrase)
    return names


def thing_asked_about(question: Question) -> str:
    """What follows the first "the" of an English question, or else its first noun phrase. It may be abstract."""
    text = question.parts[0]
    tagged = tagged_words(text)
    for index, (word, _) in enumerate(tagged):
        after = takewhile(lambda own: own[1].startswith(("NN", "JJ")) or own[0] == "left", tagged[index + 1 :])
        words = [own for own, _ in after if own != "mean"][:_LONGEST]  # the tagger takes that verb for an adjective
        if word == "the" and words and words[-1] not in ("image", "picture", "photo", "scene"):
            return " ".join(words)
    english = any(word in _ENGLISH for word, _ in tagged)
    return next((phrase for phrase, _ in noun_phrases(text) if english), "detail")
