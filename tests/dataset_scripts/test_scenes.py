from collections import Counter, defaultdict
from random import Random

import pytest
from PIL import ImageChops

from dataset_scripts.sources.scenes import scene_record
from dataset_scripts.sources.scenes.drawing import draw
from dataset_scripts.sources.scenes.layout import SceneLayout, Subject, lay_out
from dataset_scripts.sources.scenes.questions import KINDS
from modeling_rivcot.pictures import load_picture


def test_seeded_and_large():
    record = scene_record(0, "train", 3)
    assert record == scene_record(0, "train", 3)
    assert len({record.image, scene_record(1, "train", 3).image, scene_record(0, "test", 3).image}) == 3
    assert load_picture(record.image).width >= 1280


@pytest.mark.parametrize(
    "kind", ["speed limit sign", "stop sign", "traffic light", "pedestrian crossing sign", "car", "bus"]
)
def test_boxes_are_exact(kind):
    scene = lay_out([Subject(kind, "50" if kind.startswith("speed") else "red")], ["truck"], Random(0))
    thing = scene.things[0]
    with_it, without = (draw(SceneLayout(scene.size, scene.horizon, things), Random(0)) for things in ([thing], []))
    left, top, right, bottom = ImageChops.difference(with_it, without).getbbox()
    assert (left, top, right) == thing.box[:3]
    assert bottom == thing.box[3] or kind not in ("car", "bus")  # a sign's pole reaches further


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_else_in_a_scene_changes_the_answer(kind):
    for seed in range(200):
        plan = KINDS[kind](rng := Random(seed))
        extras = lay_out(plan.subjects, plan.harmless, rng).things[len(plan.subjects) :]
        asked = " ".join((*plan.question.parts, *plan.question.options))
        assert extras and not any(t.kind in asked or t.kind == plan.subjects[0].kind for t in extras)


@pytest.mark.parametrize(
    ("kind", "chance"),
    [("speed limit", 0.278), ("allowed speed", 0.417), ("posted limits", 0.125), ("in view", 0.125), ("colour", 0.292)],
)
@pytest.mark.parametrize("by_text", [True, False])
def test_a_guesser_without_the_picture_stays_at_chance(kind, chance, by_text):
    """It learns the commonest answer to each question, as letters or as option texts, and is tried on new ones."""
    rng, seen, right = Random(0), defaultdict(Counter), 0
    for round_ in range(12_000):
        plan = KINDS[kind](rng)
        question = plan.question
        texts = tuple(sorted(question.options[question.letters.index(letter)] for letter in plan.answers))
        key, answer = (
            ((question.parts, frozenset(question.options)), texts) if by_text else (question.parts, plan.answers)
        )
        if round_ < 10_000:
            seen[key][answer] += 1
        else:
            right += [answer] == [guess for guess, _ in seen[key].most_common(1)]
    assert right / 2000 < chance + 0.04
