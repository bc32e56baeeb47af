"""Tagged words, and what is known about things apart from any picture. These lists are model-written."""

from dataclasses import dataclass
from functools import lru_cache

from dataset_scripts.word_forms import singular


@dataclass(frozen=True, order=True)
class Word:
    """An edit replaces a word only by one with the same part of speech and the same role."""

    text: str
    pos: str  # NOUN, ADJ, NUM, VERB or ADP
    role: str  # a thing's kind, a property's attribute, or a relation's sort

    @property
    def tag(self) -> tuple[str, str]:
        return self.pos, self.role


def _by_member(groups: dict[str, str]) -> dict[str, str]:
    return {member: group for group, members in groups.items() for member in members.split(", ")}


_KINDS = _by_member(
    {
        "person": "person, man, woman, boy, girl, child, lady, player, baby",
        "vehicle": "car, truck, bus, van, bicycle, bike, motorcycle, train, boat, airplane, plane",
        "sign": "sign, stop sign, speed limit sign, pedestrian crossing sign, warning sign, no parking sign",
        "signal": "traffic light",
        "animal": "dog, cat, horse, sheep, cow, elephant, bear, zebra, giraffe, bird, mouse",
        "food": "banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake, bread",
        "seat": "chair, couch, bench, stool, sofa",
        "garment": "shirt, jacket, hat, cap, coat, dress, pants, jeans, shoe, sock, tie, glove",
        "container": "bottle, cup, bowl, vase, wine glass, box, bag, backpack, handbag, suitcase, basket",
        "plant": "tree, bush, flower, grass, plant, potted plant, leaf",
        "utensil": "fork, knife, spoon, scissors",
        "device": "laptop, tv, keyboard, cell phone, phone, remote, clock, microwave, oven, toaster",
    }
)
_PURPOSES = _by_member(
    {
        "private travel": "car, bicycle, bike, motorcycle",
        "carrying goods": "truck, van",
        "public transport": "bus, train, airplane, plane",
        "making drivers stop": "stop sign",
        "limiting speed": "speed limit sign",
        "protecting walkers": "pedestrian crossing sign",
        "announcing danger": "warning sign",
        "keeping the kerb free": "no parking sign",
        "taking turns at a junction": "traffic light",
        "sitting": "chair, couch, bench, stool, sofa",
        "holding a drink": "bottle, cup, wine glass",
        "cutting": "knife, scissors",
        "eating": "banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake, bread",
        "telling the time": "clock",
        "keeping off rain": "umbrella",
    }
)
_ATTRIBUTES = _by_member(
    {
        "colour": "red, amber, orange, yellow, green, blue, purple, pink, brown, black, white, grey, silver, gold",
        "size": "small, large, little, big, tiny, huge",
        "pattern": "striped, spotted, checkered, plaid, floral",
        "material": "wood, wooden, metal, plastic, glass, stone, brick, concrete, leather, paper",
        "shape": "round, square, rectangular, triangular",
    }
)
ATTRIBUTES = (*dict.fromkeys(_ATTRIBUTES.values()), "number")  # of each, a thing has one value as a rule
LEFT, RIGHT = "to the left of", "to the right of"
SYMMETRIC = frozenset(("tied to", "near", "next to", "beside", "by", "with", "touching"))
_PLACES = frozenset(
    "on in at by near next above below under behind beside inside over with against around along across".split()  # noqa: SIM905
)
_SAME_AS = {"gray": "grey", "little": "small", "tiny": "small", "big": "large", "huge": "large", "wood": "wooden"}


def _plain(text: str) -> str:
    return " ".join(text.lower().split())


def noun(text: str, kind: str | None = None) -> Word:
    """`kind` is the source's own, for a name that the lists here lack."""
    text = singular(_plain(text))
    return Word(text, "NOUN", _KINDS.get(text) or kind or _KINDS.get(text.rpartition(" ")[2], "object"))


@lru_cache(2**12)
def quality(text: str) -> Word:
    text = _SAME_AS.get(_plain(text), _plain(text))
    if text.isdecimal():
        return Word(text, "NUM", "number")
    if text not in _ATTRIBUTES and text.endswith(("ing", "ed")):
        return Word(text, "VERB", "state")
    return Word(text, "ADJ", _ATTRIBUTES.get(text, "other"))


def predicate(text: str) -> Word | None:
    """None for what does not fit "X is ... Y", and for left and right, which are read from the boxes."""
    text = {"wears": "wearing", "holds": "holding", "rides": "riding"}.get(_plain(text), _plain(text))
    first = text.partition(" ")[0]
    if {"left", "right"} & set(text.split()):
        return None
    if first in _PLACES:
        return Word(text, "ADP", "place")
    return Word(text, "VERB", "action") if first.endswith(("ing", "ed")) else None


def known_facts(name: Word) -> list[tuple[str, str, str]]:
    values = {"is a": name.role if name.role not in ("object", name.text) else None, "is for": _PURPOSES.get(name.text)}
    return [(name.text, link, value) for link, value in values.items() if value]


def with_article(phrase: str) -> str:
    return f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"
