import pytest
import torch

from rivcot import load_model
from rivcot.training.collator import collate
from rivcot.training.guidance import guidance_loss
from rivcot.training.samples import Augmentation, drill, make_sample

from ...commands import flags, rivcot
from ...scripted import with_recipe
from ...stripes import PICTURE, RECORDS


@pytest.fixture
def model(stock):
    return load_model(stock("idefics3"), device="cpu")


def test_marks_point_at_the_decimals_and_at_the_token_under_the_box(model):
    whole = make_sample(RECORDS[4], PICTURE, with_recipe(model, box_digits=2).renderer, Augmentation(), "")
    batch = collate([(RECORDS[4], drill(whole, model.renderer)), (RECORDS[4], whole)], model.renderer, guided=True)
    samples, drills, places, decimals, cells = batch["marks"].T
    assert (
        model.renderer.decode(batch["input_ids"][samples, places].tolist()) == "25752878" * 2 + "50125316" + "75507853"
    )
    assert (drills.tolist(), decimals.tolist()) == ([1] * 8 + [0] * 24, [0, 1] * 16)
    first = batch["input_ids"][0].tolist().index(model.renderer.image_id)
    assert (cells[::8] - first).tolist() == [2, 2, 1, 3]  # of a 2 by 2 grid
    assert len(batch["tiles"]) == 1 + 4


def test_a_near_miss_and_attention_on_the_thing_cost_less(model):
    def loss(written, attention):
        [three], [digit] = model.renderer.encode("3"), model.renderer.encode(written)
        logits = torch.zeros(1, model.lm_head.out_features).index_fill(1, torch.tensor(digit), 20)
        weights = torch.zeros(1, 4, 9, 9)
        weights[0, :, 7, 2] = attention
        marks = torch.tensor([[0, 1, 8, 0, 2]])
        return guidance_loss(model, marks, logits, torch.tensor([three]), torch.zeros(1), [weights] * 10).item()

    assert loss("3", 1.0) == pytest.approx(0, abs=1e-4)
    assert 0 < loss("4", 1.0) < loss("9", 1.0) < loss("9", 0.1)


def test_a_guided_run(stock, stripes, tmp_path, capsys):
    run = flags(dataset_name=stripes, box_guidance=True, box_drills=2, use_peft=True, max_steps=3, output_dir=tmp_path)
    assert rivcot("train", *run, "--model_name_or_path", stock()) == 1
    assert "needs SmolVLM" in capsys.readouterr().err
    assert rivcot("train", *run, "--model_name_or_path", stock("idefics3")) == 0
    assert "An epoch has 20 samples" in capsys.readouterr().err  # 8 rows, 6 of them with boxes
