import json
import math
from random import Random

import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from PIL import Image
from trl import SFTConfig

from dataset_scripts.geometry import iou
from dataset_scripts.record import record_features
from modeling_rivcot.boxes import WHOLE
from modeling_rivcot.limits import InputError
from modeling_rivcot.notation import find_boxes
from modeling_rivcot.pointer import Maps, View
from rivcot import CropCollator, RivCotTrainer, load_model
from rivcot.scoring.grades import grade
from rivcot.training import pointer_practice
from rivcot.training.calibration import UNCALIBRATED, calibration
from rivcot.training.looks import Target
from rivcot.training.pointer_loss import pointing_loss
from rivcot.training.recipes import with_recipe

from ... import marks
from ...commands import ROOT, TORCHRUN, WITHOUT_US, flags, python, read_rows, rivcot, save_dataset
from ...stripes import ROWS as STRIPES
from ...tiny import FAMILIES

UNSEEN = [marks.record(index) for index in range(1000, 1032)]
ROWS = [record.to_row() for record in UNSEEN]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    train = [marks.record(index) for index in range(160)]
    return save_dataset(tmp_path_factory.mktemp("data") / "marks", train=train, test=UNSEEN)


@pytest.fixture(scope="module")
def arguments(stock, stripes):
    def listed(folder, **changes):
        defaults = {
            "model_name_or_path": stock("idefics3"),
            "dataset_name": stripes,
            "prompt": "{question}",
            "locator": "pointer",
            "pointer_size": 80,
            "second_look": 32,
            "pointer_steps": 2,
            "max_steps": 2,
            "per_device_train_batch_size": 4,
            "learning_rate": 4e-3,
            "use_cpu": True,
        }
        if changes.get("locator") == "written":
            del defaults["pointer_size"], defaults["second_look"], defaults["pointer_steps"]
        return flags(**{**defaults, **changes}, output_dir=folder)

    return listed


