"""What an English question names, and on which side of the picture it says that each thing is."""

import re
from dataclasses import dataclass, replace

from modeling_rivcot.boxes import Box
from modeling_rivcot.question import Question

from .phrases import noun_phrases, tagged_words

_DIRECTIONS = {
    "left": (-1, 0),
    "right": (1, 0),
    **dict.fromkeys(("upper", "top", "highest"), (0, -1)),
    **dict.fromkeys(("lower", "bottom", "lowest"), (0, 1)),
}
_DIRECTION = "|".join(_DIRECTIONS)
_SIDE = rf"(?:{_DIRECTION})(?:-?most|[- ]hand)?\b"
# Only after "the": "turn left" and "his right hand" name no side of the picture.
_PLACE = re.compile(
    rf"\b(?P<preposition>(?:on|at|in|to) )?the (?:far )?(?P<side>(?>{_SIDE}(?:[- ]{_SIDE})?))"
    r"(?P<region>(?: (?:side|corner|half|edge)\b)?+(?: of (?:the|this) (?:picture|photo|image)\b)?+)(?! of\b| turn\b)",
    re.IGNORECASE,
)
# The tagger takes these verbs for nouns, which would join the name before them.
_LAST_VERB = re.compile(r"(\b(?:does|do|did)\b.* \w+)(?<!\bthe)(?<!\ba) (?:show|state|display|mark|cost)\b", re.I)


@dataclass(frozen=True)
class Target:
    name: str
    direction: tuple[int, int] = (0, 0)  # along x and y; (-1, 0) is the left one

    def reach(self, box: Box) -> float:
        """How far the box lies in the target's direction."""
        return self.direction[0] * (box[0] + box[2]) + self.direction[1] * (box[1] + box[3])


def _direction(side: str) -> tuple[int, int]:
    steps = [_DIRECTIONS[word] for word in re.findall(_DIRECTION, side.lower())]
    return sum(x for x, _ in steps), sum(y for _, y in steps)


def _names(text: str) -> list[str]:
    """A phrase that describes the one before it, as in "the sign with a red rim", is part of that name."""
    names: list[str] = []
    for phrase, _ in noun_phrases(text, compounds=True):
        joined = names and re.search(rf"{re.escape(names[-1])} with (?:an? |the )?{re.escape(phrase)}", text.lower())
        if joined:
            names[-1] = joined[0]
        else:
            names.append(phrase)
    return names


def _starts_on_a_name(text: str) -> bool:
    tags = (tag for _, tag in tagged_words(text) if tag not in ("JJ", "VBN"))
    return next(tags, "").startswith("NN")


def _targets_in(sentence: str) -> list[Target]:
    text = " ".join(sentence.split())
    text = _LAST_VERB.sub(r"\1 say", text[0].lower() + text[1:])  # with a capital, "May I" names a month
    targets: list[Target] = []
    start, lead, coming = 0, "", (0, 0)  # `coming` is the direction of the next name
    for place in [*_PLACE.finditer(text), None]:
        for name in _names(lead + text[start : place.start() if place else None]):
            targets.append(Target(name, coming))
            coming = (0, 0)
        if not place:
            break
        start, lead, direction = place.end(), "", _direction(place["side"])
        if not place["region"] and _starts_on_a_name(text[start:]):  # "the left sign"
            lead, coming = "the", direction
        elif place["preposition"] and targets:  # "the sign on the left"
            targets[-1] = replace(targets[-1], direction=direction)
        elif place["preposition"]:  # "On the left, what does the sign say?"
            coming = direction
    return targets


def targets_of(question: Question) -> list[Target]:
    """Only the question's own words are read: most of its options name what is not there."""
    return list(dict.fromkeys(target for part in question.parts for target in _targets_in(part)))
