import doctest
import runpy
from itertools import permutations
from random import Random

import evaluate
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk import edit_distance
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from modeling_rivcot.boxes import clean_box
from rivcot.scoring.metric_modules import anls_math, box_matching, exam_math, vqa_math
from rivcot.scoring.metrics import METRICS

from ..commands import rivcot

BOX = [0.1, 0.1, 0.3, 0.3]


@pytest.fixture(autouse=True)
def exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert rivcot("export", "metrics") == 0


@pytest.mark.parametrize("name", METRICS)
def test_the_examples_in_the_card_and_the_module_hold(name, judge_cache):
    card = doctest.testfile(f"{name}/README.md", module_relative=False)
    runner, text = doctest.DocTestRunner(), evaluate.load(name).inputs_description
    module = runner.run(doctest.DocTestParser().get_doctest(text, {"evaluate": evaluate}, name, None, 0))
    assert card.attempted and module.attempted and not card.failed and not module.failed
    assert rivcot("export", "metrics") == 0  # loading leaves nothing that blocks a new export


@pytest.mark.parametrize(
    ("name", "score", "expected", "wrong"),
    [
        ("exam_score", "exam_score", 0.5, '[["B"], ["B"]]'),
        ("hungarian_iou", "accuracy", 1, "[[]]"),
        ("aokvqa", "multiple_choice", 1, '[{"multiple_choice": "bus"}]'),
        ("counterfactual_gap", "gap", 1, '[["A"], ["B"]]'),
        ("vqa_accuracy", "vqa_accuracy", 0.5, '["dogs", null]'),
        ("anls", "anls", 0.375, '["7.11", null]'),
    ],
)
def test_the_space_computes_its_example_and_what_is_typed(tmp_path, name, score, expected, wrong):
    app = runpy.run_path(str(tmp_path / name / "app.py"))["app"]
    predictions, references = (box.value for box in app.input_components)
    assert app.fn(predictions, references)[score] == expected
    assert app.fn(wrong, references)[score] == 0


def test_no_answer_is_wrong_and_order_is_free():
    result = evaluate.load("exam_score").compute(
        predictions=[None, [], ["C", "A", "A"], ["A"]], references=[["A", "C"]] * 4
    )
    assert result == {"exam_score": 0.25, "f1": pytest.approx(2 * 3 / (3 + 8))}


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("exam_score", ["A"], "AC"),
        ("exam_score", ["A"], [1]),
        ("vqa_accuracy", "one", 1),
        ("anls", "one", ["one", "two"]),
        ("hungarian_iou", [BOX], BOX),
        ("hungarian_iou", [BOX], [BOX[:3]]),
        ("hungarian_iou", [BOX], [[0, 0, 1, float("nan")]]),
        ("hungarian_iou", [BOX], [["0", "0", "1", "1"]]),
        ("hungarian_iou", [BOX], None),
    ],
)
def test_every_row_is_checked(name, good, bad):
    with pytest.raises(ValueError, match=r"predictions\[1\]"):
        evaluate.load(name).compute(predictions=[good, bad], references=[good, good])


def test_the_exam_score_agrees_with_scikit_learn():
    rng, binary = Random(0), MultiLabelBinarizer(classes=list("ABCD"))
    for _ in range(50):
        size = rng.randint(1, 40)
        given, right = ([rng.sample("ABCD", rng.randint(low, 2)) for _ in range(size)] for low in (0, 1))
        truth, guess = binary.fit_transform(right), binary.fit_transform(given)
        expected = {"exam_score": accuracy_score(truth, guess), "f1": f1_score(truth, guess, average="micro")}
        assert exam_math.exam_score(given, right) == pytest.approx(expected)


def test_ragged_and_empty_boxes():
    module = evaluate.load("hungarian_iou")
    assert module.compute(predictions=[[]], references=[[]]) == {"accuracy": 0, "precision": 0, "mean_iou": 0}
    module.add(prediction=[], reference=[BOX])
    module.add(prediction=[BOX, BOX, [0.5] * 4], reference=[[0.1, 0.1, 0.3, 0.2]])
    assert module.compute() == pytest.approx({"accuracy": 1 / 2, "precision": 1 / 3, "mean_iou": 1 / 4})
    assert module.compute(predictions=[[BOX]], references=[[[0.1, 0.1, 0.3, 0.2]]], threshold=0.6)["accuracy"] == 0