@pytest.fixture(scope="module")
def learnt(arguments, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "pointer"
    steps = {"max_steps": 160, "pointer_steps": 200, "per_device_train_batch_size": 8, "save_strategy": "no"}
    assert rivcot("train", *arguments(folder, dataset_name=data, second_look=48, **steps)) == 0
    return folder


@pytest.fixture(scope="module")
def traces(learnt):
    return load_model(learnt, device="cpu").reason(ROWS)


def weights(folder):
    return load_model(folder, device="cpu").state_dict()


def of_kind(traces, *kinds):
    return [(trace, record) for trace, record in zip(traces, UNSEEN, strict=True) if record.kind in kinds]


@pytest.mark.slow
def test_it_tells_left_from_right_on_unseen_pictures(traces):
    asked = of_kind(traces, "left", "right")
    assert (
        sum(iou(trace.boxes[0], record.solution.entities[0].box) >= 0.5 for trace, record in asked) >= 14 < len(asked)
    )


@pytest.mark.slow
def test_it_looks_at_each_thing_of_a_name_once_and_at_nothing_where_nothing_is_needed(traces):
    def found(trace, record):
        gold = [entity.box for entity in record.solution.entities]
        return len(trace.boxes) == len(gold) and all(max(iou(box, own) for own in trace.boxes) >= 0.5 for box in gold)

    assert sum(found(*pair) for pair in of_kind(traces, "all")) >= 7
    assert not any(trace.crops for trace, _ in of_kind(traces, "none"))


def test_the_text_holds_the_boxes_and_the_model_reads_no_digit(learnt, traces):
    renderer = load_model(learnt, device="cpu").renderer
    for trace, _ in of_kind(traces, "left", "all"):
        assert [box.corners for box in find_boxes(trace.text)] == trace.boxes != []
        assert not any(character.isdigit() for character in renderer.decode(trace.tokens))
        assert all(0 < step.confidence < 1 for step in trace.steps[:-1])


def test_it_says_so_where_the_thing_is_absent(learnt):
    model, events = load_model(learnt, device="cpu"), []
    assert model.recipe.least_confidence > 0
    trace = model.reason(Image.new("RGB", marks.SIZE, "white"), "Which left?", ["Flat", "Up"], stream=events.append)
    assert (trace.answer, trace.boxes, trace.crops, trace.stop_reason) == (None, [], (), "no_match")
    assert "".join(events).strip() == trace.text and trace.text.endswith("mark [not found].")
    assert not grade([{"id": "1000", **trace.to_dict()}], UNSEEN[:1]).grades[0].given


def test_calibration_recovers_a_known_curve():
    rng = Random(0)
    found = [(logit := rng.uniform(-6, 6), rng.random() < 1 / (1 + math.exp(1 - 0.5 * logit))) for _ in range(4000)]
    fitted = calibration(found)
    assert (fitted["confidence_scale"], fitted["confidence_shift"]) == pytest.approx((0.5, -1), abs=0.1)
    assert calibration([(-logit, right) for logit, right in found]) == UNCALIBRATED


def test_the_head_may_choose_any_place_where_the_answer_is_printed():
    grid, line, again = torch.zeros(10, 20, 1), (0.1, 0.2, 0.9, 0.3), (0.1, 0.7, 0.9, 0.8)

    def loss(row, column, *elsewhere):
        logits = torch.full((200,), -9.0).index_fill(0, torch.tensor(20 * row + column), 3)
        maps = Maps(logits, logits, torch.tensor([line] * 100 + [again] * 100), torch.tensor(-9.0))
        return float(pointing_loss(lambda *_: maps, grid, None, View(WHOLE, None), Target(line, (), (), elsewhere)))

    assert loss(2, 4) == pytest.approx(loss(2, 10), abs=0.05)
    assert loss(7, 4, again) == pytest.approx(loss(2, 4, again), abs=0.2) and loss(7, 4) > loss(7, 4, again) + 5


def test_a_batch_gives_the_results_of_one_question_at_a_time(learnt, traces):
    model = load_model(learnt, device="cpu")
    for row, batched in zip(ROWS[:12], traces, strict=False):
        alone = model.reason(row)
        assert (alone.answer, alone.tokens) == (batched.answer, batched.tokens)
        assert alone.boxes == [
            pytest.approx(box, abs=1.1e-3) for box in batched.boxes
        ]  # a last digit may round either way
        assert alone.probabilities == pytest.approx(batched.probabilities, abs=1e-3)
        sure, also = ([step.confidence for step in own.steps[:-1]] for own in (alone, batched))
        assert sure == pytest.approx(also, abs=1e-3)


def test_predictions_hold_confidences_and_are_scored_as_any_other(learnt, data, traces, tmp_path, capsys):
    assert rivcot("predict", data, *flags(split="test", model=learnt, out=tmp_path / "p.jsonl")) == 0
    first = read_rows(tmp_path / "p.jsonl")[0]
    assert first["text"] == traces[0].text and first["confidences"] == [round(traces[0].steps[0].confidence, 3)]
    assert rivcot("score", tmp_path / "p.jsonl", *flags(dataset=data, split="test")) == 0


@pytest.mark.slow
def test_an_exported_folder_points_without_our_package(learnt, traces, tmp_path):
    assert rivcot("export", "model", "--model", learnt, "--out", tmp_path / "model") == 0
    (tmp_path / "marks.png").write_bytes(UNSEEN[1].image)
    script = """
import json
from transformers import AutoModel, pipeline

model = AutoModel.from_pretrained("model", trust_remote_code=True)
reasoned = model.reason("marks.png", "Which right?", ["Flat", "Up"])
parts = [{"type": "image", "url": "marks.png"}, {"type": "text", "text": "Which right? (A) Flat (B) Up."}]
pipe = pipeline("image-text-to-text", model="model", trust_remote_code=True)
piped = pipe(text=[{"role": "user", "content": parts}])[0]["generated_text"][-1]["content"]
print(json.dumps([reasoned.text, piped.strip()]))
"""
    assert json.loads(python("-c", WITHOUT_US + script, cwd=tmp_path)) == [traces[1].text] * 2


def test_a_server_is_refused_before_it_is_called(learnt, data, tmp_path, capsys):
    asked = flags(split="test", model=learnt, out=tmp_path / "p.jsonl")
    assert rivcot("predict", data, *asked, "--base-url", "http://127.0.0.1:1/v1") == 1
    assert "places its boxes with the pointer" in capsys.readouterr().err


@pytest.mark.parametrize("killed_in", ["training", "practice"])
@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights(arguments, monkeypatch, tmp_path, killed_in):
    changes = {"max_steps": 5, "save_steps": 2, "pointer_steps": 4, "use_peft": killed_in == "practice", "zoom": 0.2}
    assert rivcot("train", *arguments(tmp_path / "unbroken", **changes)) == 0
    owner, name = (RivCotTrainer, "training_step") if killed_in == "training" else (pointer_practice, "pointing_loss")
    step, calls = getattr(owner, name), iter(range(3 if killed_in == "training" else 20))

    def dying(*args):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return step(*args)

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, dying)
        assert rivcot("train", *arguments(tmp_path / "broken", **changes)) == 130
    assert rivcot("train", *arguments(tmp_path / "broken", **changes)) == 0
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "unbroken"), rtol=0, atol=0)


