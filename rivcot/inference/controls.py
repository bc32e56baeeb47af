"""Questions with one thing changed, to see what the answer rests on."""

import re
from collections.abc import Iterator
from itertools import chain, cycle, islice
from random import Random

from dataset_scripts.reader import Split
from dataset_scripts.record import Record
from modeling_rivcot.limits import InputError

_OTHERS = r"(?:above|below|previous|preceding|foregoing|following|aforementioned)"
_KIND = r"(?:options?|choices?|answers?|alternatives?|statements?|ones?)"
# An option that speaks of other options by their place or their letter.
_REFERS = re.compile(
    rf"(?i:\b(?:the|all|both|none|neither|either|any|as|see|of|two|three) {_OTHERS}"
    rf"(?: {_KIND}| two| three| \w+ed)?"
    rf"(?=\s*(?:$|[^\w\s])| (?:is|are|but|except|and|appl\w+)\b)"
    rf"|\b{_KIND}(?: \w+)? (?:above|below)\b"
    rf"|\b(?:first|second|third|last|next)(?: two| three)? {_KIND}\b"
    r"|\bthe (?:former|latter|(?:first|last) (?:two|three)\W*$)"
    r"|\b(?:options?|choices?|answers?) \(?(?:[b-z]|a(?! [a-z]{4})|\d)\b|ci-dessus|以上|上述"
    r"|^(?:both |only |either |neither )?\(?[a-z1-9]\)?"
    r"(?:(?:,|,? (?:and|or|nor|&)) \(?[a-z1-9]\)?)+(?: only| both)?\.?$)"
    r"|\b[A-Z]\)?(?: ?[,&+/、和] ?| (?:and|or|nor|but not) )\(?[A-Z]\b|\([A-Z]\)"
    r"|\b(?i:only|not|same as|except|but) [A-Z]\W*$|^[A-Z] (?:only|is (?:true|correct|right|false|wrong))\b"
)
# One that speaks of all those before it, in whichever order they stand.
_SUMS_UP = re.compile(
    rf"(?i)(?:(?:all|none|any)|(?P<two>both|neither|either))(?: of)?(?: the)?(?: {_KIND})? "
    rf"(?:above|previous|preceding|foregoing)(?: {_KIND})?(?: (?:is|are) (?:correct|right|true))?\W*"
    r"|以上(?:都|均|皆|全)\w*\W*"
)


# "A" is the article only at the start of a sentence, before a word that is no verb or joiner.
_ARTICLE = re.compile(
    r"(?:^|(?<=[.!?:] )|(?<=\n))A (?!(?:is|was|has|and|or|but|would|can\w*|does\w*|\w+[^su]s)\b)(?=\w)"
)
_PLACE = re.compile(
    rf"(?i)\b(?:first|second|third|fourth|last) {_KIND}\b|\b(?:option|choice|answer) \(?[a-h\d]\b|\b[a-h]\)"
)


def names_options(explanation: str, letters: str) -> bool:
    """Whether a text speaks of options by their letters or places, so that moving them would make it wrong.

    >>> [names_options(text, "AB") for text in ("It is red, so B is right.", "A car is ahead.", "A fits.")]
    [True, False, True]
    """
    named = re.findall(r"(?<![A-Za-z0-9])[A-Z](?![A-Za-z0-9])", _ARTICLE.sub("", explanation))
    return bool(set(named) & set(letters) or _PLACE.search(explanation))


def movable(texts: list[str]) -> int:
    """How many of a part's options, from the first, can change places without changing what any of them means."""
    count = next((place for place, text in enumerate(texts) if _REFERS.search(text.strip())), len(texts))
    for text in texts[count:]:
        summary = _SUMS_UP.fullmatch(text.strip())
        if not summary or (summary["two"] and count != 2):
            return 0
    return count


def moved_order(record: Record, seed: int) -> str:
    """A seeded order of the letters in which every option leaves its place, but not its part of the question.

    "All of the above" and its like stay last. A part that refers to options in another way, as "A and C" does,
    stays as it is.
    """
    rng, order, texts = Random(f"{seed}/{record.id}"), "", record.question.lettered
    for group in record.question.letter_groups:
        count = movable([texts[letter] for letter in group])
        ring = rng.sample(group[:count], count)
        following = dict(zip(ring, ring[1:] + ring[:1], strict=True))
        order += "".join(following.get(letter, letter) for letter in group)
    return order


def with_strangers(split: Split) -> Iterator[tuple[Record, Record]]:
    """Each record with one about another picture, from half the split away: neighbours tend to show the same thing."""
    size = len(split)
    passes = chain.from_iterable(again() for again in cycle([split.records]))
    strangers = islice(passes, size // 2, None)
    last = None
    for record in split.records():
        candidates = chain(islice(strangers, 1), [last] if last else [], islice(strangers, size))
        if not (last := next((other for other in candidates if other.image != record.image), None)):
            raise InputError("another picture's crops need a split with more than one picture")
        yield record, last
