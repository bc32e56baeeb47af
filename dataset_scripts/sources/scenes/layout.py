"""What a scene holds, and where."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from modeling_rivcot.boxes import Box

SPEED_SIGN, STOP_SIGN, CROSSING_SIGN, LIGHT = (
    "speed limit sign",
    "stop sign",
    "pedestrian crossing sign",
    "traffic light",
)
VEHICLES = ("car", "truck", "bus")
DISTRACTORS = ("warning sign", "no parking sign", "distance plate")
SPEEDS = (5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130)
LIGHT_COLOURS = ("red", "amber", "green")
PAINTS = ("red", "blue", "green", "yellow", "white", "black")
SIZES = ((1280, 960), (1280, 720), (1600, 1200), (1280, 1280), (1280, 1706))
# Width and height in units of a sign's width.
SHAPES = {LIGHT: (0.7, 1.8), "distance plate": (1.3, 0.6), "car": (1.9, 1.4), "truck": (1.9, 2.2), "bus": (2.0, 2.2)}


@dataclass(frozen=True)
class Subject:
    """A thing to draw. `value` is a sign's number, a light's colour or a vehicle's paint."""

    kind: str
    value: str = ""


@dataclass(frozen=True)
class Thing:
    kind: str
    value: str
    box: tuple[int, int, int, int]  # pixel xyxy


@dataclass(frozen=True)
class SceneLayout:
    size: tuple[int, int]
    horizon: int
    things: Sequence[Thing]

    def normalised(self, thing: Thing) -> Box:
        (x1, y1, x2, y2), (width, height) = thing.box, self.size
        return x1 / width, y1 / height, x2 / width, y2 / height


def any_subject(kind: str, rng: Random) -> Subject:
    if kind in (SPEED_SIGN, "distance plate"):
        return Subject(kind, str(rng.choice(SPEEDS)))
    if kind == LIGHT:
        return Subject(kind, rng.choice(LIGHT_COLOURS))
    return Subject(kind, rng.choice(PAINTS) if kind in VEHICLES else "")


def lay_out(subjects: Sequence[Subject], harmless: Sequence[str], rng: Random) -> SceneLayout:
    """Place `subjects`, then a few things of the `harmless` kinds, none covering another."""
    width, height = rng.choice(SIZES)
    horizon = round(height * rng.uniform(0.55, 0.72))
    extras = [any_subject(rng.choice(harmless), rng) for _ in range(rng.randint(1, 3))]
    things: list[Thing] = []
    for subject in [*subjects, *extras]:
        unit = width * rng.uniform(0.045, 0.1)
        while True:
            w, h = (round(unit * side) for side in SHAPES.get(subject.kind, (1, 1)))
            x = rng.randint(8, width - w - 8)
            y = rng.randint(horizon + 20, height - 8) - h if subject.kind in VEHICLES else rng.randint(8, horizon - h)
            boxes = (thing.box for thing in things)
            if all(x > x2 + 8 or x + w < x1 - 8 or y > y2 + 8 or y + h < y1 - 8 for x1, y1, x2, y2 in boxes):
                break
            unit *= 0.99  # so that a crowded scene always finds room
        things.append(Thing(subject.kind, subject.value, (x, y, x + w, y + h)))
    return SceneLayout((width, height), horizon, things)