@pytest.mark.slow
def test_two_processes_train_it_although_some_batches_have_no_box(arguments, tmp_path):
    changes = {"per_device_train_batch_size": 1, "max_steps": 4, "vision_learning_rate": 1e-4}
    python(*TORCHRUN, ROOT / "train_sft.py", *arguments(tmp_path / "run", **changes))
    assert load_model(tmp_path / "run").recipe.own_locator == "pointer"


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_every_family_stores_the_pointer_that_it_has_trained(family, stock, tmp_path):
    model = with_recipe(load_model(stock(family), device="cpu"), {"locator": "pointer", "pointer_size": 64})
    untrained = {name: value.clone() for name, value in model.pointer.state_dict().items()}
    trainer = RivCotTrainer(
        model,
        SFTConfig(tmp_path, max_steps=1, use_cpu=True, bf16=False, save_strategy="no"),
        train_dataset=Dataset.from_list([STRIPES[0], STRIPES[6]], record_features()),
        peft_config=LoraConfig(target_modules="all-linear"),
        pointer_steps=2,
    )
    trainer.train()
    trainer.save_model()
    stored = load_model(tmp_path, device="cpu").pointer.state_dict()
    torch.testing.assert_close(stored, model.pointer.modules_to_save["default"].state_dict(), rtol=0, atol=0)
    assert not any(torch.equal(stored[name], untrained[name]) for name in untrained)


def test_a_run_says_how_long_it_will_take(arguments, tmp_path, capsys):
    assert rivcot("train", *arguments(tmp_path / "run", max_steps=7)) == 0
    assert capsys.readouterr().err.count("By its first steps, this run will take about") == 1


def test_training_on_with_written_boxes_drops_the_pointer(learnt, arguments, tmp_path):
    assert rivcot("train", *arguments(tmp_path / "run", model_name_or_path=learnt, locator="written")) == 0
    assert not any(name.startswith("pointer.") for name in weights(tmp_path / "run"))


def test_ways_of_training_that_would_lose_the_pointer_are_refused(stock):
    with pytest.raises(InputError, match="use RivCotTrainer"):
        CropCollator(load_model(stock()), locator="pointer")(ROWS[:1])
    adapted = get_peft_model(load_model(stock()), LoraConfig(target_modules=["q_proj"]))
    with pytest.raises(InputError, match="saved without the pointer"):
        CropCollator(adapted, locator="pointer")
