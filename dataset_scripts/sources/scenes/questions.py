"""The questions about drawn scenes.

Each kind settles its wording and options first and draws the answer afterwards, so the text gives nothing away.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from modeling_rivcot.question import Question

from ...solution import Passage
from .layout import (
    CROSSING_SIGN,
    DISTRACTORS,
    LIGHT,
    LIGHT_COLOURS,
    PAINTS,
    SPEED_SIGN,
    SPEEDS,
    STOP_SIGN,
    VEHICLES,
    Subject,
    Thing,
    any_subject,
)

_SIGNALS = (SPEED_SIGN, STOP_SIGN, CROSSING_SIGN, LIGHT)


@dataclass(frozen=True)
class SceneQuestion:
    question: Question
    answers: tuple[str, ...]
    subjects: Sequence[Subject]
    harmless: Sequence[str]  # kinds of thing that may be added without changing the answer
    explain: Callable[[Sequence[Thing]], list[Passage]]


def _all_but(*kinds: str) -> list[str]:
    return [kind for kind in (*_SIGNALS, *VEHICLES, *DISTRACTORS, *DISTRACTORS) if kind not in kinds]


def _letters(options: Sequence[object], right: Sequence[object]) -> tuple[str, ...]:
    return tuple("ABCD"[i] for i, option in enumerate(options) if option in right)


def _about_one(question: Question, answers: tuple[str, ...], subject: Subject, rest: str) -> SceneQuestion:
    steps = [Passage(f"The {subject.kind}", 0), Passage(rest)]
    return SceneQuestion(question, answers, [subject], _all_but(subject.kind), lambda _: steps)


def _speed_limit(rng: Random) -> SceneQuestion:
    wording = rng.choice(("What is the speed limit here?", "How fast may I drive?", "Which limit does the sign set?"))
    speeds = rng.sample(SPEEDS, rng.choice((3, 4, 4)))
    limit = rng.choice(speeds)
    question = Question((wording,), tuple(f"{speed} km/h" for speed in speeds))
    rest = f" shows {limit}. The limit is {limit} km/h."
    return _about_one(question, _letters(speeds, [limit]), Subject(SPEED_SIGN, str(limit)), rest)


def _allowed_speed(rng: Random) -> SceneQuestion:
    speeds = rng.sample(SPEEDS[1:], rng.choice((1, 2)))
    allowed = rng.randint(0, len(speeds))
    limit = rng.choice([limit for limit in SPEEDS if sum(speed <= limit for speed in speeds) == allowed])
    question = Question(tuple(f"Can I drive at {speed} km/h?" for speed in speeds), ("Yes", "No") * len(speeds))
    answers = tuple("ABCD"[2 * i + (speed > limit)] for i, speed in enumerate(speeds))
    verdicts = "".join(f" {speed} km/h is {'above' if speed > limit else 'within'} the limit." for speed in speeds)
    return _about_one(question, answers, Subject(SPEED_SIGN, str(limit)), f" shows {limit}.{verdicts}")


def _posted_limits(rng: Random) -> SceneQuestion:
    speeds = rng.sample(SPEEDS, 4)
    posted = sorted(rng.sample(speeds, rng.choice((1, 2))))
    question = Question(("Which speed limits are posted here?",), tuple(f"{speed} km/h" for speed in speeds))

    def explain(signs: Sequence[Thing]) -> list[Passage]:
        first = Passage(f"The {SPEED_SIGN}", 0)
        if len(signs) == 1:
            return [first, Passage(f" shows {posted[0]}. The posted limit is {posted[0]} km/h.")]
        return [
            first,
            Passage(f" shows {signs[0].value}. Another {SPEED_SIGN}", 1),
            Passage(f" shows {signs[1].value}. The posted limits are {posted[0]} and {posted[1]} km/h."),
        ]

    subjects = [Subject(SPEED_SIGN, str(speed)) for speed in posted]
    return SceneQuestion(question, _letters(speeds, posted), subjects, _all_but(SPEED_SIGN), explain)


def _in_view(rng: Random) -> SceneQuestion:
    kinds = rng.sample(_SIGNALS, 4)
    present = rng.sample(kinds, rng.choice((1, 2)))
    question = Question(("Which of these can I see?",), tuple(f"A {kind}" for kind in kinds))

    def explain(things: Sequence[Thing]) -> list[Passage]:
        mentions = [Passage(f"{' is in view. ' if i else ''}A {thing.kind}", i) for i, thing in enumerate(things)]
        return [*mentions, Passage(" is in view.")]

    subjects = [any_subject(kind, rng) for kind in present]
    return SceneQuestion(question, _letters(kinds, present), subjects, _all_but(*_SIGNALS), explain)


def _colour(rng: Random) -> SceneQuestion:
    kind = rng.choice((LIGHT, rng.choice(VEHICLES)))
    colours = rng.sample(LIGHT_COLOURS, 3) if kind == LIGHT else rng.sample(PAINTS, 4)
    colour = rng.choice(colours)
    question = Question((f"What colour is the {kind}?",), tuple(option.capitalize() for option in colours))
    return _about_one(question, _letters(colours, [colour]), Subject(kind, colour), f" is {colour}.")


KINDS: dict[str, Callable[[Random], SceneQuestion]] = {
    "speed limit": _speed_limit,
    "allowed speed": _allowed_speed,
    "posted limits": _posted_limits,
    "in view": _in_view,
    "colour": _colour,
}
