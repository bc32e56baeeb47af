"""The singular and the plural of English nouns."""

import re
from functools import lru_cache

_UNCHANGING = ("sheep", "graffiti", "jeans", "pants", "shorts", "trousers", "scissors", "sunglasses", "goggles")
# Where a dictionary's first entry is not what a picture shows: "persons", one "short", a "leave", a "colon".
_PLURALS = {"person": "people", "leaf": "leaves", "cola": "colas", **{word: word for word in _UNCHANGING}}
_SINGULARS = {**{word: word for word in _PLURALS}, **{plural: word for word, plural in _PLURALS.items()}}
_LIKE_A_PLURAL = re.compile(r"\w[^\W\d_su]s$")


@lru_cache(2**14)
def singular(phrase: str) -> str:
    """A lower-case noun phrase in the singular.

    >>> [singular(phrase) for phrase in ("stop signs", "bus", "buses", "glasses", "berries", "ties", "old men")]
    ['stop sign', 'bus', 'bus', 'glass', 'berry', 'tie', 'old man']
    """
    from lemminflect import getLemma

    lead, space, word = phrase.rpartition(" ")
    if word in _SINGULARS:
        return lead + space + _SINGULARS[word]
    lemmas = getLemma(word, "NOUN", lemmatize_oov=False)
    if not lemmas and _LIKE_A_PLURAL.search(word):
        # The dictionary lacks the plurals of mass nouns. A guess comes last, since it takes most words for plurals.
        lemmas = getLemma(word[:-1], "NOUN", lemmatize_oov=False) or getLemma(word, "NOUN")
    return lead + space + (lemmas[0] if lemmas else word)


@lru_cache(2**14)
def plural(phrase: str) -> str:
    """
    >>> [plural(phrase) for phrase in ("stop sign", "bus", "berry", "person", "skis")]
    ['stop signs', 'buses', 'berries', 'people', 'skis']
    """
    from lemminflect import getInflection

    lead, space, word = singular(phrase).rpartition(" ")
    if word in _PLURALS:
        return lead + space + _PLURALS[word]
    forms = getInflection(word, "NNS") if word else ()
    # Labelling knows by a name's form that there are several, so even "luggage" needs a plural of its own.
    regular = word if word.endswith("s") else word + "s"
    return lead + space + next((form for form in forms if form != word), regular)


def normalise(text: str) -> str:
    """Free text as it is compared: without case, extra spaces, a final stop or quotes around the whole.

    >>> normalise(' "Mill  Lane". '), normalise(".5"), normalise('12"')
    ('mill lane', '.5', '12"')
    """
    text = " ".join(text.casefold().split())
    text = text.rstrip(" .!") or text
    quoted = re.fullmatch(r""""([^"]+)"|'([^']+)'""", text)
    return (quoted[1] or quoted[2]).strip().rstrip(".!") if quoted else text
