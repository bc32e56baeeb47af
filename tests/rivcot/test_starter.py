"""The starter model on real weights. Its base, 500 MB, is downloaded once."""

import pytest
import yaml
from huggingface_hub import ModelCard, hf_hub_download
from PIL import Image

from dataset_scripts.sources.scenes import scene_records
from rivcot import load_model
from rivcot.resources import STARTER, resource


def test_it_is_small_and_is_what_its_config_trains():
    assert sum(path.stat().st_size for path in STARTER.iterdir() if path.is_file()) <= 15_000_000
    config = yaml.safe_load((resource("configs") / "starter.yaml").read_text())
    recipe = yaml.safe_load((STARTER / "config.json").read_text())["rivcot"]
    keys = ("format", "prompt", "locator", "second_look", "crop_growth", "scene_size", "crop_size")
    assert all(config[key] == recipe[key] for key in keys)
    assert ModelCard.load(STARTER / "README.md").data.base_model == config["model_name_or_path"]


@pytest.mark.network
def test_it_reads_unseen_scenes_through_its_crops():
    try:
        hf_hub_download("HuggingFaceTB/SmolVLM-256M-Instruct", "config.json")
    except OSError:
        pytest.skip("the base model cannot be downloaded")
    records = [record for record in scene_records(7, "test", 30) if record.kind == "speed limit"]
    model, rows = load_model("starter"), [record.to_row() for record in records]

    def right(crops):
        traces = model.reason(rows, crops=crops)
        return sum(trace.answer == list(record.solution.answers) for trace, record in zip(traces, records, strict=True))

    predicted = right("predicted")
    assert predicted >= 4 and predicted > right("blank")
    (trace,) = model.reason([{"image": Image.new("RGB", (800, 600), "white"), "question": "What is the speed limit?"}])
    assert (trace.stop_reason, trace.answer) == ("no_match", None) and not any(step.box for step in trace.steps)