def test_matching_agrees_with_brute_force():
    def area(x1, y1, x2, y2):
        return max(x2 - x1, 0) * max(y2 - y1, 0)

    def iou(a, b):
        both = area(max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3]))
        return both and both / (area(*a) + area(*b) - both)

    boxes = st.lists(st.tuples(*[st.integers(0, 20).map(lambda v: v / 20)] * 4).map(clean_box), min_size=1, max_size=4)

    @given(boxes, boxes)
    def check(predicted, gold):
        few, many = sorted((predicted, gold), key=len)
        best = max(sum(map(iou, few, chosen)) for chosen in permutations(many, len(few)))
        assert box_matching.hungarian_iou([predicted], [gold])["mean_iou"] == pytest.approx(best / len(gold))

    check()


PAIR = [{"answers": ["A"], "pair": 1, "role": "original"}, {"answers": ["B"], "pair": 1, "role": "counterfactual"}]
CHOICE = {"choices": ["a", "b"], "correct_choice_idx": 1, "direct_answers": ["b"], "difficult_direct_answer": False}


@pytest.mark.parametrize(
    ("names", "predictions", "references", "keywords", "expected"),
    [
        (["vqa_accuracy", "anls"], ["two", None], ["2", ["red"]], {}, {"vqa_accuracy": 0.5, "anls": 0}),
        (
            ["exam_score", "vqa_accuracy", "anls"],
            [["the bus"], ["tram"]],
            [["bus"], ["tram"]],
            {"threshold": 1},
            {"exam_score": 0.5, "vqa_accuracy": 1, "anls": (3 / 7 + 1) / 2},
        ),
        (["exam_score", "counterfactual_gap"], [["A"], ["A"]], PAIR, {}, {"exam_score": 0.5, "gap": 1}),
        (["hungarian_iou"], [[BOX], []], [[BOX], [BOX]], {"threshold": 0.9}, {"accuracy": 0.5}),
        (["aokvqa"], [{"multiple_choice": "b"}], [CHOICE], {}, {"multiple_choice": 1}),
    ],
)
def test_the_metrics_combine(names, predictions, references, keywords, expected):
    combined = evaluate.combine(names)
    results = [combined.compute(predictions, references, **keywords)]
    combined.add_batch(predictions, references)
    results.append(combined.compute(**keywords))
    for prediction, reference in zip(predictions, references, strict=True):
        combined.add(prediction, reference)
    results.append(combined.compute(**keywords))
    for result in results:
        assert {name: result[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("answer", "reference", "same"),
    [
        ("The Two T-shirts!", "2 t shirts", True),
        ("1,250.50", "1250.5", True),
        ("$9.00", "$9", True),
        (".5", "0.50", True),
        ("dont walk", "Don't walk.", True),
        ("U.S.", "us", True),
        ("100", "1", False),
        ("5.0", "50", False),
        ("1,5", "15", False),
        ("-5", "5", False),
        ("1.10.20", "1.10.2", False),
        ("the", "a", False),
        ("?", "!", False),
    ],
)
def test_what_vqa_accuracy_sets_aside(answer, reference, same):
    assert vqa_math.accuracy(answer, [reference]) == same


def test_ten_answers_are_votes():
    scores = [vqa_math.accuracy("red", ["red"] * votes + ["pink"] * (10 - votes)) for votes in range(5)]
    assert scores == pytest.approx([0, 0.3, 0.6, 0.9, 1])


@given(st.text("abc", min_size=1, max_size=8), st.text("abc", min_size=1, max_size=8))
def test_anls_agrees_with_nltks_distance(answer, reference):
    distance = edit_distance(answer, reference) / max(len(answer), len(reference))
    assert anls_math.similarity(answer.upper(), [reference]) == (1 - distance if distance <= 0.5 else 0)
