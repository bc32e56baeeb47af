"""Files as each format version wrote them. They are never regenerated: every later release must read them."""

import json
import tarfile
from pathlib import Path

import pytest
from PIL import Image
from transformers import AutoModel

from dataset_scripts.reader import open_split
from dataset_scripts.solution import Passage, Solution
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.question import Entity, Question
from rivcot import Translator, load_model
from rivcot.counterfactual.cobra.stored_pairs import stored_pairs

from .commands import rivcot
from .stripes import noise

V1 = Path(__file__).parent / "stored" / "v1"


def test_a_version_1_dataset():
    [record] = open_split(str(V1), "test").records()
    assert (record.id, record.kind, load_picture(record.image).size) == ("007", "pass", (8, 4))
    assert record.question == Question(("One?", "Two?"), ("a", "b", "c"), (2, 1), "You drive.")
    steps = (Passage("A sign", 0), Passage("."))
    assert record.solution == Solution(("A", "C"), "A sign.", (Entity("sign", (0.1, 0.2, 0.3, 0.4)),), steps)


def test_a_version_1_prediction_file(capsys):
    assert rivcot("score", V1 / "predictions.jsonl", "--dataset", V1, "--split", "test", "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["exam_score"], result["box_accuracy"], result["stop_reasons"]) == (1, 1, {"end": 1})


def test_a_version_1_recipe():
    stored = json.loads((V1 / "recipe.json").read_text())
    assert Recipe.from_dict(stored) == Recipe("cot", "{question}", 2, 0.25, 0.1, 256, 128)


def test_a_version_2_recipe():
    stored = json.loads((V1.with_name("v2") / "recipe.json").read_text())
    assert Recipe.from_dict(stored) == Recipe(
        "crops", "{question}\n{scale}", 2, 0.25, 0.1, 256, 128, True, True, "qwen"
    )


def test_a_version_3_recipe():
    stored = json.loads((V1.with_name("v3") / "recipe.json").read_text())
    assert Recipe.from_dict(stored) == Recipe(crop_growth=0.25, locator="pointer", pointer_size=448, second_look=192)


def test_version_1_pairs(capsys):
    folder = V1 / "pairs"
    [pair] = stored_pairs(open_split(str(folder), "test").records(), "pairs")
    assert (pair.question, pair.program) == ("Count the cars.", (("Find", "car"), ("Count", "")))
    assert rivcot("score", folder / "predictions.jsonl", "--dataset", folder, "--split", "test", "--json") == 0
    assert json.loads(capsys.readouterr().out)["counterfactual"]["by_rule"]["replaceEntityClass"]["gap"] == 1


def test_a_version_1_translator():
    programs = Translator.from_pretrained(V1 / "translator").translate([Image.new("RGB", (8, 4))], ["Count the cars."])
    assert programs == [(("Find", "car"), ("Count", ""))]


@pytest.mark.parametrize("version", ["v1", "v2", "v3", "v4"])
def test_a_checkpoint_writes_what_it_wrote_and_so_does_its_export(version, tmp_path):
    with tarfile.open(V1.with_name(version) / "checkpoint.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert rivcot("export", "model", "--model", tmp_path / "checkpoint", "--out", tmp_path / "export") == 0
    exported = AutoModel.from_pretrained(tmp_path / "export", trust_remote_code=True)
    for model in (load_model(tmp_path / "checkpoint", device="cpu"), exported):
        for stored in json.loads((V1.with_name(version) / "traces.json").read_text()):
            trace = model.reason(noise(*stored["size"]), "Which way do they run?", ["Flat", "Up"], max_new_tokens=60)
            assert (trace.text, list(trace.tokens)) == (stored["text"], stored["tokens"])
            assert trace.probabilities == pytest.approx(stored["probabilities"], abs=1e-3)
