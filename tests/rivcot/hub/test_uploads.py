"""`rivcot push`, through the real Hub client against a stand-in on loopback."""

import shutil
import sys
from configparser import ConfigParser
from pathlib import Path

import pytest
from datasets import load_dataset
from huggingface_hub import DatasetCard, ModelCard, SpaceCard

from rivcot import load_model

from ...commands import ROOT, flags, rivcot, write_rows
from ...hub import TOKEN
from ...stripes import ROWS


@pytest.fixture(autouse=True)
def scenes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert rivcot("build", "scenes", "--train", 2, "--validation", 0, "--test", 1) == 0


def downloaded(repo):
    for name, data in repo.files.items():
        Path("downloaded", name).parent.mkdir(parents=True, exist_ok=True)
        Path("downloaded", name).write_bytes(data)
    return "downloaded"


def test_a_dataset_is_private_and_a_second_push_leaves_no_stale_shard(hub, capsys):
    assert rivcot("push", "scenes", "me/roads", "--dry-run") == 0
    assert "data/test-00000.parquet" in capsys.readouterr().out and not hub.requests
    assert rivcot("push", "scenes", "me/roads") == 0
    repo = hub.repos["dataset", "me/roads"]
    repo.files["NOTES.md"] = b"added on the Hub"
    assert (
        rivcot("build", "scenes", "--train", 3, "--validation", 0, "--test", 0)
        == rivcot("push", "scenes", "me/roads")
        == 0
    )
    assert repo.private and sorted(repo.files) == [
        *(".rivcot-files.json", "NOTES.md", "README.md", "conversations-rivcot/train-00000.parquet"),
        *("conversations/train-00000.parquet", "data/train-00000.parquet", "notices.jsonl"),
    ]
    card = DatasetCard(repo.files["README.md"].decode())
    assert card.data.license == "apache-2.0" and 'load_dataset("me/roads", "rivcot")' in card.text
    assert len(load_dataset(downloaded(repo), "rivcot")["train"]) == 3
    [config] = [own for own in card.data.configs if own["config_name"] == "rivcot"]
    assert "filters" not in config  # which the Hub's viewer would ignore


def test_somebody_elses_weights_are_never_deleted(hub, overfit, capsys):
    assert rivcot("push", overfit, "me/looker") == 0
    repo = hub.repos["model", "me/looker"]
    repo.files["projector.safetensors"] = b"theirs"
    assert rivcot("push", overfit, "me/looker") == 0 and repo.files["projector.safetensors"] == b"theirs"
    repo.files = {"model.safetensors": b"theirs"}
    assert rivcot("push", overfit, "me/looker") == 1 and repo.files == {"model.safetensors": b"theirs"}
    assert "holds model.safetensors" in capsys.readouterr().err


def test_a_public_repository_needs_the_flag(hub, capsys):
    assert rivcot("push", "scenes", "me/roads", "--public") == 0
    repo = hub.repos["dataset", "me/roads"]
    repo.files.clear()
    assert rivcot("push", "scenes", "me/roads") == 1
    assert "--public" in capsys.readouterr().err and not repo.private and not repo.files


def test_a_model_with_its_results(hub, overfit, stripes):
    folder = Path(shutil.copytree(overfit, "model"))
    for name in ("checkpoint-5/model.safetensors", "_cache/x", ".env", "training_args.bin"):
        (folder / name).parent.mkdir(exist_ok=True), (folder / name).write_text(TOKEN)
    rows = write_rows(Path("p.jsonl"), [{"id": row["id"], "text": "Answer: A"} for row in ROWS])
    assert rivcot("push", folder, "me/looker", "--predictions", rows, "--dataset", stripes, "--split", "train") == 0
    repo = hub.repos["model", "me/looker"]
    assert not any(TOKEN.encode() in data for data in repo.files.values())
    card = ModelCard(repo.files["README.md"].decode())
    results = [
        (own.dataset_name, own.dataset_split, own.metric_type, own.metric_value) for own in card.data.eval_results
    ]
    assert results == [("stripes", "train", "exam_score", 0.5), ("stripes", "train", "f1", 0.5)]
    assert "| exam_score | 0.500 | " in card.text and 'from_pretrained("me/looker"' in card.text
    assert load_model(downloaded(repo)).reason(ROWS[1]).answer == ["B"]
    assert (folder / "README.md").read_text() == (overfit / "README.md").read_text()


def test_a_metric_is_a_space(hub):
    assert rivcot("export", "metrics") == rivcot("push", "aokvqa", "me/aokvqa") == 0
    repo = hub.repos["space", "me/aokvqa"]
    assert repo.sdk == SpaceCard(repo.files["README.md"].decode()).data.sdk == "gradio"
    assert sorted(repo.files) == [
        ".rivcot-files.json",
        "README.md",
        "aokvqa.py",
        "aokvqa_math.py",
        "app.json",
        "app.py",
        "requirements.txt",
    ]


@pytest.mark.parametrize("kind", ["space", "metrics"])
def test_a_pushed_space_names_its_python_and_gradio(kind, hub, stock):
    folder = "aokvqa" if kind == "metrics" else "space"
    assert rivcot("export", kind, *(["--model", stock(), "--out", folder] if kind == "space" else [])) == 0
    assert rivcot("push", folder, "me/app") == 0
    card = SpaceCard(hub.repos["space", "me/app"].files["README.md"].decode())
    (setup := ConfigParser()).read(ROOT / "setup.cfg")
    assert f"gradio>={card.data.sdk_version.removesuffix('.0')}" in setup["options.extras_require"]["app"].split()
    assert card.data.python_version == "{}.{}".format(*sys.version_info) and card.data.app_file == "app.py"
    assert card.text.strip().startswith(f"# {folder}")


def test_a_spaces_own_versions_stay(hub):
    assert rivcot("export", "metrics") == 0
    Path("aokvqa").rename("own")
    Path("own/README.md").write_text("---\nsdk: gradio\npython_version: '3.13'\n---\n# Mine\n")
    assert rivcot("push", "own", "me/app") == 0
    card = SpaceCard(hub.repos["space", "me/app"].files["README.md"].decode())
    assert card.data.python_version == "3.13" and card.data.sdk_version


def test_mistakes_send_no_file(hub, overfit, capsys, monkeypatch):
    def refused(cause, *args):
        assert rivcot("push", *args) == 1
        message = capsys.readouterr().err
        assert cause in message and "hf_" not in message

    refused("USER/NAME", "scenes", "roads")
    refused("README.md", ".", "me/x")
    refused("go together", overfit, "me/x", "--split", "test")
    rows = write_rows(Path("p.jsonl"), [{"id": "other", "text": ""}])
    refused("no id", overfit, "me/x", "--predictions", rows, "--dataset", "scenes", "--split", "test")
    refused("no record", shutil.copytree(overfit, "own", ignore=shutil.ignore_patterns(".*")), "me/x")
    run = flags(model_name_or_path=overfit, dataset_name="scenes", output_dir="adapter", max_steps=1, use_peft=True)
    assert rivcot("train", *run) == 0
    refused("export model", "adapter", "me/x")
    card = Path("scenes/README.md")
    card.write_text(card.read_text().replace("apache-2.0", "nonsense"))
    refused("unknown license", "scenes", "me/x")
    monkeypatch.setenv("HF_TOKEN", "hf_another_token")
    refused("hf auth login", "scenes", "me/x")
    card.write_text("---\nlicense: [\n---\n")
    refused("invalid metadata", "scenes", "me/x")
    assert not any(repo.files for repo in hub.repos.values())
