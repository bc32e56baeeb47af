import json
import re
from graphlib import TopologicalSorter

import pytest
from safetensors.torch import load_file, save_file
from transformers import AutoModel

from modeling_rivcot.boxes import round_box
from modeling_rivcot.families import FAMILIES
from modeling_rivcot.limits import InputError
from rivcot import load_model

from ..commands import WITHOUT_US, python, rivcot
from ..stripes import RECORDS, ROWS


def test_overfits_eight_samples_only_with_its_crops(overfit):
    model = AutoModel.from_pretrained(overfit, trust_remote_code=True)
    assert type(model).__module__.startswith("transformers_modules")
    assert model.lm_head.weight is not model.get_input_embeddings().weight
    answers = [list(record.solution.answers) for record in RECORDS]
    traces = model.reason(ROWS, constrained=False)
    assert [trace.answer for trace in traces] == answers
    assert [trace.boxes for trace in traces] == [[round_box(e.box, 2) for e in r.solution.entities] for r in RECORDS]
    blanked = model.reason(ROWS[:6], constrained=False, crops="blank")
    assert sum(trace.answer == answer for trace, answer in zip(blanked, answers, strict=False)) <= 3


@pytest.mark.slow
def test_everything_exported_works_without_our_package(overfit, tmp_path):
    assert rivcot("export", "model", "--model", overfit, "--out", tmp_path / "first") == 0
    assert rivcot("export", "metrics", "--out", tmp_path) == 0
    assert rivcot("build", "scenes", "--train", 2, "--validation", 0, "--test", 0, "--out", tmp_path / "scenes") == 0
    (tmp_path / "scene.png").write_bytes(RECORDS[5].image)
    script = """
import json, shutil, evaluate
from datasets import load_dataset
from transformers import AutoModel

AutoModel.from_pretrained("first", trust_remote_code=True).save_pretrained("second")
shutil.rmtree("first")
model = AutoModel.from_pretrained("second", trust_remote_code=True)
trace = model.reason("scene.png", "Which way do they run?", ["Flat", "Up"])
score = evaluate.load("exam_score").compute(predictions=[trace.answer], references=[["B"]])
boxes = evaluate.load("hungarian_iou").compute(predictions=[trace.boxes], references=[trace.boxes[:1]])
print(json.dumps([trace.tokens, score["exam_score"], boxes["accuracy"], load_dataset("scenes")["train"]["id"][:]]))
"""
    printed = json.loads(python("-c", WITHOUT_US + script, cwd=tmp_path))
    assert printed == [list(load_model(overfit, device="cpu").reason(ROWS[5]).tokens), 1, 1, ["train-0", "train-1"]]


def test_a_checkpoint_that_lacks_a_weight_is_refused(model, tmp_path):
    model.save_pretrained(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    del weights["lm_head.weight"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="lm_head"):
        load_model(tmp_path)


def test_kernels_are_fetched_from_the_hub_only_if_asked_for(model, stock):
    assert not model.use_kernels
    assert type(model).from_pretrained(stock(), use_kernels=True).use_kernels


@pytest.mark.parametrize("family", FAMILIES)
def test_a_checkpoints_code_is_small_and_has_no_import_circle(stock, family, tmp_path):
    load_model(stock(family)).save_pretrained(tmp_path)
    code = {path.stem: path.read_text() for path in tmp_path.glob("*.py")}
    assert len(code) <= 25 and sum(text.count("\n") for text in code.values()) <= 5000
    imports = {name: re.findall(r"(?m)^from \.(\w+) import", text) for name, text in code.items()}
    assert set(TopologicalSorter(imports).static_order()) == code.keys()


@pytest.mark.slow
def test_smolvlm_loads_when_the_other_architectures_cannot_be_imported(stock, tmp_path):
    assert rivcot("export", "model", "--model", stock("idefics3"), "--out", tmp_path / "model") == 0
    (tmp_path / "scene.png").write_bytes(RECORDS[5].image)
    others = [f"transformers.models.{name}.modeling_{name}" for name in FAMILIES if name != "idefics3"]
    script = f"""
sys.modules.update(dict.fromkeys({others}))
from transformers import AutoModel

trace = AutoModel.from_pretrained("model", trust_remote_code=True).reason("scene.png", "Q?", max_new_tokens=3)
print(list(trace.tokens))
"""
    expected = load_model(stock("idefics3"), device="cpu").reason(RECORDS[5].image, "Q?", max_new_tokens=3)
    assert json.loads(python("-c", WITHOUT_US + script, cwd=tmp_path)) == list(expected.tokens)
