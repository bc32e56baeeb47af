import pytest
from jinja2 import Environment, nodes

from modeling_rivcot.chat_template import chat_template
from modeling_rivcot.configuration_rivcot import FORMATS, UNTRAINED, Recipe
from modeling_rivcot.conversation import read_question, write_prompt
from modeling_rivcot.jobs import read_chat
from modeling_rivcot.processing_rivcot import read_rendered
from modeling_rivcot.question import Question

QUESTIONS = [
    Question(("What is it?",)),
    Question(("Is plan (A) cheaper?",)),
    Question(("May I pass?",), ("Yes", "No, not here")),
    Question(("One?", "Two?"), ("a", "b", "c", "d", "e"), (2, 3)),
    Question(("Two lines.\nWhich {context}?",), ("50 km/h", "(none)")),
]
PROMPTS = ["{question}", Recipe().prompt, UNTRAINED.prompt, "Look. {instruction}\nQ: {question}\nA:"]


@pytest.mark.parametrize("question", QUESTIONS, ids=range(len(QUESTIONS)))
@pytest.mark.parametrize("prompt", PROMPTS, ids=range(len(PROMPTS)))
def test_a_prompt_or_its_question_alone_reads_back(question, prompt):
    for name in (name for name, layout in FORMATS.items() if not layout.given):
        recipe = Recipe(name, prompt)
        for text in (write_prompt(question, recipe), write_prompt(question, Recipe(name, "{question}"))):
            read = read_question(text, recipe, recipe.box_notation)
            assert write_prompt(read, recipe) == write_prompt(question, recipe)
            assert (read.options, read.option_counts) == (question.options, question.option_counts)


@pytest.mark.parametrize(
    "text", ["Which?\nA. x\nB. y", "Which?\r\n(A) x\r\n(B) y\r\n", "Which?\n A) x\n B) y", "Which? (A) x (B) y"]
)
def test_options_as_people_type_them(text):
    assert read_question(text, Recipe(), Recipe().box_notation) == Question(("Which?",), ("x", "y"))


@pytest.mark.parametrize(
    ("text", "asked", "options"),
    [
        ("Which?\nA. x\nB. y\nC. Both (A) and (B) apply", "Which?", ("x", "y", "Both (A) and (B) apply")),
        ("Is (A) near (B) now?\nA. x\nB. y", "Is (A) near (B) now?", ("x", "y")),
        ("Which? (A) x (B) y (C) Both (A) and (B).", "Which?", ("x", "y", "Both (A) and (B)")),
        ("Go? (A) Yes (B) No. Answer with a letter.", "Go?", ("Yes", "No")),
        ("The limit is (A) 30 (B) 50.", "The limit is", ("30", "50")),
        ("Tell me (A) the sign and (B) the limit.", None, ()),
        ("Is (A) nearer than (B) in this view?", None, ()),
    ],
)
def test_letters_that_are_part_of_the_wording(text, asked, options):
    assert read_question(text, Recipe(), Recipe().box_notation) == Question((asked or text,), options)


def test_words_between_pictures_keep_their_places():
    picture = {"type": "image", "image": "/9j/" + "A" * 60}
    before, after, asked = ({"type": "text", "text": text} for text in ("Before:", "After:", "What changed?"))
    pictures, text = read_chat([{"role": "user", "content": [before, picture, after, picture, asked]}])
    assert text == "Before: (picture 1) After: (picture 2) What changed?"
    assert pictures == [f"data:;base64,{picture['image']}"] * 2


def test_what_counts_as_one_question():
    picture, text = {"type": "image", "url": "a.png"}, {"type": "text", "text": "Which?"}
    system, user = {"role": "system", "content": "Be brief."}, {"role": "user", "content": [text, picture]}
    assert read_chat([system, user]) == (["a.png"], "Be brief.\nWhich?")
    served = {"type": "image_url", "image_url": {"url": "b.png"}}
    assert read_chat([{"role": "user", "content": [picture, served, text]}]) == (["a.png", "b.png"], "Which?")
    for parts in ([text], [picture], [{"type": "image"}, text], [picture, {"type": "video", "url": "c.mp4"}, text]):
        assert read_chat([{"role": "user", "content": parts}]) is None
    assert read_chat([user, {"role": "assistant", "content": "B."}, user]) is None


def test_a_rendered_chat_reads_as_the_chat(model):
    family = model.renderer.family
    user = {"role": "user", "content": [{"type": "image"}, {"type": "image"}, {"type": "text", "text": "Which?"}]}

    def read(*chat):
        settings = {"chat_template": chat_template(family), "tokenize": False, "add_generation_prompt": True}
        return read_rendered(model.renderer.tokenizer.apply_chat_template(list(chat), **settings), family)

    assert read(user) == (2, "Which?")
    assert read({"role": "system", "content": "Be brief."}, user) == (2, "Be brief.\nWhich?")
    assert read(user, {"role": "assistant", "content": "B."}, user) is None


def test_the_template_has_the_loop_by_which_vllm_knows_that_it_takes_parts(model):
    loops = list(Environment().parse(chat_template(model.renderer.family)).find_all(nodes.For))
    assert (loops[0].target.name, loops[0].iter.name) == ("message", "messages")
    assert any(loop.iter == nodes.Getattr(nodes.Name("message", "load"), "content", "load") for loop in loops)
