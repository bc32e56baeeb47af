import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeling_rivcot.question import Question
from rivcot.scoring.replies import parse_answer, reasoning_of

from ....commands import ROOT
from .generated_replies import WORDINGS, readings

QUESTION = Question(("Which?",), ("Yes", "No", "A stop sign", "50 km/h"))
CASES = [json.loads(line) for line in (ROOT / "tests/cases/replies.jsonl").read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("case", CASES, ids=[case["kind"] for case in CASES])
def test_reported_replies(case):
    assert parse_answer(case["text"], Question(("Which?",), tuple(case["options"] or ()))) == case["expected"]


@pytest.mark.parametrize(
    "text",
    [
        "The answer is C if it's daytime, and D otherwise.",
        "The answer is B for cars and D for lorries.",
        "Answer: C\n\nAdditionally, D applies.",
    ],
)
def test_letters_that_do_not_make_one_answer_are_unparsed(text):
    assert parse_answer(text, QUESTION) is None


@pytest.mark.parametrize(
    ("text", "letters"),
    [
        ("Based on the sign, the answer is (C).", "C"),
        ("A car is ahead. Answer(s): B, D", "BD"),
        ("Answer: A and C", "AC"),
        ("Answer(s): A, B, and D.", "ABD"),
        ("**Answer:** B", "B"),
        ("answer: b", "B"),
        ("Answer: a, c", "AC"),
        ("Answer: AC", "AC"),
        ("Answer: B, A is wrong", "B"),
        ("<answer>B</answer>", "B"),
        ("Answer:\n- A\n- C", "AC"),
        ("Answer 1: A\nAnswer 2: C", "AC"),
        ("Answer:\nC", "C"),
        ("Answer: [A, C]", "AC"),
        ("Answers: A) Yes, D) 50 km/h", "AD"),
        ("Answer: (A) Yes (C) A stop sign", "AC"),
        ("Answer: A. Yes\nD. 50 km/h", "AD"),
        ("The correct options are B and C.", "BC"),
        ("Answer: A because the road is clear", "A"),
        ("Answer: B. A car is ahead.", "B"),
        ("Answer: B, A car is ahead.", "B"),
        ("Answer: B\nA car is ahead.", "B"),
        ("Answer: B, I think.", "B"),
        ("Answer: (A), not (B)", "A"),
        ("Answer: A stop sign.", "C"),
        ("Answer: No", "B"),
        ("Answer: NO", "B"),
        (" B.", "B"),
        ("D. 50 km/h", "D"),
        ("Answer: B. This answer is based on the sign.", "B"),
        ("Answer: A. No, wait. The answer is B.", "B"),
        ("Answer(s): A.\nAnswer(s): C, D.", "CD"),
        ("Answer: A. Actually, it is C.", "C"),
        ("Answer: A. Correction: D", "D"),
        ("The answer is A. But the digit is a five, so the answer is D.", "D"),
        ("Answer: B\n\nIf the sign were crossed out:\nAnswer: D", "B"),
        ("Answer: B, because A and C need a permit.", "B"),
    ],
)
def test_letters(text, letters):
    assert parse_answer(text, QUESTION) == list(letters)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I cannot answer that.",
        "Sorry, I can't help with this picture.",
        "A car is ahead.",
        "The answer is a matter of opinion.",
        "Answer: A car is ahead.",
        "Answer: I do not know.",
        "Answer: N/A",
        "Answer: A or B",
        "Answer: A/B",
        "Answer: A is wrong",
        "Answer: E",
        "Answer: A, E",
        "Answer(s):",
        "Answer: BAD",
        "The answer is not B.",
        "Answer: A. On second thought the answer is not A.",
        "Option B looks tempting, and so does C.",
        "Answer: A, as it is parked, and D.",
        "Answer(s): A, which is plain, and D, which is the limit",
        "Answer: A\nAnswer: C is also right",
        "Answer: D. But it has eight sides, so it is a stop sign.",
        "Answer: A. A stop sign",
        "A: I cannot see the sign.",
        "A: The sign shows 50 km/h.",
        "A. Yes is too quick.\nB. No is possible.\nC. A stop sign is red.",
        "No, wait. There is a dog.",
    ],
)
def test_never_guesses(text):
    assert parse_answer(text, QUESTION) is None


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("", None),
        ("Reasoning: The sign shows 50.\nAnswer(s): 50 km/h.", "50 km/h"),
        ("Reasoning: The sign shows 50.", None),
        ("Answer: red\nAnswer: green", "green"),
        (" Green.", "Green"),
        ("Answer: 50. Actually, it is 60.", None),
        ("Answer: green. Actually, it is red.", None),
        ("Answer:\n- bread\n- milk", None),
        ("Answer(s): I cannot tell.", "I cannot tell"),
        *((f"Answer: {own}", own) for own in ("No entry", "No. 7", "St. Mary's Road", "(a) and (b)", "2*3*4", "a_b_c")),
        *((f"Answer: {own}", own) for own in ("$5 and $6", "f(x)", '12"', "[0, 1)", "(3, 4)", "now open", "Wait here")),
    ],
)
def test_free_text(text, answer):
    assert parse_answer(text, Question(("Which?",))) == answer


