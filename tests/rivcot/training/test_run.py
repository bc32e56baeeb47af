import json
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel

from modeling_rivcot.family_llava import LlavaOnevision
from modeling_rivcot.limits import InputError
from rivcot import CropCollator, load_model
from rivcot.resources import resource
from rivcot.training.arguments import parse_settings
from rivcot.training.trainer import RivCotTrainer

from ...commands import ROOT, TORCHRUN, flags, python, rivcot, save_dataset
from ...stripes import RECORDS, ROWS
from ...tiny import FAMILIES

pytestmark = pytest.mark.slow

ADAPTER = "adapter_model.safetensors"


@pytest.fixture
def arguments(stock, stripes, tmp_path):
    def listed(name="run", **changes):
        defaults = {
            "model_name_or_path": stock(),
            "dataset_name": stripes,
            "output_dir": tmp_path / name,
            "prompt": "{question}",
            "max_steps": 2,
            "per_device_train_batch_size": 2,
            "learning_rate": 1e-3,
            "use_cpu": True,
        }
        return flags(**{**defaults, **changes})

    return listed


@pytest.fixture
def train(arguments, tmp_path):
    def run(name="run", **changes):
        assert rivcot("train", *arguments(name, **changes)) == 0
        return tmp_path / name

    return run


def weights(folder):
    return load_model(folder, device="cpu").state_dict()


def moved(before, after):
    return {key: (after[key] - value).abs().max().item() for key, value in weights(before).items()}


def capture_trainers(monkeypatch):
    trainers, original = [], RivCotTrainer.train
    monkeypatch.setattr(RivCotTrainer, "train", lambda self, **kw: trainers.append(self) or original(self, **kw))
    return trainers


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("lora", [False, True])
def test_every_family_learns_and_reloads_through_remote_code(train, stock, family, lora):
    folder = train(model_name_or_path=stock(family), use_peft=lora, box_digits=2, activation_checkpointing=True)
    model = AutoModel.from_pretrained(folder, trust_remote_code=True)
    changed = {key for key, step in moved(stock(family), model.state_dict()).items() if step}
    assert any(key.endswith(("layers.0.mlp.up_proj.weight", "layers.0.feed_forward.w3.weight")) for key in changed)
    assert not any(key.startswith(model.renderer.family.tower) for key in changed)
    assert (model.recipe.box_digits, model.recipe.prompt, (folder / ADAPTER).exists()) == (2, "{question}", lora)
    installed = load_model(folder, device="cpu")
    assert model.reason(ROWS[0], max_new_tokens=8).tokens == installed.reason(ROWS[0], max_new_tokens=8).tokens
    batch = CropCollator(installed)(ROWS)
    assert model(**batch).loss < load_model(stock(family), device="cpu")(**batch).loss - 0.02


def test_the_tower_has_its_own_learning_rate(train, stock):
    # Adam's first step moves a weight by its learning rate.
    steps = moved(stock(), weights(train(max_steps=1, vision_learning_rate=1e-5)))
    tower = {key for key in steps if "vision_tower" in key}
    assert max(steps[key] for key in tower) == pytest.approx(1e-5, rel=0.05)
    assert steps["model.multi_modal_projector.linear_1.weight"] == pytest.approx(1e-3, rel=0.05)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_frozen_tower_encodes_each_picture_once(train, monkeypatch, workers):
    tiles, encode = [], LlavaOnevision.encode_image
    monkeypatch.setattr(
        LlavaOnevision, "encode_image", lambda self, model, pixels: tiles.extend(pixels) or encode(self, model, pixels)
    )
    cached = train("cached", max_steps=-1, num_train_epochs=3, dataloader_num_workers=workers)
    assert len(tiles) == 7 + 10  # two questions share a scene
    plain = train("plain", max_steps=-1, num_train_epochs=3, cache_features=False)
    assert len(tiles) >= 4 * 17
    torch.testing.assert_close(weights(cached), weights(plain), rtol=0, atol=1e-4)
    assert not (cached / "_cache").exists()


@pytest.mark.parametrize("changes", [{"vision_learning_rate": 1e-4}, {"use_peft": True}], ids=["full", "lora"])
def test_a_killed_run_resumes_to_the_same_weights(train, arguments, monkeypatch, tmp_path, capsys, changes):
    changes = {**changes, "max_steps": 11, "save_steps": 3, "zoom": 0.2, "shuffle_options": 0.5}
    unbroken = train("unbroken", **changes)
    step = RivCotTrainer.training_step

    def dying(self, *args):
        if self.state.global_step == 8:
            raise KeyboardInterrupt
        return step(self, *args)

    with monkeypatch.context() as patch:
        patch.setattr(RivCotTrainer, "training_step", dying)
        assert rivcot("train", *arguments("broken", **changes)) == 130
    (tmp_path / "broken" / "checkpoint-9").mkdir()  # as a kill in the middle of saving leaves one
    resumed = train("broken", **changes)
    assert "checkpoint-6" in capsys.readouterr().err
    torch.testing.assert_close(weights(resumed), weights(unbroken), rtol=0, atol=0)


