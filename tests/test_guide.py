"""The guide's own table and commands, with tiny models in place of the downloaded ones."""

import re
import shlex
from pathlib import Path

from huggingface_hub import ModelCard

from .commands import ROOT, flags, rivcot
from .stripes import noise


def test_the_guide(tmp_path, monkeypatch, stock, tiny_detector, hub):
    guide = (ROOT / "docs" / "guide.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("questions.csv").write_text(re.search(r"(?s)```csv\n(.*?)```", guide)[1])
    Path("photos").mkdir()
    for number in (1, 2, 3):
        noise(120, 90, number).save(f"photos/{number}.jpg")
    sizes = dict.fromkeys(["scene_size", "crop_size", "pointer_size", "second_look"], 32)
    smaller = {
        "label": flags(detector=tiny_detector(), cache="cache"),
        "train": flags(model_name_or_path=stock("idefics3"), use_peft=False, **sizes),
        "predict": flags(**{"max-new-tokens": 8}),
    }
    for line in re.findall(r"(?m)^rivcot (.*)", guide):
        words = shlex.split(line)
        assert rivcot(*words, *smaller.get(words[0], [])) == 0, line

    assert list(hub.repos) == [("dataset", "USER/my-questions"), ("model", "USER/my-model")]
    card = ModelCard(hub.repos["model", "USER/my-model"].files["README.md"].decode())
    assert card.data.eval_results and "by our team" in card.text and "model-labelled, by tiny-owlvit" in card.text
