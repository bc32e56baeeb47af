"""What release 6553287 offers, as that release listed it in `released/`. Those files are never regenerated."""

import json
import re
from pathlib import Path

import pytest
import yaml
from huggingface_hub import hf_hub_download

import rivcot as package
from rivcot.storage.privacy import public

from .commands import ROOT, flags, records_of, rivcot
from .stripes import OPTIONS, RECORDS

RELEASED = Path(__file__).parent / "released"
INTERFACE = json.loads((RELEASED / "interface-6553287.json").read_text())


def help_after(capsys, *words):
    """The help comes last, so every word before it has been parsed."""
    with pytest.raises(SystemExit) as stopped:
        rivcot(*words, "--help")
    assert stopped.value.code == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("command", INTERFACE["commands"])
def test_a_command_has_its_flags_and_takes_their_values(command, capsys):
    own = INTERFACE["commands"][command]
    listed = set(re.findall(r"--[\w-]+", help_after(capsys, *command.split())))
    assert {use[0] for use in own["uses"]} <= listed
    for use in own["uses"]:
        help_after(capsys, *command.split(), *own["positional"], *use)


def test_train_has_its_flags(capsys):
    listed = set(re.findall(r"--[\w-]+", help_after(capsys, "train")))
    assert {f"--{key}" for key in INTERFACE["train"]} <= listed


def test_a_training_config_takes_every_key(stock, stripes, tmp_path):
    config = {**INTERFACE["train"], "model_name_or_path": str(stock("idefics3")), "dataset_name": [str(stripes)]}
    config.update(output_dir=str(tmp_path / "run"), features_dir=str(tmp_path / "features"))
    (tmp_path / "all.yaml").write_text(yaml.safe_dump(config))
    assert rivcot("train", "--config", tmp_path / "all.yaml") == 0
    stored = json.loads((tmp_path / "run" / "run.json").read_text())
    assert {key: stored[key] for key in config} == public(config)


@pytest.mark.parametrize("name", INTERFACE["configs"])
def test_a_training_config_has_its_name(name, capsys):
    assert rivcot("train", "--config", name, *flags(dataset_name="absent", copies=1, bf16=False)) == 1
    assert "no dataset folder 'absent'" in capsys.readouterr().err


@pytest.mark.parametrize("name", INTERFACE["experiments"])
def test_an_experiment_has_its_name(name, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert rivcot("experiment", name, "--dry-run") == 0
    assert f"{INTERFACE['experiments'][name]} runs" in capsys.readouterr().out


def test_an_experiment_takes_every_key(tmp_path, capsys):
    (tmp_path / "all.yaml").write_text(yaml.safe_dump(INTERFACE["experiment"]))
    assert rivcot("experiment", tmp_path / "all.yaml", "--dry-run") == 0
    assert "4 runs" in capsys.readouterr().out


def test_files_that_commands_name():
    assert [name for name in INTERFACE["files"] if not (ROOT / name).is_file()] == []


def test_python_names(stock):
    assert issubclass(package.InputError, ValueError)
    assert callable(package.Translator.from_pretrained) and callable(package.Translator.translate)
    model = package.load_model(model=stock(), device="cpu", dtype="float32")
    asked = {"image": RECORDS[0].image, "question": "Which?", "options": list(OPTIONS)}
    trace = model.reason(**asked, stream=[].append, **INTERFACE["decoding"])
    assert [name for name in INTERFACE["trace"] if not hasattr(trace, name)] == []
    assert [name for name in INTERFACE["step"] if not hasattr(trace.steps[0], name)] == []
    assert list(model.watch(**asked, **INTERFACE["decoding"]))[-1].text == trace.text
    assert model.recipe.format == "rivcot"


@pytest.mark.parametrize("family", INTERFACE["auto_map"])
def test_auto_map_class_names(family, stock, tmp_path):
    package.load_model(stock(family)).save_pretrained(tmp_path)
    auto_map = json.loads((tmp_path / "config.json").read_text())["auto_map"]
    assert auto_map["AutoModel"] == auto_map["AutoModelForImageTextToText"] == INTERFACE["auto_map"][family]


def test_the_first_starters_texts(tmp_path):
    try:
        hf_hub_download("HuggingFaceTB/SmolVLM-256M-Instruct", "config.json")
    except OSError:
        pytest.skip("the base model cannot be downloaded")
    assert rivcot("build", "scenes", *flags(train=0, validation=0, test=6, seed=11, out=tmp_path / "scenes")) == 0
    rows = [record.to_row() for record in records_of(tmp_path / "scenes", "test")]
    traces = package.load_model("first-starter", device="cpu").reason(rows)
    written = [{"text": t.text, "crops": [[crop.at, list(crop.region)] for crop in t.crops]} for t in traces]
    assert written == json.loads((RELEASED / "starter-6553287.json").read_text())
