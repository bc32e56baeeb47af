"""`rivcot train --config grpo`."""

import json

import pytest
import torch
from transformers import AutoModel

from rivcot import RivCotGRPOTrainer, export, load_model, train

from ....commands import flags, rivcot, save_dataset
from ....stripes import RECORDS
from ....tiny import without_recipe

pytestmark = pytest.mark.slow

SMALL = {"num_generations": 2, "gradient_accumulation_steps": 2, "max_completion_length": 6, "warmup_steps": 0}
SMALL.update(per_device_train_batch_size=2, max_steps=1, use_cpu=True)


def weights(folder):
    return load_model(folder, device="cpu").state_dict()


@pytest.fixture(scope="module")
def adapter(stock, stripes, tmp_path_factory):
    """A run of supervised training that mostly opens a box, and has a pointer."""
    settings = {"model_name_or_path": stock("idefics3"), "dataset_name": stripes, "locator": "pointer", "use_cpu": True}
    settings.update(prompt="{question}", pointer_size=64, pointer_steps=0, max_steps=20, learning_rate=2e-2)
    return train(**settings, use_peft=True, lora_r=4, output_dir=tmp_path_factory.mktemp("runs") / "sft").output_dir


def test_a_killed_run_goes_on_to_the_same_adapter_which_needs_only_its_base(
    adapter, stock, stripes, tmp_path, monkeypatch
):
    settings = {**SMALL, "model_name_or_path": adapter, "dataset_name": stripes, "max_completion_length": 14}
    settings.update(max_steps=6, save_steps=5, beta=0.1, temperature=0.3)  # an epoch has 4 steps
    unbroken = train("grpo", **settings, output_dir=tmp_path / "unbroken").output_dir
    step = RivCotGRPOTrainer.training_step

    def killed(trainer, *args):
        if trainer.state.global_step == 5:
            raise KeyboardInterrupt
        return step(trainer, *args)

    with monkeypatch.context() as patched:
        patched.setattr(RivCotGRPOTrainer, "training_step", killed)
        assert rivcot("train", "--config", "grpo", *flags(**settings, output_dir=tmp_path / "run")) == 130
    for _ in ("resumed", "already finished"):
        assert train("grpo", **settings, output_dir=tmp_path / "run").steps == 6
    trained, start = weights(tmp_path / "run"), weights(adapter)
    torch.testing.assert_close(trained, weights(unbroken), rtol=0, atol=0)
    assert not torch.equal(trained["pointer.query.weight"], start["pointer.query.weight"])

    stored = json.loads((unbroken / "adapter_config.json").read_text())
    assert (stored["base_model_name_or_path"], stored["r"]) == (str(stock("idefics3").resolve()), 4)
    assert "trained by GRPO" in (unbroken / "README.md").read_text()
    export("model", model=unbroken, out=tmp_path / "exported")
    torch.testing.assert_close(weights(tmp_path / "exported"), trained)
    torch.testing.assert_close(AutoModel.from_pretrained(unbroken, trust_remote_code=True).state_dict(), trained)


@pytest.mark.parametrize("use_peft", [True, False], ids=["adapter", "merged"])
def test_it_starts_from_the_adapters_own_weights(adapter, stripes, tmp_path, use_peft):
    settings = {**SMALL, "model_name_or_path": adapter, "dataset_name": stripes, "use_peft": use_peft}
    run = train("grpo", **settings, learning_rate=0.0, output_dir=tmp_path)
    torch.testing.assert_close(weights(run.output_dir), weights(adapter))


def test_a_stock_model_with_a_reward_of_the_users(stock, stripes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_rewards.py").write_text("def seven(completions, **_):\n    return [7] * len(completions)\n")
    base = without_recipe(stock(), tmp_path / "base")
    given = flags(**SMALL, model_name_or_path=base, dataset_name=stripes, logging_steps=1, output_dir="run")
    rewards = ["--reward_funcs", "right_answer", "my_rewards.seven", "--reward_weights", 0, 2]
    assert rivcot("train", "--method=grpo", *given, *rewards) == 0
    assert json.loads((tmp_path / "run/checkpoint-1/trainer_state.json").read_text())["log_history"][0]["reward"] == 14
    assert load_model("run").recipe.format == "rivcot"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dataset_train_split": "test"}, "the split test is for testing"),
        ({"use_vllm": True}, "use_vllm is not supported"),
        ({"use_liger_kernel": True}, "use_liger_kernel is not supported"),
        ({"top_p": 0.9}, "top_p is not supported"),
        ({"temperature": 0}, "temperature must be above 0"),
        ({"loss_type": "nll"}, "unknown loss_type 'nll'"),
        ({"num_generations": 3}, "a multiple of num_generations"),
        ({"metric_for_best_model": "exam_score"}, "metric_for_best_model is reward"),
        ({"max_crops": 99}, "max_crops must be"),
        ({"fallback_weight": -1}, "fallback_weight must be 0 or more"),
        ({"reward_funcs": "right"}, "unknown reward 'right'; give one of right_answer"),
        ({"reward_funcs": "absent.reward"}, "cannot be imported"),
        ({"reward_funcs": "json.reward"}, "json has no function reward"),
        ({"reward_weights": 1}, "1 reward_weights for 4"),
        ({"fsdp": "full_shard"}, "not FSDP or DeepSpeed"),
        ({"zoom": 0.2}, "unknown setting, zoom"),
        ({"method": "ppo"}, "method must be sft or grpo"),
        ({"locator": "written"}, "trained with another locator"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(adapter, tmp_path, capsys, changes, message):
    data = save_dataset(tmp_path / "data", train=RECORDS[:2], test=RECORDS[2:4])
    settings = {**SMALL, "model_name_or_path": adapter, "dataset_name": data, "output_dir": tmp_path / "run"}
    assert rivcot("train", "--config", "grpo", *flags(**{**settings, **changes})) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("run/*"))
