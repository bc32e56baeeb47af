"""Drawn road scenes with exact boxes: the built-in data for the demo and the tests."""

import io
from collections.abc import Iterator
from random import Random

from modeling_rivcot.question import Entity

from ...record import Record
from ...solution import Solution
from .drawing import draw
from .layout import lay_out
from .questions import KINDS


def scene_record(seed: int, split: str, index: int) -> Record:
    """One scene and its question. It depends on these three arguments alone."""
    rng = Random(f"{seed}/{split}/{index}")
    kind = list(KINDS)[index % len(KINDS)]
    plan = KINDS[kind](rng)
    scene = lay_out(plan.subjects, plan.harmless, rng)
    encoded = io.BytesIO()
    draw(scene, rng).save(encoded, "JPEG", quality=88)
    subjects = scene.things[: len(plan.subjects)]
    # Things are mentioned from left to right, an order that can be seen in the picture.
    subjects = sorted(subjects, key=lambda thing: thing.box)
    steps = plan.explain(subjects)
    entities = tuple(Entity(thing.kind, scene.normalised(thing)) for thing in subjects)
    solution = Solution(plan.answers, "".join(step.text for step in steps), entities, tuple(steps))
    return Record(f"{split}-{index}", encoded.getvalue(), plan.question, solution, kind)


def scene_records(seed: int, split: str, count: int) -> Iterator[Record]:
    return (scene_record(seed, split, index) for index in range(count))
