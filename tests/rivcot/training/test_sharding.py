"""The shipped accelerate configs, launched on two CPU processes."""

import json
import socket
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from rivcot import InputError, RivCotTrainer, load_model, train
from rivcot.training.arguments import TrainConfig

from ...commands import ROOT, python

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).with_name("sharded_runs.py")


def launch(config, runs):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = ["-m", "accelerate.commands.launch", "--config_file", ROOT / "configs" / "accelerate" / config]
    launcher += ["--num_processes", 2, "--mixed_precision", "no", "--main_process_ip", "127.0.0.1"]
    python(*launcher, "--main_process_port", port, SCRIPT, json.dumps(runs, default=str))


def weights(folder):
    return load_model(folder, device="cpu").state_dict()


def whole_and_resumed(folder, **settings):
    common = {"max_steps": 4, "save_steps": 2, "per_device_train_batch_size": 1, "bf16": False, "dtype": "float32"}
    common.update(learning_rate=1e-3, vision_learning_rate=1e-4, activation_checkpointing=True, **settings)
    resuming = {"resume_from_checkpoint": folder / "whole" / "checkpoint-2"}
    return [{**common, "output_dir": folder / "whole"}, {**common, **resuming, "output_dir": folder / "resumed"}]


def check(folder, run):
    whole, before = weights(folder / "whole"), weights(run["model_name_or_path"])
    torch.testing.assert_close(weights(folder / "resumed"), whole, rtol=0, atol=0)
    alone = train(**{**run, "output_dir": folder / "alone", "per_device_train_batch_size": 2, "use_cpu": True})
    model = load_model(alone.output_dir, device="cpu")
    for part in (model.renderer.family.tower, model.renderer.family.language):
        keys = [key for key in whole if key.startswith(part)]
        expected = torch.cat([(model.state_dict()[key] - before[key]).flatten() for key in keys])
        moved = torch.cat([(whole[key] - before[key]).flatten() for key in keys])
        assert (moved - expected).norm() < 0.02 * expected.norm()


def test_fsdp_trains_as_one_process_does_and_resumes(stock, stripes, tmp_path):
    cases = {
        "llava": {"model_name_or_path": stock()},
        "tied": {"model_name_or_path": stock("idefics3", tied=True), "crop_size": 16},
        "lora": {
            "model_name_or_path": stock("qwen3_vl"),
            "crop_size": 16,
            "keep_aspect": True,
            "use_peft": True,
            "lora_dropout": 0.0,
        },
    }
    runs = {name: whole_and_resumed(tmp_path / name, dataset_name=stripes, **case) for name, case in cases.items()}
    pointing = {
        "locator": "pointer",
        "pointer_size": 64,
        "second_look": 32,
        "pointer_steps": 6,
        "dataset_name": stripes,
    }
    pointers = {
        name: whole_and_resumed(tmp_path / name, model_name_or_path=stock("idefics3"), use_peft=adapts, **pointing)
        for name, adapts in (("pointer", False), ("pointer-lora", True))
    }
    launch("fsdp.yaml", [run for pair in (runs | pointers).values() for run in pair])
    for name in pointers:
        whole, unpractised = weights(tmp_path / name / "whole"), weights(tmp_path / name / "whole/checkpoint-4")
        torch.testing.assert_close(weights(tmp_path / name / "resumed"), whole, rtol=0, atol=0)
        moved = {key for key in whole if not torch.equal(whole[key], unpractised[key])}
        assert moved == {key for key in whole if key.startswith("pointer.")}
        assert not torch.equal(
            unpractised["pointer.query.weight"], weights(tmp_path / name / "whole/checkpoint-2")["pointer.query.weight"]
        )
    for name, pair in runs.items():
        check(tmp_path / name, pair[0])


@pytest.mark.skipif(not find_spec("deepspeed"), reason="needs the extra `deepspeed`")
def test_zero3_trains_as_one_process_does_and_resumes(stock, stripes, tmp_path):
    runs = whole_and_resumed(tmp_path, dataset_name=stripes, model_name_or_path=stock())
    launch("deepspeed_zero3.yaml", runs)
    check(tmp_path, runs[0])


def test_without_a_launcher_one_of_two_gpus_trains(stock, stripes, tmp_path, monkeypatch, caplog):
    set_up = TrainConfig.__post_init__

    def with_two_gpus(args):
        set_up(args)
        args._n_gpu = 2

    monkeypatch.setattr(TrainConfig, "__post_init__", with_two_gpus)
    run = {"num_train_epochs": 1, "per_device_train_batch_size": 2, "use_cpu": True}
    assert train(model_name_or_path=stock(), dataset_name=stripes, output_dir=tmp_path, **run).steps == 4
    assert "one of 2 GPUs" in caplog.text and "torchrun --nproc_per_node 2" in caplog.text


@pytest.mark.parametrize("recipe", [{"keep_aspect": True}, {"crop_size": 16}])
def test_deepspeed_refuses_tiles_of_several_shapes(stock, stripes, tmp_path, monkeypatch, recipe):
    set_up = RivCotTrainer.create_accelerator_and_postprocess

    def with_deepspeed(trainer):
        set_up(trainer)
        trainer.is_deepspeed_enabled = True

    monkeypatch.setattr(RivCotTrainer, "create_accelerator_and_postprocess", with_deepspeed)
    with pytest.raises(InputError, match="all tiles must have one shape"):
        train(model_name_or_path=stock("idefics3"), dataset_name=stripes, output_dir=tmp_path, use_cpu=True, **recipe)
