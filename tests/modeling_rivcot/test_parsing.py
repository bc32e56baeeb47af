import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeling_rivcot.parsing import parse_answer
from modeling_rivcot.question import Question

QUESTION = Question(("Which?",), ("Yes", "No", "A stop sign", "50 km/h"))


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
    ],
)
def test_free_text(text, answer):
    assert parse_answer(text, Question(("Which?",))) == answer


@given(st.text(), st.sets(st.sampled_from("ABCD"), min_size=1))
def test_the_trained_ending_decides_whatever_comes_before(before, letters):
    assert parse_answer(f"{before}\nAnswer(s): {', '.join(sorted(letters))}.", QUESTION) == sorted(letters)
