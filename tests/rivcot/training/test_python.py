import json
import sys

import pytest
from datasets import Dataset, DatasetDict
from safetensors.torch import load_file

import rivcot
from rivcot import InputError, load_model
from rivcot.training.command import train


def test_keywords_override_a_config_and_nothing_is_printed(stock, stripes, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [""])  # as in an interactive session
    paths = {"model_name_or_path": stock(), "dataset_name": [stripes], "output_dir": tmp_path / "run"}
    result = train("smolvlm", **paths, scene_size=None, max_steps=2, logging_steps=1, copies=2, use_cpu=True)
    assert capsys.readouterr().out == ""
    assert (result.output_dir, result.steps, result.samples, result.skipped) == (tmp_path / "run", 2, 16, 0)
    state = json.loads((tmp_path / "run" / "checkpoint-2" / "trainer_state.json").read_text())
    assert result.loss == state["log_history"][1]["loss"]
    assert load_model(result.output_dir).recipe.min_crop == 0.33


def test_a_short_full_run_has_a_loss_and_the_key_names_of_the_hub(stock, stripes, tmp_path):
    same = {"model_name_or_path": stock(), "dataset_name": stripes, "max_steps": 2, "use_cpu": True}
    result = train(**same, output_dir=tmp_path / "run")
    train(**same, output_dir=tmp_path / "logged", logging_steps=1)
    history = json.loads((tmp_path / "logged/checkpoint-2/trainer_state.json").read_text())["log_history"]
    assert result.loss == pytest.approx((history[0]["loss"] + history[1]["loss"]) / 2, rel=1e-3)
    assert "language_model.lm_head.weight" in load_file(tmp_path / "run/model.safetensors")
    assert "lm_head.weight" in load_file(tmp_path / "run/checkpoint-2/model.safetensors")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"lerning_rate": 1}, "did you mean learning_rate"),
        ({"max_steps": "many"}, "max_steps"),
        ({"dataset_name": DatasetDict(train=Dataset.from_dict({"id": ["1"]}))}, "takes the folder or Hub name"),
        ({"dataset_name": "data"}, "set model_name_or_path"),
    ],
)
def test_bad_keywords(settings, cause):
    with pytest.raises(InputError, match=cause):
        train(**settings)


def test_a_finished_run_is_not_opened_again(stock, stripes, tmp_path, monkeypatch):
    settings = {"model_name_or_path": stock(), "dataset_name": stripes, "output_dir": tmp_path / "run", "max_steps": 2}
    first = rivcot.train(**settings)
    with monkeypatch.context() as patched:
        patched.setattr("rivcot.training.run.prepare_model", None)
        assert rivcot.train(**settings) == first and first.loss
    (first.output_dir / "model.safetensors").unlink()
    assert rivcot.train(**settings).steps == 2 and (first.output_dir / "model.safetensors").is_file()