def test_two_processes_give_the_weights_of_one(train, arguments, stock, tmp_path):
    changes = {"max_steps": 5, "vision_learning_rate": 1e-4, "optim": "sgd", "learning_rate": 0.1, "copies": 3}
    one = weights(train("one", per_device_train_batch_size=2, gradient_accumulation_steps=2, **changes))
    log = python(*TORCHRUN, ROOT / "train_sft.py", *arguments("two", **changes), stream="stderr")
    assert "Processes: 2." in log
    assert max(moved(stock(), one).values()) > 1e-3
    torch.testing.assert_close(weights(tmp_path / "two"), one, rtol=0, atol=1e-6)


@pytest.mark.parametrize("tied", [True, False])
def test_a_merge_gives_the_adapters_logits(train, stock, monkeypatch, tmp_path, tied):
    trainers = capture_trainers(monkeypatch)
    adapter = train(model_name_or_path=stock(tied=tied), use_peft=True, learning_rate=1e-2)
    assert rivcot("export", "model", "--model", adapter, "--out", tmp_path / "merged") == 0
    trained, ids = trainers[0].core.eval(), torch.arange(30)[None]
    expected = trained(input_ids=ids).logits
    for folder in (adapter, tmp_path / "merged"):
        model = AutoModel.from_pretrained(folder, trust_remote_code=True)
        torch.testing.assert_close(model(input_ids=ids).logits, expected, rtol=0, atol=1e-4)
        assert (model.lm_head.weight is model.get_input_embeddings().weight) == tied
    assert not torch.allclose(load_model(stock(tied=tied), device="cpu")(input_ids=ids).logits, expected, atol=1e-2)


def test_an_adapter_with_a_renamed_key_is_refused(train, arguments, capsys):
    folder = train(use_peft=True)
    for path in (folder / ADAPTER, folder / "checkpoint-2" / ADAPTER):
        tensors = load_file(path)
        tensors["renamed.lora_A.weight"] = tensors.pop(next(iter(tensors)))
        save_file(tensors, path)
    with pytest.raises(InputError, match=r"renamed\.lora_A\.weight is unexpected"):
        load_model(folder)
    assert rivcot("train", *arguments(use_peft=True, overwrite=True)) == 1
    assert "does not fit" in capsys.readouterr().err


def test_fsdp_is_refused_where_it_would_silently_not_shard(arguments, monkeypatch, capsys):
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    assert rivcot("train", *arguments()) == 1
    assert "FSDP needs GPUs" in capsys.readouterr().err


def test_qlora(train, stock, monkeypatch):
    trainers = capture_trainers(monkeypatch)
    folder = train(use_peft=True, load_in_4bit=True, adapter_dtype="float16")
    quantised = [name for name, module in trainers[0].core.named_modules() if hasattr(module, "quant_state")]
    assert quantised and not any("vision_tower" in name for name in quantised)
    assert (folder / ADAPTER).stat().st_mode == (folder / "config.json").stat().st_mode
    assert {tensor.dtype for tensor in load_file(folder / ADAPTER).values()} == {torch.float16}
    assert max(moved(stock(), weights(folder)).values()) > 0


def test_a_length_limit_names_the_row_before_training(arguments, monkeypatch, capsys, model):
    trainers = capture_trainers(monkeypatch)
    assert rivcot("train", *arguments(max_length=200)) == 1
    message = capsys.readouterr().err
    needed = int(message.split(" needs ")[1].split()[0])
    assert ("row 4 " in message or "row 5 " in message) and not trainers
    assert rivcot("train", *arguments(max_length=needed - 1)) == 1
    assert rivcot("train", *arguments(max_length=needed)) == 0


def test_long_rows_are_not_cut_by_default(train, tmp_path, capsys):
    long = replace(RECORDS[0], question=replace(RECORDS[0].question, parts=("9" * 1200,)))
    train(dataset_name=save_dataset(tmp_path / "long", train=[long]), max_steps=1)
    assert "The longest sample has 1,3" in capsys.readouterr().err


