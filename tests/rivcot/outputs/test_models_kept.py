"""Training and exporting leave every model whole that the user did not name as the output."""

import json
import shutil
from pathlib import Path
from random import Random

import pytest
import torch
from safetensors.torch import load_file

from rivcot import InputError, load_model
from tests.commands import flags, rivcot, save_dataset
from tests.rivcot.outputs.test_nothing_lost import contents
from tests.stripes import RECORDS

pytestmark = pytest.mark.slow

FOLDERS = ("a", "b", "c")


@pytest.fixture
def train(stock, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = save_dataset(tmp_path / "data", train=RECORDS[6:])

    def run(out, model=None, **changes):
        settings = {"prompt": "{question}", "max_steps": 1, "learning_rate": 1e-2, "cache_features": False, **changes}
        return rivcot(
            "train", *flags(model_name_or_path=model or stock(), dataset_name=data, output_dir=out, **settings)
        )

    return run


@pytest.fixture
def refused(capsys):
    def message(command):
        before = contents(".")
        assert command() == 1 and contents(".") == before
        return capsys.readouterr().err

    return message


def export(model, out, *more):
    return rivcot("export", "model", "--model", model, "--out", out, *more)


def models():
    """The weights of every run, checkpoint and export, each of which has to load."""
    found = sorted(path.parent for path in Path().rglob("config.json"))
    return {path: load_model(path, device="cpu").state_dict() for path in found}


def random_step(rng, train, before):
    """Does one command, and gives the folder that it names as its output."""
    out, overwrite = rng.choice(FOLDERS), rng.random() < 0.6
    source, kind = rng.choice([*before] or [None]), rng.choice(["full", "adapter", "adapter", "resume", "export"])
    if kind == "export" and source:
        return out, export(source, out, *["--overwrite"] * overwrite)
    if kind == "resume" and (checkpoints := sorted(Path().glob("*/checkpoint-*"))):
        start = rng.choice(checkpoints)
        run = json.loads((start.parent / "run.json").read_text())
        more = {"max_steps": int(start.name[-1]) + 1, "save_total_limit": rng.choice([1, 5]), "overwrite": overwrite}
        base = run["model_name_or_path"] if Path(run["model_name_or_path"]).is_dir() else None
        return start.parent, train(start.parent, base, use_peft=run["use_peft"], resume_from_checkpoint=start, **more)
    return out, train(out, source, use_peft=kind == "adapter", overwrite=overwrite, seed=rng.randrange(99))


@pytest.mark.parametrize("seed", range(3))
def test_any_chain_of_commands(train, seed):
    rng, before, codes = Random(seed), {}, []
    for _ in range(9):
        out, code = random_step(rng, train, before)
        after = models()
        kept = {path: weights for path, weights in before.items() if code or not path.is_relative_to(out)}
        torch.testing.assert_close({path: after[path] for path in kept}, kept, rtol=0, atol=0)
        before, codes = after, [*codes, code]
    assert set(codes) == {0, 1}


def test_an_export_does_not_replace_its_adapters_base(train, stock, refused):
    assert export(stock(), "merged") == train("adapter", "merged", use_peft=True) == 0
    assert "input" in refused(lambda: export("adapter", "merged", "--overwrite"))
    assert "base of the adapter" in refused(lambda: export(stock("idefics3"), "merged"))
    assert export(stock(), "merged") == 0 and models()  # the same weights come back


def test_a_run_under_an_adapter_is_not_emptied_or_trained_on(train, refused):
    assert train("r") == train("adapter", "r", use_peft=True) == 0
    assert "input" in refused(lambda: train("r", "adapter", overwrite=True))
    further = {"resume_from_checkpoint": "r/checkpoint-1", "max_steps": 2}
    assert "base of the adapter" in refused(lambda: train("r", **further))
    assert train("r") == 0 and models()


def test_an_adapter_knows_its_base(train):
    assert train("r") == train("adapter", "r", use_peft=True) == train("other", seed=1, max_steps=2) == 0
    shutil.copy("other/model.safetensors", "r")
    with pytest.raises(InputError, match="other weights than it was trained on"):
        load_model("adapter")
    shutil.rmtree("r")
    with pytest.raises(InputError, match="no longer there"):
        load_model("adapter")


def test_a_resume_does_not_go_on_from_an_abandoned_checkpoint(train, refused):
    assert train("r", max_steps=8, save_steps=2) == 0
    other = {"max_steps": 4, "save_steps": 2, "learning_rate": 1e-3}
    assert "up to checkpoint-8" in refused(lambda: train("r", resume_from_checkpoint="r/checkpoint-2", **other))
    assert train("r", resume_from_checkpoint="r/checkpoint-2", overwrite=True, **other) == 0
    asked = load_file("r/model.safetensors")
    assert train("r", **other) == 0 and not Path("r/checkpoint-8").exists()
    torch.testing.assert_close(load_file("r/model.safetensors"), asked, rtol=0, atol=0)


def test_weights_beside_an_adapter_are_not_dropped(train, refused):
    assert train("adapter", use_peft=True) == 0
    torch.save({"projector.weight": torch.ones(2)}, "adapter/non_lora_state_dict.bin")
    assert "non_lora_state_dict.bin" in refused(lambda: export("adapter", "merged"))


def test_an_export_of_a_checkpoint_or_of_a_users_save_has_the_hubs_key_names(train, stock):
    assert train("r") == 0
    load_model("r/checkpoint-1").save_pretrained("saved")
    for source in ("r", "r/checkpoint-1", "saved"):
        assert export(source, "out") == 0
        assert load_file("out/model.safetensors").keys() == load_file(stock() / "model.safetensors").keys(), source
