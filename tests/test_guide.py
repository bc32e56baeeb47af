"""The guides' own tables and commands, with tiny models in place of the downloaded ones."""

import re
import shlex
from pathlib import Path

from huggingface_hub import ModelCard

from rivcot import load_model

from .commands import ROOT, flags, records_of, rivcot
from .stripes import noise


def follow(page, pictures, base, **labelling):
    guide = (ROOT / "docs" / page).read_text().partition("## Measured")[0]
    Path("questions.csv").write_text(re.search(r"(?s)```csv\n(.*?)```", guide)[1])
    Path(pictures).mkdir()
    for number in (1, 2, 3):
        noise(120, 90, number).save(f"{pictures}/{number}.jpg")
    sizes = dict.fromkeys(["scene_size", "crop_size", "pointer_size", "second_look"], 32)
    smaller = {
        "label": flags(cache="cache", **labelling),
        "train": flags(model_name_or_path=base, use_peft=False, pointer_steps=5, **sizes),
        **dict.fromkeys(["predict", "ask"], flags(**{"max-new-tokens": 8})),
    }
    for line in re.findall(r"(?m)^rivcot (.*)", guide):
        words = shlex.split(line)
        assert rivcot(*words, *smaller.get(words[0], [])) == 0, line


def test_from_answers_alone(tmp_path, monkeypatch, stock, tiny_detector):
    monkeypatch.chdir(tmp_path)
    follow("answers.md", "scans", stock("idefics3"), model=stock("idefics3"), detector=tiny_detector(), margin=0)
    assert all("gain" in record.details for record in records_of("labelled"))
    assert load_model("model").recipe.own_locator == "pointer"


def test_the_guide(tmp_path, monkeypatch, stock, tiny_detector, hub):
    monkeypatch.chdir(tmp_path)
    follow("guide.md", "photos", stock("idefics3"), detector=tiny_detector())
    assert list(hub.repos) == [("dataset", "USER/my-questions"), ("model", "USER/my-model")]
    card = ModelCard(hub.repos["model", "USER/my-model"].files["README.md"].decode())
    assert card.data.eval_results and "by our team" in card.text and "model-labelled, by tiny-owlvit" in card.text
