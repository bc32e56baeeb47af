import json
import sys

import pytest

from rivcot import InputError, load_model
from rivcot.training.run import train


def test_keywords_override_a_config_and_nothing_is_printed(stock, stripes, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [""])  # as in an interactive session
    paths = {"model_name_or_path": stock(), "dataset_name": [stripes], "output_dir": tmp_path / "run"}
    result = train("smolvlm", **paths, scene_size=None, max_steps=2, logging_steps=1, copies=2, use_cpu=True)
    assert capsys.readouterr().out == ""
    assert (result.output_dir, result.steps, result.samples, result.skipped) == (tmp_path / "run", 2, 16, 0)
    state = json.loads((tmp_path / "run" / "checkpoint-2" / "trainer_state.json").read_text())
    assert result.loss == state["log_history"][1]["loss"]
    assert load_model(result.output_dir).recipe.min_crop == 0.33


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"lerning_rate": 1}, "did you mean learning_rate"),
        ({"max_steps": "many"}, "max_steps"),
        ({"dataset_name": "data"}, "set model_name_or_path"),
    ],
)
def test_bad_keywords(settings, cause):
    with pytest.raises(InputError, match=cause):
        train(**settings)
