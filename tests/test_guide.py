"""The manual's own tables and commands, with tiny models in place of the downloaded ones."""

import re
import shlex
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

from rivcot import load_model
from rivcot.commands import Command

from .commands import ROOT, flags, records_of, rivcot
from .stripes import noise


def commands_in(text):
    for block in re.findall(r"(?s)```bash\n(.*?)```", text):
        for line in re.findall(r"(?m)(?:^|; )rivcot ([^;\n]*)", block.replace("\\\n", "")):
            yield shlex.split(line, comments=True)


def test_the_guide(tmp_path, monkeypatch, stock, tiny_detector, hub):
    monkeypatch.chdir(tmp_path)
    guide, base = (ROOT / "docs" / "guide.md").read_text(), stock("idefics3")
    Path("questions.csv").write_text(re.search(r"(?s)```csv\n(.*?)```", guide)[1])
    Path("photos").mkdir()
    for number in (1, 2, 3):
        noise(120, 90, number).save(f"photos/{number}.jpg")
    sizes = dict.fromkeys(["scene_size", "crop_size", "pointer_size", "second_look"], 32)
    smaller = {
        "label": flags(cache="cache", model=base, detector=tiny_detector(), margin=0),
        "train": flags(model_name_or_path=base, use_peft=False, pointer_steps=5, **sizes),
        **dict.fromkeys(["predict", "ask"], flags(max_new_tokens=8)),
    }
    for words in commands_in(guide):
        assert rivcot(*words, *smaller.get(words[0], [])) == 0, words
    assert all("gain" in record.details for record in records_of("labelled"))
    assert load_model("model").recipe.own_locator == "pointer"
    assert list(hub.repos) == [("dataset", "USER/my-questions"), ("model", "USER/my-model")]
    card = ModelCard(hub.repos["model", "USER/my-model"].files["README.md"].decode())
    assert card.data.eval_results and "by our team" in card.text and "model-labelled" in card.text


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_every_command_of_the_manual_is_accepted(page, monkeypatch):
    class Accepted(Exception):
        pass

    def accept(*_):
        raise Accepted

    monkeypatch.setattr(Command, "call", accept)
    monkeypatch.setattr("rivcot.training.run.run_training", accept)
    monkeypatch.setattr("rivcot.training.grpo.arguments.find_reward", str)  # the reader's own module
    for words in commands_in(page.read_text()):
        with pytest.raises(Accepted):
            rivcot(*words)
