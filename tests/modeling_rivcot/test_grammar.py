from itertools import combinations, product

import pytest

from modeling_rivcot.generation_state import OptionProbabilities, answer_continuations
from modeling_rivcot.notation import PaperNotation
from modeling_rivcot.question import Question

TWO_PARTS = Question(("One?", "Two?"), ("Yes", "No", "Yes", "No"))


def sentences(continuations, last, written=""):
    if written.endswith(last):
        return {written}
    assert continuations(written), f"dead end at {written!r}"
    return set().union(*(sentences(continuations, last, written + more) for more in continuations(written)))


def test_the_grammar_allows_exactly_the_boxes_that_training_writes():
    spans = list(combinations([i / 10 for i in range(11)], 2))
    valid = {PaperNotation(1).write((x1, y1, x2, y2))[1:] for (x1, x2), (y1, y2) in product(spans, spans)}
    assert sentences(PaperNotation(1).continuations, "]") == valid


@pytest.mark.parametrize(
    ("written", "allowed"), [("0.999, 0.000, ", "1"), ("0.999, 0.000, 1.0", "0"), ("0.457, 0.000, 0.45", "89")]
)
def test_three_digits(written, allowed):
    assert PaperNotation(3).continuations(written) == list(allowed)


def test_every_part_gets_a_letter():
    expected = {f" {first}, {second}." for first, second in product(("A", "B", "A, B"), ("C", "D", "C, D"))}
    assert sentences(lambda written: answer_continuations(written, TWO_PARTS), ".") == expected


def test_probabilities_start_afresh_in_each_part():
    probabilities = OptionProbabilities(TWO_PARTS)
    probabilities.observe({"A": 0.6, "B": 0.4}, "A")
    probabilities.observe({",": 1.0}, ",")
    probabilities.observe({"B": 0.2, "C": 0.6, "D": 0.2}, "C")
    probabilities.observe({",": 0.1, ".": 0.9}, ".")
    assert probabilities.values == pytest.approx({"A": 0.6, "B": 0.4 + 0.6 * 0.2, "C": 0.75, "D": 0.25})
