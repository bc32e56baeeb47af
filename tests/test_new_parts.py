"""A locator, a notation, a family and a source, each added to a copy of the source as one file and one line."""

import json
import shutil

import pytest
from transformers import AutoConfig, LlavaNextConfig, LlavaNextForConditionalGeneration

from .commands import ROOT, python
from .stripes import noise
from .tiny import without_recipe

pytestmark = pytest.mark.slow

LOCATOR = """
from modeling_rivcot.locator import Attempt, Region, as_given

from .untrained import Untrained


class Middle(Untrained):
    def search(self, asked):
        box = 0.25, 0.25, 0.75, 0.75
        return as_given(Attempt((Region(box, "middle", window=box),)))
"""
NOTATION = """
import re

from .notation import BRACKETED, PaperNotation


class Braces(PaperNotation):
    pattern, opener = re.compile("{" + BRACKETED), "{["

    def write(self, box):
        return "{" + super().write(box)
"""
FAMILY = """
from .family_llava import Llava15


class LlavaNext(Llava15):
    first_user = "Human: "
"""
SOURCE = """
from dataclasses import dataclass
from pathlib import Path

from dataset_scripts.record import Record
from dataset_scripts.solution import Passage, Solution
from modeling_rivcot.question import Entity, Question

from ..outputs.settings import WritesFolder
from ..settings import setting
from .builds import write_built


@dataclass(frozen=True)
class OnePhoto(WritesFolder):
    "One question about a photo."

    photo_file: Path = setting(help="the photo")
    out: Path = setting(Path("one"), "the dataset's folder")

    def build(self):
        solution = Solution(("noise",), "It.", (Entity("it", (0.1, 0.1, 0.5, 0.5)),), (Passage("It", 0), Passage(".")))
        record = Record("1", self.photo_file.read_bytes(), Question(("What?",)), solution)
        return write_built(self.out, {"train": [record]}, "table.md", {}, file="photo", credit=None, licence=None)
"""
# The new file and its text; the file with the table of its kind, that table's first entry, and the new one.
PARTS = [
    ("rivcot/locators/middle.py", LOCATOR, "__init__.py", '"auto":', '"middle": "middle.Middle"'),
    ("modeling_rivcot/notation_braces.py", NOTATION, "notation.py", '"paper":', '"braces": "notation_braces.Braces"'),
    ("modeling_rivcot/family_next.py", FAMILY, "families.py", '"idefics3":', '"llava_next": "family_next.LlavaNext"'),
    ("rivcot/data/one_photo.py", SOURCE, "command.py", '"table":', '"one-photo": "data.one_photo.OnePhoto"'),
]
SCRIPT = """
import json
from transformers import AutoModel
import rivcot
from rivcot.cli import main

assert main("build one-photo --photo-file photo.png".split()) == 0
assert main("ask photo.png What? --model next --locator middle --max-new-tokens 2 --json".split()) == 0
sizes = dict(max_steps=1, scene_size=32, notation="braces", save_strategy="no")
rivcot.train(model_name_or_path="next", dataset_name="one", output_dir="run", **sizes)
model = AutoModel.from_pretrained("run", trust_remote_code=True)
trace = model.reason("photo.png", "What?", max_new_tokens=2)
print(json.dumps([model.renderer.decode(trace.tokens), model.recipe.box_notation.write((0, 0, 1, 1))]))
"""


def test_one_of_each(stock, tmp_path):
    for name in ("rivcot", "modeling_rivcot", "dataset_scripts", "evaluate_metrics", "cards", "configs"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("starter"))
    for name, text, table, first, entry in PARTS:
        (new := tmp_path / name).write_text(text)
        new.with_name(table).write_text(new.with_name(table).read_text().replace(first, f"{entry}, {first}", 1))
    llava = AutoConfig.from_pretrained(folder := without_recipe(stock("llava"), tmp_path / "next"))
    shared = {name: getattr(llava, name) for name in ("text_config", "vision_config", "image_token_index")}
    LlavaNextForConditionalGeneration(LlavaNextConfig(**shared)).save_pretrained(folder)
    noise(60, 40).save(tmp_path / "photo.png")

    asked, (conversation, box) = map(json.loads, python("-c", SCRIPT, cwd=tmp_path).splitlines()[-2:])
    assert [(crop["locator"], crop["region"]) for crop in asked["crops"]] == [("middle", [0.25, 0.25, 0.75, 0.75])]
    assert "Human:" in conversation and box == "{[0.000, 0.000, 1.000, 1.000]"
