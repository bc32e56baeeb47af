import pytest
from hypothesis import given
from hypothesis import strategies as st

from dataset_scripts.interleave import edited, weave
from dataset_scripts.solution import Solution
from modeling_rivcot.question import Entity


def woven(text, *labels, **options):
    return weave(
        Solution(("A",), text, tuple(Entity(x, (0, 0, 1, (i + 1) / 9)) for i, x in enumerate(labels))), **options
    )


def shown(solution):
    return "".join(step.text + ("" if step.entity is None else f"<{step.entity}>") for step in solution.steps)


@pytest.mark.parametrize(
    ("text", "labels", "expected"),
    [
        ("", [], ""),
        ("", ["car"], "I look at the car<0>."),
        ("A car follows a car.", ["car", "car"], "A car<0> follows a car<1>."),
        ("The police car stops a car.", ["car", "police car"], "The police car<1> stops a car<0>."),
        ("Two Buses wait.", ["bus", "bus"], "Two Buses<0><1> wait."),
        (
            "The man's hat is on the carpet.",
            ["hat", "man", "car"],
            "I look at the car<2>. The man's<1> hat<0> is on the carpet.",
        ),
        ("The sign shows 50.", ["speed limit sign"], "The sign<0> shows 50."),
        ("A stop sign.", ["yield sign", "stop sign"], "I look at the yield sign<0>. A stop sign<1>."),
        ("A 3.5 t limit (a.*) applies.", ["3.5 t limit", "(a.*)"], "A 3.5 t limit<0> (a.*)<1> applies."),
    ],
)
def test_weaving(text, labels, expected):
    assert shown(woven(text, *labels)) == expected


def test_a_synonym_is_a_mention():
    assert shown(woven("The sedan waits.", "car", synonyms=lambda _: ["sedan"])) == "The sedan<0> waits."


@pytest.mark.parametrize(
    ("kept", "expected"),
    [
        ({}, "A car passes the bus."),
        ({1: "bus", 2: "cone"}, "I look at the cone<1>. A car passes the bus<0>."),
        ({0: "ambulance", 1: "bus"}, "An ambulance<0> passes the bus<1>."),
        ({0: "car", 1: "tram", 2: "orange post"}, "I look at the orange post<2>. A car<0> passes the tram<1>."),
    ],
)
def test_edits_flow_into_the_steps(kept, expected):
    solution = woven("A car passes the bus.", "car", "bus", "cone")
    assert shown(edited(solution, {i: Entity(x, solution.entities[i].box) for i, x in kept.items()})) == expected


WORDS = st.sampled_from(["car", "red car", "cars", "bus", "sign", "stop sign", "a", "The", ".", "man's", "İ"])


@given(st.lists(WORDS, max_size=8), st.lists(WORDS, max_size=5), st.data())
def test_every_box_stands_once_and_no_word_is_lost(words, labels, data):
    solution = woven(text := " ".join(words), *labels)
    assert "".join(step.text for step in solution.steps).endswith(text)
    kept = {i: Entity(data.draw(WORDS), e.box) for i, e in enumerate(solution.entities) if data.draw(st.booleans())}
    for own in (solution, weave(edited(solution, kept))):
        assert sorted(s.entity for s in own.steps if s.entity is not None) == list(range(len(own.entities)))
