"""Defaults that fit the model, and settings that are obeyed or refused."""

from dataclasses import replace

import pytest
import torch
from datasets import Dataset, NamedSplit
from PIL import Image
from trl import SFTConfig

from dataset_scripts.reader import open_split
from dataset_scripts.record import Record, record_features
from dataset_scripts.solution import Solution
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.question import Entity, Question
from rivcot import InputError, RivCotTrainer, load_model
from rivcot.devices import default_dtype
from rivcot.training.arguments import parse_settings
from rivcot.training.fitting import fit_to_data
from rivcot.training.model_setup import prepare_model
from rivcot.training.sources import OpenedSplit

from ...commands import flags, rivcot, save_dataset
from ...stripes import RECORDS, encoded


@pytest.fixture
def train(stock, stripes, tmp_path):
    def run(**changes):
        given = {"model_name_or_path": stock(), "dataset_name": stripes, "output_dir": tmp_path / "run", "max_steps": 1}
        return rivcot("train", *flags(**{**given, **changes}))

    return run


@pytest.mark.parametrize("name", ["pointer_size", "second_look", "pointer_steps", "lora_r", "adapter_dtype"])
def test_a_setting_that_would_do_nothing_is_refused(train, capsys, name):
    assert train(**{name: "float16" if name == "adapter_dtype" else 128}) == 1
    assert f"{name} would do nothing" in capsys.readouterr().err


def test_a_test_split_is_counted_by_build_and_refused_by_train(train, model, tmp_path, capsys):
    (tmp_path / "a.png").write_bytes(RECORDS[0].image)
    (tmp_path / "t.csv").write_text("split,image,question,answer\ntrain,a.png,What?,red\ntest,a.png,Which?,red\n")
    assert rivcot("build", "table", tmp_path / "t.csv", "--out", tmp_path / "data") == 0
    assert "pictures in both train and test: 1" in capsys.readouterr().out
    assert train(dataset_name=tmp_path / "data", dataset_train_split="test") == 1
    assert "is for testing" in capsys.readouterr().err
    rows = Dataset.from_list([RECORDS[0].to_row()], record_features(), split=NamedSplit("test"))
    with pytest.raises(InputError, match="is for testing"):
        RivCotTrainer(model, SFTConfig(str(tmp_path / "own"), bf16=False), train_dataset=rows)


def test_a_max_length_of_1024_is_a_limit_if_it_is_typed(model, tmp_path):
    long = replace(RECORDS[0], question=Question(("9" * 1200,), ("Flat", "Up")))
    rows = Dataset.from_list([long.to_row()], record_features())
    RivCotTrainer(model, SFTConfig(str(tmp_path), bf16=False), train_dataset=rows)
    with pytest.raises(InputError, match="1024"):
        RivCotTrainer(model, SFTConfig(str(tmp_path), bf16=False, max_length=1024), train_dataset=rows)


def test_a_switch_is_not_a_text():
    with pytest.raises(InputError, match="anyres must be True or False"):
        Recipe(anyres="false")


@pytest.mark.parametrize(("family", "side"), [("llava_onevision", 384), ("qwen2_5_vl", 28), ("gemma4", 48)])
def test_the_pointers_config_takes_sizes_that_the_family_reads(stock, family, side):
    model = flags(config="pointer", model_name_or_path=stock(family, hub_tiles=True), dataset_name="any", bf16=False)
    recipe = prepare_model(parse_settings(model)).recipe
    assert recipe.locator == "pointer" and recipe.scene_size % side == recipe.crop_size % side == 0
    with pytest.raises(InputError, match="not 250"):
        prepare_model(parse_settings([*model, "--crop_size", "250"]))


def test_a_full_fine_tune_of_16_bit_weights_keeps_its_small_steps(stock):
    model, ids = load_model(stock(), dtype="bfloat16"), torch.arange(9)[None]
    model.reason(RECORDS[0].to_row(), max_new_tokens=1)
    assert model.dtype == torch.bfloat16
    before, optimiser = model.lm_head.weight.detach().float(), torch.optim.AdamW(model.parameters(), 1e-6)
    model.train()(input_ids=ids, labels=ids).loss.backward()
    optimiser.step()
    assert (model.lm_head.weight != before).float().mean() > 0.9


def test_float16_is_no_default(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda *_: False)
    assert [default_dtype(torch.device(name)) for name in ("cuda", "mps")] == [torch.float32, torch.bfloat16]


def test_an_answer_of_several_lines_is_learnt_and_written(train, tmp_path):
    record = replace(RECORDS[6], question=Question(("Where?",)), solution=Solution(("It is\nplain",)))
    data = save_dataset(tmp_path / "data", train=[record])
    assert train(dataset_name=data, format="direct", prompt="{question}", max_steps=40, learning_rate=4e-3) == 0
    assert load_model(tmp_path / "run").reason(record.to_row()).answer == "It is\nplain"


@pytest.mark.parametrize("mistake", [{"max_length": 20}, {"eval_strategy": "epoch", "dataset_test_split": "absent"}])
def test_a_run_that_is_refused_empties_nothing(stock, stripes, tmp_path, mistake):
    (tmp_path / "notes.txt").write_text("mine")
    run = flags(model_name_or_path=stock(), dataset_name=stripes, output_dir=tmp_path, **mistake)
    assert rivcot("train", *run, "--overwrite") == 1 and [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("box", "typed", "expected"),
    [
        ((0.1, 0.5, 0.7, 0.52), [], (512, 640, 0, 0.2, 0.75, True)),
        ((0.1, 0.5, 0.7, 0.52), ["--crop_size", "384", "--bf16", "false"], (384, 640, 0, 0.2, 0.75, False)),
        ((0.5, 0.5, 0.55, 0.53), [], (256, 448, 192, None, None, True)),
    ],
    ids=["a line", "the user's own", "a small thing"],
)
def test_the_pointers_config_fits_itself_to_the_boxes(stock, tmp_path, caplog, monkeypatch, box, typed, expected):
    monkeypatch.setattr("rivcot.training.fitting.cpu_has_bfloat16", lambda: True)
    solution = Solution(("9",), "It.", (Entity("it", box),))
    record = Record("1", encoded(Image.new("RGB", (600, 1000))), Question(("How much?",)), solution)
    data = save_dataset(tmp_path / "data", train=[record])
    model = flags(config="pointer", model_name_or_path=stock("idefics3", hub_tiles=True), dataset_name=data)
    settings = parse_settings([*model, *typed, "--use_cpu", "true"])
    with caplog.at_level("INFO", "rivcot"):
        fit_to_data(settings, [OpenedSplit("data", open_split(str(data), "train"), *settings.data.copies)])
    names = "crop_size", "pointer_size", "second_look", "min_crop", "pointer_depth"
    assert (*(getattr(settings.recipe, name) for name in names), settings.training.bf16) == expected
    assert "pointer_steps 600" in caplog.text
