import pytest

from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.conversation import write_prompt, write_turns
from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Entity, Passage, Question, Solution

QUESTION = Question(("At 50?", "At 70?"), ("Yes", "No", "Yes", "No"), context="You drive.")
SOLUTION = Solution(
    ("C", "A"),
    "Two signs.",
    (Entity("sign", (0.5, 0.5, 0.75, 0.75)), Entity("sign", (0.0, 0.0, 0.25, 0.25))),
    (Passage("One sign", 1), Passage(", and another", 0), Passage(".")),
)


@pytest.mark.parametrize(
    ("name", "text"), [("direct", "Answer(s): A, C."), ("cot", "Reasoning: Two signs.\nAnswer(s): A, C.")]
)
def test_formats_without_crops(name, text):
    assert [(turn.text, turn.region) for turn in write_turns(QUESTION, SOLUTION, Recipe(name))] == [(text, None)]


def test_crops_follow_the_mentions_not_the_list():
    assert [(turn.text, turn.region) for turn in write_turns(QUESTION, SOLUTION, Recipe())] == [
        ("Reasoning: One sign [0.000, 0.000, 0.250, 0.250]", (0, 0, 0.375, 0.375)),
        (", and another [0.500, 0.500, 0.750, 0.750]", (0.375, 0.375, 0.875, 0.875)),
        (".\nAnswer(s): A, C.", None),
    ]


def test_prompt():
    assert write_prompt(QUESTION, Recipe()).startswith("You drive.\nAt 50? (A) Yes (B) No.\nAt 70? (C) Yes (D) No.\n")


def test_braces_stay_text():
    text = "{instruction} {0.__class__} {{x}} \\1"
    assert write_prompt(Question((text,)), Recipe(prompt="{context}\n{question} {other}")) == text + " {other}"


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"question": " "}, "empty"),
        ({"question": "x" * 20_001}, "limit is 20000"),
        ({"question": "?", "options": ["x"] * 27}, "limit is 26"),
        ({"question": "?", "options": "Yes"}, "list of texts"),
        ({"question": "?", "options": ["Yes", ""]}, "option is empty"),
        ({"questions": ["?", "?"], "options": ["a", "b", "c"]}, "shared out"),
        ({"question": "\ud800"}, "Unicode"),
    ],
    ids=range(7),
)
def test_bad_questions(row, cause):
    with pytest.raises(InputError, match=cause):
        Question.from_row(row)


@pytest.mark.parametrize("change", [{"format_version": 2}, {"tiles": 4}])
def test_a_recipe_from_a_later_release_is_refused(change):
    with pytest.raises(InputError, match="upgrade"):
        Recipe.from_dict({**Recipe().to_dict(), **change})
