"""Decoding in each format, on a real model whose choices are steered."""

import pytest

from dataset_scripts.turns import write_turns
from modeling_rivcot.configuration_rivcot import FORMATS
from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import InputError

from ..scripted import Scripted, follow, trained_tokens, with_recipe
from ..stripes import RECORDS, ROWS, noise

BOX = "[0.200, 0.400, 0.400, 0.600]"
ENDING = "Reasoning: It is plain.\nAnswer(s): B."
both_ways = pytest.mark.parametrize("constrained", [True, False])


@both_ways
@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.slow
def test_the_decoders_tokens_are_the_trained_tokens(model, name, constrained):
    renderer, records = with_recipe(model, format=name).renderer, [RECORDS[i] for i in (6, 4, 0)]
    turns = [write_turns(record.question, record.solution, model.recipe) for record in records]
    decoder = Scripted(model, [[turn.text for turn in own] for own in turns], constrained=constrained)
    traces = decoder.traces([Job(record.image, record.question, record.solution.entities) for record in records])
    for record, own, trace in zip(records, turns, traces, strict=True):
        entities, layout = record.solution.entities, FORMATS[name]
        assert list(trace.tokens) == trained_tokens(renderer, record.question, own, entities)[0]
        assert (trace.answer, trace.stop_reason) == (["A"], "end")
        assert trace.text == "".join(step.text for step in trace.steps).strip()
        assert len(trace.boxes) == len(entities) * layout.writes_boxes
        assert len(trace.crops) == len(entities) * layout.crops
        assert all(step.crop(record.image) is None for step in trace.steps) == (not trace.crops or layout.given)


def test_a_list_gets_the_crops_of_the_predicted_boxes_where_it_ends(model):
    listed = f"Entities: sign {BOX}, car [0.500, 0.500, 0.600, 0.600]."
    events, gold = [], RECORDS[0].solution.entities
    trace = follow(with_recipe(model, format="crops"), listed, ENDING, gold=gold, listener=events.append)
    assert [(crop.at, crop.region) for crop in trace.crops] == [
        (len(listed), model.recipe.region(b)) for b in trace.boxes
    ]
    assert trace.text == f"{listed}\n{ENDING}" == "".join(event for event in events if isinstance(event, str))


def test_constraints_end_a_list_with_its_line(model):
    listed = f"Entities: sign {BOX}."
    with_recipe(model, format="crops")
    running_on, exact = follow(model, f"{listed}\n{ENDING}", ENDING), follow(model, listed, ENDING)
    assert (running_on.text, running_on.crops) == (exact.text, exact.crops) and exact.crops
    free = follow(model, f"{listed}\n{ENDING}", constrained=False)
    assert (free.answer, free.crops, free.steps[0].crop(noise(9, 9))) == (["B"], (), None)


@both_ways
@pytest.mark.parametrize(
    ("limit", "reason"), [({"max_crops": 2}, "max_crops"), ({"max_new_tokens": 70}, "max_new_tokens")]
)
def test_an_endless_list_still_gets_its_crops_and_an_answer(model, constrained, limit, reason):
    endless = "Entities:" + f" sign {BOX}," * 50
    trace = follow(with_recipe(model, format="crops"), endless, ENDING, constrained=constrained, **limit)
    assert (trace.stop_reason, bool(trace.answer)) == (reason, True)
    assert 2 <= len(trace.crops) == len(trace.boxes) < 5


@pytest.mark.parametrize("name", ["boxes", "crops", "interleaved-boxes"])
def test_a_random_model_always_parses(model, name):
    rows = [{"image": noise(50, 50), "question": f"{i}?", "options": ["Yes", "No"]} for i in range(24)]
    traces = with_recipe(model, format=name).reason(rows, temperature=2.0, max_new_tokens=150)
    assert sum(len(trace.boxes) for trace in traces) > 3
    assert all(trace.answer and not trace.to_dict()["invalid_boxes"] for trace in traces)


def test_an_oracle_format_needs_the_gold_entities(model):
    with_recipe(model, format="oracle-crops")
    assert len(model.reason(ROWS[4], max_new_tokens=1).crops) == 3
    with pytest.raises(InputError, match="need dataset rows"):
        model.reason(noise(9, 9), "Which?")


def test_a_blind_model_sees_nothing_of_the_picture(model):
    def traces(**decoding):
        return model.reason([noise(50, 50, seed) for seed in (0, 1)], "Which?", ["x", "y"], max_crops=0, **decoding)

    seeing, blind = traces(max_new_tokens=3), traces(max_new_tokens=3, blind=True)
    assert seeing[0].probabilities != pytest.approx(seeing[1].probabilities, abs=1e-6)
    assert blind[0].probabilities == pytest.approx(blind[1].probabilities, abs=1e-6)


@pytest.mark.parametrize("shift", [0.25, 1.0])
def test_a_shifted_crop_keeps_its_size_and_loses_that_share_of_its_view(model, shift):
    turns = ["Reasoning: It [0.050, 0.400, 0.150, 0.500]", ".\nAnswer(s): A."]
    own = follow(model, *turns).crops[0].region
    regions = {follow(model, *turns, shift=shift, seed=seed).crops[0].region for seed in range(8)}
    assert len(regions) > 1
    for region in regions:
        moves = [moved - was for moved, was in zip(region, own, strict=True)]
        assert moves[:2] == pytest.approx(moves[2:]) and min(region) >= 0
        assert sorted(map(abs, moves[:2])) == pytest.approx([0, 0.2 * shift])