def test_unusable_rows_are_named_and_counted(train, tmp_path, capsys):
    unexplained = replace(RECORDS[1], solution=replace(RECORDS[1].solution, explanation="", steps=()))
    rows = [RECORDS[0], unexplained, replace(RECORDS[2], image=b"junk")]
    folder = train(dataset_name=save_dataset(tmp_path / "data", train=rows, validation=rows[:1]), eval_strategy="epoch")
    printed = capsys.readouterr()
    for words in ("row 1 ", "no explanation", "row 2 ", "corrupt", "Rows skipped: 2", "Estimated memory", "eval_loss"):
        assert words in printed.err
    assert printed.out == f"Saved {folder} at step 2.\n"
    assert "| rows skipped | 2 |" in (folder / "README.md").read_text()


def test_another_run_is_not_overwritten(train, arguments, capsys, tmp_path):
    folder = train(hub_token="hf_secret")
    assert "hf_secret" not in (folder / "run.json").read_text()
    before = (folder / "model.safetensors").read_bytes()
    assert rivcot("train", *arguments(learning_rate=0.5)) == 1
    assert "other settings (learning_rate)" in capsys.readouterr().err
    assert (folder / "model.safetensors").read_bytes() == before
    shutil.copytree(folder, tmp_path / "foreign", ignore=shutil.ignore_patterns(".rivcot-files.json"))
    assert rivcot("train", *arguments("foreign")) == 1
    train(max_steps=3, resume_from_checkpoint=folder / "checkpoint-2")
    assert json.loads((folder / "checkpoint-3" / "trainer_state.json").read_text())["global_step"] == 3


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": "circles"}, "unknown format"),
        ({"packing": True}, "packing"),
        ({"scene_size": 64}, "32 pixels only"),
        ({"lerning_rate": 1}, "lerning_rate"),
        ({"config": "gone.yaml"}, "built-in configs"),
        ({"model_name_or_path": "gone"}, "no model folder"),
        ({"use_peft": True, "lora_target_modules": "nothing"}, "match no"),
        ({"load_in_4bit": True}, "use_peft"),
        # These come before the model is looked for.
        ({"report_to": "wanbd", "model_name_or_path": "gone"}, "report_to: wanbd is not supported"),
        ({"report_to": "clearml", "model_name_or_path": "gone"}, "requires 'clearml' to be installed"),
        ({"metric_for_best_model": "acuracy", "model_name_or_path": "gone"}, "choose from exam_score, loss"),
        ({"metric_for_best_model": "exam_score", "model_name_or_path": "gone"}, "set eval_strategy"),
        ({"metric_for_best_model": "exam_score", "eval_strategy": "epoch", "fsdp": True}, "not FSDP or DeepSpeed"),
    ],
)
def test_bad_settings(arguments, capsys, changes, cause):
    assert rivcot("train", *arguments(**changes)) == 1
    assert cause in capsys.readouterr().err


def test_a_typo_in_a_config_is_named(arguments, tmp_path, capsys):
    (tmp_path / "my.yaml").write_text("learning_rat: 1e-4")
    assert rivcot("train", *arguments(config=tmp_path / "my.yaml")) == 1
    assert "learning_rat; did you mean learning_rate?" in capsys.readouterr().err


@pytest.mark.parametrize("config", sorted(path.stem for path in resource("configs").glob("*.yaml")))
def test_shipped_configs_parse_and_flags_override_them(config):
    settings = parse_settings(["--config", config, "--seed", "7"])
    assert (settings.training.seed, settings.recipe.format) == (7, None if "grpo" in config else "rivcot")


def test_a_run_of_checkpoint_version_1_resumes_on_its_squares(stock, stripes, tmp_path):
    def edit(path, change):
        path.write_text(json.dumps(change(json.loads(path.read_text()))))

    def version_1(config):
        recipe = {key: value for key, value in config["rivcot"].items() if key not in ("keep_aspect", "notation")}
        return {**config, "rivcot": {**recipe, "format_version": 1}}

    base, run = shutil.copytree(stock("qwen3_vl"), tmp_path / "base"), tmp_path / "run"
    edit(base / "config.json", lambda config: {**config, "rivcot": None})
    command = flags(
        model_name_or_path=base, dataset_name=stripes, output_dir=run, scene_size=32, max_steps=2, save_steps=1
    )
    assert rivcot("train", *command) == 0
    assert load_model(run).recipe.keep_aspect
    shutil.rmtree(run / "checkpoint-2")
    (run / "model.safetensors").unlink()  # so that the run is not finished
    edit(run / "checkpoint-1" / "config.json", version_1)
    assert rivcot("train", *command) == 0
    assert not load_model(run).recipe.keep_aspect
