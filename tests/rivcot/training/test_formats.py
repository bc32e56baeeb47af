import pytest

from dataset_scripts.turns import write_turns
from rivcot import load_model

from ...commands import flags, rivcot, save_dataset
from ...scripted import trained_tokens
from ...stripes import RECORDS

pytestmark = pytest.mark.slow

LEARNT = [RECORDS[i] for i in (0, 5, 6)]  # with 1, 3 and 0 entities


@pytest.mark.parametrize(("name", "anyres"), [("rivcot", False), ("crops", False), ("cot", True)])
def test_a_tiny_model_learns_each_way_of_showing_crops_and_decodes_the_trained_tokens(stock, tmp_path, name, anyres):
    run = flags(model_name_or_path=stock(), dataset_name=save_dataset(tmp_path / "data", train=LEARNT))
    run += flags(format=name, anyres=anyres, prompt="{question}", box_digits=1, output_dir=tmp_path / "run")
    assert rivcot("train", *run, *flags(max_steps=150, learning_rate=4e-3, save_strategy="no", bf16=False)) == 0
    model = load_model(tmp_path / "run", dtype="float32")
    assert (model.recipe.format, model.recipe.anyres) == (name, anyres)
    trained = [
        trained_tokens(
            model.renderer, r.question, write_turns(r.question, r.solution, model.recipe), r.solution.entities
        )
        for r in LEARNT
    ]
    for constrained in (True, False):
        traces = model.reason([record.to_row() for record in LEARNT], constrained=constrained)
        assert [list(trace.tokens) for trace in traces] == [ids for ids, _ in trained]
