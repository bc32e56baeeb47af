import pytest

from dataset_scripts.solution import Passage, Solution
from dataset_scripts.turns import Turn, write_turns
from modeling_rivcot.configuration_rivcot import CHECKPOINT_VERSION, FORMATS, Recipe
from modeling_rivcot.conversation import PICTURE, prompt_regions, write_prompt
from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Entity, Question

QUESTION = Question(("At 50?", "At 70?"), ("Yes", "No", "Yes", "No"), context="You drive.")
SOLUTION = Solution(
    ("C", "A"),
    "Two signs.",
    (Entity("sign", (0.5, 0.5, 0.75, 0.75)), Entity("light", (0.0, 0.0, 0.25, 0.25))),
    (Passage("One sign", 1), Passage(", and another", 0), Passage(".")),
)


FIRST, SECOND = "[0.50, 0.50, 0.75, 0.75]", "[0.00, 0.00, 0.25, 0.25]"
CROPS = ((0.375, 0.375, 0.875, 0.875), (0, 0, 0.375, 0.375))
ANSWER = "Answer(s): A, C."
PLAIN = f"Reasoning: Two signs.\n{ANSWER}"
LABELS, BOXES = "Entities: sign, light.", f"Entities: sign {FIRST}, light {SECOND}."
SHOWN = f"sign {PICTURE}, light {PICTURE}."
TURNS = {
    "direct": [Turn(ANSWER)],
    "cot": [Turn(PLAIN)],
    "labels": [Turn(f"{LABELS}\n{PLAIN}")],
    "boxes": [Turn(f"{BOXES}\n{PLAIN}")],
    "crops": [Turn(BOXES, CROPS, note=f"Crops: {SHOWN}"), Turn(PLAIN)],
    "interleaved-labels": [Turn(f"Reasoning: One sign, and another.\n{ANSWER}")],
    "interleaved-boxes": [Turn(f"Reasoning: One sign {SECOND}, and another {FIRST}.\n{ANSWER}")],
    "rivcot": [  # the crops follow the mentions, not the list
        Turn(f"Reasoning: One sign {SECOND}", CROPS[1:]),
        Turn(f", and another {FIRST}", CROPS[:1]),
        Turn(f".\n{ANSWER}"),
    ],
    **{f"oracle-{name}": [Turn(PLAIN)] for name in ("labels", "boxes", "crops")},
}
GIVEN = {"oracle-labels": [LABELS], "oracle-boxes": [BOXES], "oracle-crops": [f"Entities: {SHOWN}"]}


@pytest.mark.parametrize("name", FORMATS)
def test_what_each_format_writes_and_is_given(name):
    recipe = Recipe(name, "{question}", box_digits=2)
    assert write_turns(QUESTION, SOLUTION, recipe) == TURNS[name]
    assert write_prompt(QUESTION, recipe, SOLUTION.entities).splitlines()[2:] == GIVEN.get(name, [])
    assert prompt_regions(recipe, SOLUTION.entities) == (CROPS if name == "oracle-crops" else ())


def test_a_list_without_entities_needs_no_second_turn():
    assert write_turns(QUESTION, Solution(("A", "C"), "Two signs."), Recipe("crops")) == [
        Turn(f"Entities: none.\n{PLAIN}")
    ]


def test_anyres_shows_the_four_quarters_in_reading_order():
    quarters = ((0, 0, 0.5, 0.5), (0.5, 0, 1, 0.5), (0, 0.5, 0.5, 1), (0.5, 0.5, 1, 1))
    assert prompt_regions(Recipe("cot", anyres=True), SOLUTION.entities) == quarters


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


@pytest.mark.parametrize("change", [{"format_version": CHECKPOINT_VERSION + 1}, {"tiles": 4}])
def test_a_recipe_from_a_later_release_is_refused(change):
    with pytest.raises(InputError, match="upgrade"):
        Recipe.from_dict({**Recipe().to_dict(), **change})