@given(st.text(), st.sets(st.sampled_from("ABCD"), min_size=1))
def test_the_trained_ending_decides_whatever_comes_before(before, letters):
    assert parse_answer(f"{before}\nAnswer(s): {', '.join(sorted(letters))}.", QUESTION) == sorted(letters)


@given(st.text(), st.text(st.characters(categories=["L", "N"]), min_size=1))
def test_a_trained_model_can_end_on_any_free_answer(before, answer):
    assert parse_answer(f"{before}\nAnswer(s): {answer}.", Question(("Which?",)))


def test_an_answer_that_is_forced_inside_thinking_counts():
    assert parse_answer("<think>The answer is A, or\nAnswer(s): B.", QUESTION) == ["B"]
    assert parse_answer("<think>The answer is 80, or\nAnswer(s): 60.", Question(("Which?",))) == "60"


def test_each_part_of_a_question_may_be_answered_by_itself():
    question = Question(("Stop?", "Pass?"), ("Yes", "No", "Yes", "No"))
    assert parse_answer("Stop? The answer is A.\nPass? The answer is D.", question) == ["A", "D"]
    assert parse_answer("Yes, it is clear.", question) is None


@pytest.mark.parametrize(
    ("text", "reasoning"),
    [
        ("The right answer is to slow down", "The right answer is to slow down"),
        ("The best option is a wide berth. It is wet.\nAnswer(s): A.", "The best option is a wide berth. It is wet."),
        ("My answer would be different at night. Answer: B", "My answer would be different at night."),
        ("Answer: B because the road is wet.", "because the road is wet."),
        ("Answer: (D) 50 km/h. The sign says so.", "The sign says so."),
        ("The answer is B only if it rains. The answer is A.", "The answer is B only if it rains."),
        ("The total is 9.00.\nAnswer(s): 9.00.", "The total is 9.00."),
        ("<think>It is round.</think><answer>B</answer><|im_end|>", "It is round."),
        ("Answer(s): A, C.", ""),
    ],
)
def test_the_reasoning_stays_whole(text, reasoning):
    assert reasoning_of(text, QUESTION) == reasoning


@pytest.mark.parametrize("path", sorted(WORDINGS.glob("*.txt")), ids=lambda path: path.name)
def test_generated_replies_are_never_misread_and_seldom_unread(path):
    results = list(readings(path))
    assert [(text, read) for outcome, _, text, read in results if outcome == "wrong"] == []
    assert sum(outcome == "right" for outcome, *_ in results) >= 0.93 * len(results)


def test_only_the_first_turns_of_an_endless_reply_are_read(monkeypatch):
    read = []
    monkeypatch.setattr("rivcot.scoring.replies.chosen_options", lambda turn, _: read.append(turn))
    assert parse_answer(("not A, " * 141 + "<eos>") * 100, QUESTION) is None and 0 < len(read) <= 3
