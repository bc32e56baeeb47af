"""Limits, constraints and crops, on a real model whose choices are steered."""

import pytest
import torch

from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Entity, Question
from modeling_rivcot.trace import Step

from ..scripted import QUESTION, follow, with_recipe
from ..stripes import noise

BOX = "[0.200, 0.400, 0.400, 0.600]"
ENDING = " is plain.\nAnswer(s): B."
both_ways = pytest.mark.parametrize("constrained", [True, False])


@both_ways
def test_a_model_that_always_writes_a_box(model, constrained):
    trace = follow(model, f"Reasoning: It {BOX}", f" and {BOX}", max_crops=3, constrained=constrained)
    assert (trace.stop_reason, len(trace.boxes), trace.text.count("[")) == ("max_crops", 3, 3)
    assert trace.answer and set(trace.answer) <= set("ABCD")


@both_ways
@pytest.mark.parametrize("question", [QUESTION, Question(("Which?",))])
def test_a_model_that_never_ends(model, constrained, question):
    trace = follow(model, "Reasoning:" + " and" * 500, question=question, max_new_tokens=20, constrained=constrained)
    assert trace.stop_reason == "max_new_tokens"
    assert trace.answer and trace.text.count(" and") < 40


@pytest.mark.parametrize("turns", [["Reasoning:" + " and" * 500], [f"Reasoning: It {BOX}", f" and {BOX}"]])
def test_the_context_is_never_overrun(model, turns):
    model.config.text_config.max_position_embeddings = 300
    trace = follow(model, *turns)
    assert (trace.stop_reason, bool(trace.answer)) == ("context", True)
    assert len(trace.tokens) <= 300


def test_a_question_that_does_not_fit(model):
    with pytest.raises(InputError, match="room for"):
        model.reason(noise(9, 9), "9" * 3000)


def test_ending_without_an_answer(model):
    assert follow(model, "Reasoning: I cannot say.", constrained=False).answer is None
    trace = follow(model, "Reasoning: I cannot say.")
    assert (trace.stop_reason, bool(trace.answer)) == ("early_end", True)


@both_ways
def test_a_token_that_runs_past_the_bracket_is_cut(model, constrained):
    assert len(model.renderer.encode("].")) == 1
    overshooting, exact = (follow(model, f"Reasoning: It {BOX}{x}", ENDING, constrained=constrained) for x in (".", ""))
    assert overshooting.tokens == exact.tokens


def test_control_tokens_are_never_written(model):
    control = [*model.renderer.tokenizer.added_tokens_decoder, model.lm_head.out_features - 1]
    control = sorted(set(control) - set(model.renderer.encode_reply("<think></think>")) - {model.renderer.end_id})
    model.lm_head.bias = torch.nn.Parameter(torch.zeros_like(model.lm_head.weight[:, 0]))
    model.lm_head.bias.data[control] = 1e4
    for constrained in (True, False):
        trace = model.reason(noise(9, 9), "Which?", max_new_tokens=10, max_crops=0, constrained=constrained)
        written = trace.tokens[len(model.renderer.first_turn_of(Job(noise(9, 9), Question(("Which?",))))[0]) :]
        assert len(written) > 5 and not set(written) & set(control)


def test_unconstrained_boxes_are_repaired_or_flagged(model):
    turns = ["Reasoning: It [0.6, 0.5, 0.2, 1.5]", " [2, 2, 3, 3]", " [0.5, 0.5, 0.5, 0.5]", ENDING]
    trace = follow(model, *turns, constrained=False)
    assert trace.boxes == [(0.2, 0.5, 0.6, 1.0), (0.5, 0.5, 0.5, 0.5)]
    assert "outside" in trace.steps[1].fault
    assert (trace.to_dict()["invalid_boxes"], trace.answer) == (1, ["B"])
    assert trace.steps[2].crop(noise(200, 100)).size == (8, 8)


@pytest.mark.parametrize("bad", ["[0.600, 0.500, 0.200, 1.500]", "[the sign]", '["x"]'])
def test_constraints_turn_any_bracket_into_a_valid_box(model, bad):
    x1, y1, x2, y2 = follow(model, f"Reasoning: It {bad}", ENDING).boxes[0]
    assert 0 <= x1 < x2 <= 1 and 0 <= y1 < y2 <= 1


def test_a_random_model_always_parses(model):
    question = {"image": noise(50, 50), "questions": ["One?", "Two?"], "options": ["Yes", "No", "Yes", "No"]}
    rows = [{**question, "context": str(i)} for i in range(24)]
    traces = model.reason(rows, temperature=2.0, max_new_tokens=150)
    assert sum(len(trace.boxes) for trace in traces) > 3
    for trace in traces:
        assert set(trace.answer) & {"A", "B"} and set(trace.answer) & {"C", "D"}
        assert trace.text.count("[") == len(trace.boxes)
        assert all(0 <= p <= 1 + 1e-9 for p in trace.probabilities.values())


def test_oracle_and_blank_crops(model):
    near, far = (0.3, 0.4, 0.5, 0.6), (0.8, 0.8, 0.9, 0.9)
    turns = [f"Reasoning: It {BOX}", f" {BOX}", f" {BOX}", ENDING]
    own = model.recipe.region((0.2, 0.4, 0.4, 0.6))
    gold = (Entity("far", far), Entity("near", near))
    regions = {
        crops: [step.region for step in follow(model, *turns, gold=gold, crops=crops).steps[:3]]
        for crops in ("predicted", "oracle", "blank")
    }
    assert regions["predicted"] == [own] * 3
    assert regions["oracle"] == [model.recipe.region(near), model.recipe.region(far), own]
    assert regions["blank"] == [None] * 3


def test_an_untrained_models_free_answer_ends_with_its_line(model):
    model = with_recipe(model, trained=False)
    trace = follow(model, "Reasoning: It is.\nAnswer(s): flat.\nAnswer(s): up.", question=Question(("Which?",)))
    assert (trace.answer, trace.stop_reason) == ("flat", "end")


def test_an_answer_may_end_without_its_full_stop(model):
    trace = follow(model, "Reasoning: It is.\nAnswer(s): A")
    assert trace.text.endswith("Answer(s): A") and (trace.answer, trace.stop_reason) == (["A"], "end")


def test_streaming(model):
    events = []
    trace = follow(model, f"Reasoning: It {BOX}", ENDING, listener=events.append)
    assert "".join("|" if isinstance(event, Step) else event for event in events) == trace.text.replace("]", "]|")
    assert len(events) > 10
