"""Training with the defaults of a GPU: bfloat16, activation checkpointing and data-loader workers."""

from importlib.util import find_spec

import pytest
import torch
from datasets import load_dataset
from peft import LoraConfig
from trl import SFTConfig, SFTTrainer

from rivcot import CropCollator, load_model, train

from ...stripes import ROWS
from ...tiny import FAMILIES

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
STEPS = {"max_steps": 12, "learning_rate": 4e-3}


def loss_on_a_cpu(folder):
    model = load_model(folder, device="cpu")
    return model(**CropCollator(model)(ROWS)).loss.item()


def check_learnt(folder, base):
    assert loss_on_a_cpu(folder) < 0.9 * loss_on_a_cpu(base)
    on_gpu, on_cpu = load_model(folder, dtype="float32"), load_model(folder, device="cpu")
    assert on_gpu.device.type == "cuda"
    assert on_gpu.reason(ROWS[0], max_new_tokens=4).tokens == on_cpu.reason(ROWS[0], max_new_tokens=4).tokens


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("changes", [{"vision_learning_rate": 1e-4}, {"use_peft": True}], ids=["full", "lora"])
def test_every_family_learns(stock, stripes, tmp_path, family, changes):
    best = {"metric_for_best_model": "exam_score", "eval_strategy": "steps", "eval_steps": 12, "save_steps": 12}
    best.update(dataloader_persistent_workers=True)  # an epoch is one step, and starting workers takes longer
    run = train(model_name_or_path=stock(family), dataset_name=stripes, output_dir=tmp_path, **STEPS, **best, **changes)
    assert run.best_checkpoint == tmp_path / "checkpoint-12"
    check_learnt(tmp_path, stock(family))


@pytest.mark.skipif(not find_spec("bitsandbytes"), reason="needs the extra `qlora`")
def test_qlora(stock, stripes, tmp_path):
    train(
        model_name_or_path=stock(), dataset_name=stripes, output_dir=tmp_path, use_peft=True, load_in_4bit=True, **STEPS
    )
    check_learnt(tmp_path, stock())


@pytest.mark.skipif(torch.cuda.device_count() > 1, reason="`SFTTrainer` needs a launcher for several GPUs")
def test_a_stock_trainer(stock, stripes, tmp_path):
    model, rows = load_model(stock()), load_dataset(str(stripes / "data"))["train"]
    args, lora = SFTConfig(str(tmp_path), remove_unused_columns=False, **STEPS), LoraConfig(target_modules="all-linear")
    SFTTrainer(model, args, train_dataset=rows, data_collator=CropCollator(model), peft_config=lora).train()
    check_learnt(tmp_path / "checkpoint-12", stock())
