"""`CropCollator` and `RivCotTrainer`, as a user's own TRL script uses them."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from datasets import load_dataset
from peft import LoraConfig, PeftModel, get_peft_model
from PIL import ExifTags, Image
from safetensors.torch import load_file
from transformers import AutoModel, AutoModelForImageTextToText
from trl import SFTConfig, SFTTrainer

from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.family_llava import LlavaOnevision
from rivcot import CropCollator, InputError, RivCotTrainer, load_model, train

from ...commands import ROOT, flags, read_rows, rivcot, save_dataset
from ...stripes import RECORDS, ROWS, noise
from ...tiny import FAMILIES, without_recipe

IDS = torch.arange(30)[None]


@pytest.fixture(scope="module")
def bare(stock, tmp_path_factory):
    """A model with no recipe, as the Hub has them."""
    return without_recipe(stock("idefics3"), tmp_path_factory.mktemp("models") / "bare")


@pytest.fixture(scope="module")
def rows(stripes):
    return train_split(stripes)


def train_split(folder):
    return load_dataset(str(folder / "data"))["train"]


def sft_config(folder, **changes):
    settings = {"use_cpu": True, "bf16": False, "remove_unused_columns": False, "max_steps": 2, "logging_steps": 1}
    return SFTConfig(str(folder), **{**settings, "learning_rate": 1e-2, **changes})


def lora(**changes):
    return LoraConfig(**{"target_modules": "all-linear", **changes})


def losses(history):
    return [entry["loss"] for entry in history if "loss" in entry]


def logits(model):
    return model.eval()(input_ids=IDS).logits


@pytest.mark.slow
def test_the_script_of_the_manual(bare, tmp_path, monkeypatch, capsys):
    section = (ROOT / "docs" / "training.md").read_text().partition("## Your own script")[2]
    section = section.replace("HuggingFaceTB/SmolVLM-256M-Instruct", str(bare))
    table, script, sequel = re.findall(r"(?s)```(?:csv|python)\n(.*?)```", section)
    assert len(script.splitlines()) <= 25
    monkeypatch.chdir(tmp_path)
    Path("questions.csv").write_text(table)
    Path("photos").mkdir()
    for number in (1, 2, 3, 4):
        noise(120, 90, number).save(f"photos/{number}.jpg")
    names = {}
    exec(script, names)

    answer = read_rows(tmp_path / "mine.jsonl")[0]["answer"]
    assert capsys.readouterr().out.splitlines()[-1] == ("1.0" if answer == ["B"] else "0.0")
    trained = load_model("run", device="cpu")
    assert trained.recipe == Recipe(min_crop=0.33)
    batch = CropCollator(trained)(list(load_dataset("mine")["train"]))
    assert len(batch["tiles"]) == 4
    assert trained(**batch).loss < load_model(bare, device="cpu")(**batch).loss - 0.01

    adapted = load_file("run/adapter_model.safetensors")
    assert adapted and not [name for name in adapted if "vision" in name]

    exec(sequel, names)
    assert load_model("run-full/checkpoint-1").recipe == Recipe()


def test_all_three_trainers_take_the_same_steps(bare, stripes, rows, tmp_path):
    same = {"max_steps": 3, "per_device_train_batch_size": 4, "train_sampling_strategy": "sequential"}
    same.update(learning_rate=1e-3, logging_steps=1)
    train(model_name_or_path=bare, dataset_name=stripes, output_dir=tmp_path / "command", use_cpu=True, **same)
    expected = losses(json.loads((tmp_path / "command/checkpoint-3/trainer_state.json").read_text())["log_history"])
    assert len(expected) == 3

    model = load_model(bare, device="cpu")
    model.model.vision_model.requires_grad_(False)
    stock = SFTTrainer(model, sft_config(tmp_path / "a", **same), train_dataset=rows, data_collator=CropCollator(model))
    ours = RivCotTrainer(load_model(bare, device="cpu"), sft_config(tmp_path / "b", **same), train_dataset=rows)
    for trainer in (stock, ours):
        trainer.train()
        assert losses(trainer.state.log_history) == pytest.approx(expected, rel=1e-4)
        assert trainer.model.recipe == load_model(tmp_path / "command").recipe == Recipe()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_every_family_gives_the_stock_trainer_our_loss(stock, rows, tmp_path, family):
    model = AutoModelForImageTextToText.from_pretrained(stock(family))
    args = sft_config(tmp_path, per_device_eval_batch_size=8)
    theirs = SFTTrainer(model, args, train_dataset=rows, data_collator=CropCollator(model))
    ours = RivCotTrainer(load_model(stock(family), device="cpu"), args, train_dataset=rows)
    assert theirs.evaluate(rows)["eval_loss"] == pytest.approx(ours.evaluate(rows)["eval_loss"], rel=1e-5)


@pytest.mark.parametrize("adapter", [False, True], ids=["full", "lora"])
@pytest.mark.parametrize("loader", ["ours", "remote", "stock"])
@pytest.mark.slow
def test_what_a_stock_trainer_saves_loads_with_its_recipe(bare, rows, tmp_path, monkeypatch, loader, adapter):
    monkeypatch.chdir(bare.parent)
    if loader == "remote":
        load_model(bare).save_pretrained(tmp_path / "exported")
        model = AutoModel.from_pretrained(tmp_path / "exported", trust_remote_code=True)
    else:
        model = (
            load_model("bare", device="cpu") if loader == "ours" else AutoModelForImageTextToText.from_pretrained(bare)
        )
    collator, before = CropCollator(model, format="crops", min_crop=0.4), logits(model)
    args, peft_config = sft_config(tmp_path / "run"), lora(task_type="CAUSAL_LM") if adapter else None
    trainer = SFTTrainer(model, args, train_dataset=rows, data_collator=collator, peft_config=peft_config)
    trainer.train()
    trainer.save_model()
    assert not torch.allclose(logits(model), before, atol=1e-2)

    monkeypatch.chdir(tmp_path)
    assert rivcot("export", "model", *flags(model="run", out="merged")) == 0
    for folder in ("run", "run/checkpoint-2", "merged"):
        loaded = load_model(folder, device="cpu")
        assert (loaded.recipe, loaded.recipe.format, loaded.recipe.min_crop) == (model.recipe, "crops", 0.4)
        torch.testing.assert_close(logits(loaded), logits(model), rtol=0, atol=1e-4)


def test_an_adapter_on_a_merged_adapter_keeps_both(bare, tmp_path):
    source = bare
    for name in ("first", "second"):
        model = load_model(source, device="cpu")
        source, before = tmp_path / name, logits(model)
        get_peft_model(model, lora(init_lora_weights=False)).save_pretrained(source)
        assert not torch.allclose(logits(model), before, atol=1e-2)
    torch.testing.assert_close(logits(load_model(source, device="cpu")), logits(model), rtol=0, atol=1e-4)

    PeftModel.save_pretrained(get_peft_model(load_model(source, device="cpu"), lora()), source)
    with pytest.raises(InputError, match="no base model other than itself"):
        load_model(source)


@pytest.mark.filterwarnings("ignore:Setting `save_embedding_layers`")
def test_an_adapter_that_never_met_this_package_takes_the_recipe_that_is_given(bare, tmp_path):
    model = AutoModelForImageTextToText.from_pretrained(bare)
    config = lora(target_modules=["up_proj", "embed_tokens"], modules_to_save=["connector"], init_lora_weights=False)
    get_peft_model(model, config).save_pretrained(tmp_path)
    assert not (tmp_path / "config.json").exists()
    loaded = load_model(tmp_path, device="cpu", format="boxes")
    assert loaded.recipe.format == "boxes"
    torch.testing.assert_close(logits(loaded), logits(model), rtol=0, atol=1e-4)


@pytest.mark.parametrize("keys", [{}, {"box_digits": 2}, {"format": "rivcot"}, {"format": "direct"}])
def test_a_stock_model_learns_boxes_unless_told_otherwise(bare, keys):
    model = load_model(bare, **keys)
    labels = CropCollator(model)(ROWS[:1])["labels"]
    assert model.recipe == Recipe(**keys)
    assert ("[0." in model.renderer.decode(labels[labels >= 0].tolist())) == (keys.get("format") != "direct")


def test_a_decoded_picture_is_turned_once(model, tmp_path):
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    noise(90, 50).save(file, "JPEG", exif=exif)
    record = replace(RECORDS[4], image=file.getvalue())
    row = train_split(save_dataset(tmp_path / "turned", train=[record]))[0]
    assert row["image"].size == (50, 90)
    still_tagged = {**row, "image": Image.open(file)}
    encoded, *decoded = (CropCollator(model)([own])["tiles"] for own in (record.to_row(), row, still_tagged))
    for tiles in decoded:
        torch.testing.assert_close([tile["pixels"] for tile in tiles], [tile["pixels"] for tile in encoded])


def test_rows_of_the_wrong_shape_are_explained(model, rows, tmp_path):
    collator = CropCollator(model)
    with pytest.raises(InputError, match="set remove_unused_columns=False"):
        args = sft_config(tmp_path, remove_unused_columns=True)
        SFTTrainer(model, args, train_dataset=rows, data_collator=collator).train()
    for row, cause in [
        ({"image": ROWS[0]["image"], "question": "Why?"}, "or else the columns id, context"),
        ({**ROWS[1], "explanation": "", "steps": []}, "row 1 cannot be trained on: .*no explanation"),
        ({**ROWS[1], "questions": ["9" * 2100]}, r"row 1 needs 2\d+ tokens"),
        ({**ROWS[1], "format_version": 99}, "upgrade rivcot"),
    ]:
        with pytest.raises(InputError, match=cause):
            collator([ROWS[0], row])


def test_a_folder_with_an_adapter_and_a_full_model_is_refused(bare, tmp_path):
    get_peft_model(load_model(bare), lora()).save_pretrained(tmp_path / "run")
    full = load_model(bare, format="boxes")
    full.save_pretrained(tmp_path / "run")
    with pytest.raises(InputError, match=r"adapter_model\.safetensors, and a full model, model\.safetensors"):
        load_model(tmp_path / "run")
    assert rivcot("export", "model", *flags(model=tmp_path / "run", out=tmp_path / "out")) != 0
    for name in ("adapter_model.safetensors", "adapter_config.json"):
        (tmp_path / "run" / name).unlink()
    assert load_model(tmp_path / "run").recipe == full.recipe


def test_a_model_that_kept_its_lora_layers_is_refused(model, rows, tmp_path):
    adapted = get_peft_model(model, lora())
    with pytest.raises(InputError, match="LoRA layers of an earlier run"):
        RivCotTrainer(model, sft_config(tmp_path), train_dataset=rows)
    with pytest.raises(InputError, match="LoRA layers of an earlier run"):
        model.save_pretrained(tmp_path)
    assert not list(tmp_path.iterdir())
    merged = adapted.merge_and_unload()
    merged.save_pretrained(tmp_path)
    torch.testing.assert_close(logits(load_model(tmp_path, device="cpu")), logits(merged))


def test_an_adapter_is_not_saved_over_its_base(bare, rows, tmp_path, tmp_path_factory):
    get_peft_model(load_model(bare), lora(init_lora_weights=False)).save_pretrained(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    model, args = load_model(tmp_path, device="cpu"), sft_config(tmp_path)
    with pytest.raises(InputError, match="save it in another folder"):
        RivCotTrainer(model, args, train_dataset=rows, peft_config=lora())
    elsewhere = sft_config(tmp_path_factory.mktemp("run"))
    ours = RivCotTrainer(load_model(tmp_path, device="cpu"), elsewhere, train_dataset=rows, peft_config=lora())
    with pytest.raises(InputError, match="save it in another folder"):
        ours.save_model(str(tmp_path))
    adapted = get_peft_model(model, lora())
    trainer = SFTTrainer(adapted, args, train_dataset=rows, data_collator=CropCollator(adapted))
    with pytest.raises(InputError, match="save it in another folder"):
        trainer.save_model()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("family", FAMILIES)
def test_a_stock_copy_does_not_run_without_the_pictures(stock, family):
    batch = CropCollator(load_model(stock(family), device="cpu"))(ROWS[:1])
    with pytest.raises(InputError, match="cannot see the pictures"):
        AutoModelForImageTextToText.from_pretrained(stock(family))(**batch)


def test_a_trainer_refuses_a_second_copy_of_the_model(bare, rows, tmp_path):
    collator, args = CropCollator(load_model(bare)), sft_config(tmp_path, dataloader_num_workers=1)
    for copy in (str(bare), load_model(bare, device="cpu")):
        with pytest.raises(InputError, match="not its name or a second copy"):
            SFTTrainer(copy, args, train_dataset=rows, data_collator=collator).train()


@pytest.mark.parametrize("keys", [{"keep_aspect": "false"}, {"min_crop": "0.3"}, {"scene_size": "64"}, {"prompt": 1}])
def test_a_recipe_value_of_the_wrong_type(stock, keys):
    with pytest.raises(InputError, match=f"{next(iter(keys))} must be (True or False|a number|text), not"):
        load_model(stock(), **keys)


def test_other_models_are_refused(model, bare):
    with pytest.raises(InputError, match="give the model itself"):
        CropCollator(str(bare))
    with pytest.raises(InputError, match="Idefics3Model is not supported"):
        CropCollator(AutoModel.from_pretrained(bare))


def test_our_trainer_in_a_script(model, rows, tmp_path, monkeypatch):
    encoded, scored, encode = [], [], LlavaOnevision.encode_image
    monkeypatch.setattr(LlavaOnevision, "encode_image", lambda *args: encoded.extend(args[2]) or encode(*args))
    model.lm_head.register_forward_hook(lambda _, args, output: scored.append(output.shape[:-1].numel()))
    args = SFTConfig(str(tmp_path), use_cpu=True, bf16=False, num_train_epochs=2, learning_rate=1e-2)
    tokenizer = model.renderer.tokenizer
    unusable = rows.map(lambda row: {"answers": [] if row["id"] == "7" else row["answers"]})
    trainer = RivCotTrainer(model, args, train_dataset=unusable, peft_config=lora(), processing_class=tokenizer)
    trainer.train()
    assert (trainer.corpus.skipped, len(encoded)) == (1, 7 + 10)
    assert sum(scored) == 2 * (CropCollator(model)(ROWS[:7])["labels"] >= 0).sum()
    assert not any("lora" in name for name, _ in model.model.vision_tower.named_parameters())
    assert [path.name for path in Path(tmp_path).iterdir()] == ["checkpoint-2"]

    remote = AutoModel.from_pretrained(tmp_path / "checkpoint-2", trust_remote_code=True)
    torch.testing.assert_close(logits(remote), logits(model), rtol=0, atol=1e-4)
    assert remote.reason(ROWS[0], max_new_tokens=8).tokens == model.reason(ROWS[0], max_new_tokens=8).tokens


def test_our_trainer_cuts_nothing_and_refuses_what_it_cannot_do(model, rows, tmp_path):
    long = rows.map(lambda row: {"questions": ["9" * 1200]})
    assert max(RivCotTrainer(model, sft_config(tmp_path), train_dataset=long).train_dataset["length"]) > 1200
    for changes, dataset, cause in [
        ({"max_length": 1100}, long, "the limit is 1100"),
        ({"packing": True}, rows, "packing is not supported"),
        ({"metric_for_best_model": "acuracy"}, rows, "choose from exam_score"),
        ({}, rows.to_iterable_dataset(), "not streamed"),
    ]:
        with pytest.raises(InputError, match=cause):
            RivCotTrainer(model, sft_config(tmp_path, **changes), train_dataset=dataset)
