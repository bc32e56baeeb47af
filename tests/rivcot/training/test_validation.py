import json

import pytest
import torch
from datasets import load_dataset
from trl import SFTConfig

from rivcot import RivCotTrainer, load_model, train

from ...commands import ROOT, TORCHRUN, flags, printed_json, python, rivcot, save_dataset
from ...stripes import RECORDS

pytestmark = pytest.mark.slow

BEST = {"metric_for_best_model": "exam_score", "load_best_model_at_end": True, "eval_strategy": "steps"}


@pytest.fixture
def settings(overfit, tmp_path):
    """A model that knows every answer, and a rate at which it forgets some."""
    data = save_dataset(tmp_path / "data", train=RECORDS[:1], validation=RECORDS)
    run = {"model_name_or_path": overfit, "dataset_name": data, "use_cpu": True, "max_steps": 6}
    return {**run, "eval_steps": 2, "save_steps": 2, "learning_rate": 2e-2, "warmup_steps": 6}


def logged_scores(checkpoint):
    history = json.loads((checkpoint / "trainer_state.json").read_text())["log_history"]
    return {entry["step"]: entry["eval_exam_score"] for entry in history if "eval_exam_score" in entry}


def scored(model, data, capsys):
    out = model / "predictions.jsonl"
    assert rivcot("predict", data, *flags(split="validation", model=model, out=out, device="cpu")) == 0
    return printed_json(capsys, "score", out, *flags(dataset=data, split="validation"))["exam_score"]


def weights(folder):
    return load_model(folder, device="cpu").state_dict()


@pytest.mark.parametrize("lora", [False, True])
def test_the_checkpoint_with_the_best_exam_score_is_kept(settings, tmp_path, capsys, lora):
    if lora:  # an adapter forgets more slowly; the first step, at a rate of 0, still knows every answer
        settings.update(use_peft=True, lora_dropout=0.3)  # dropout shows whether training mode came back
        settings.update(learning_rate=0.08, eval_steps=1, save_steps=1)
    result = train(**settings, **BEST, output_dir=tmp_path / "run")
    scores = logged_scores(tmp_path / "run" / "checkpoint-6")
    best = max(scores, key=scores.get)
    assert scores[best] > scores[6]
    assert (result.best_metric, result.best_checkpoint.name) == (scores[best], f"checkpoint-{best}")
    for step in (best, 6):
        assert scored(tmp_path / "run" / f"checkpoint-{step}", settings["dataset_name"], capsys) == scores[step]
    torch.testing.assert_close(weights(result.output_dir), weights(result.best_checkpoint), rtol=0, atol=0)
    assert f"those of checkpoint-{best}" in (result.output_dir / "README.md").read_text()

    by_loss = train(**settings, eval_strategy="steps", output_dir=tmp_path / "loss")
    torch.testing.assert_close(weights(by_loss.output_dir), weights(tmp_path / "run" / "checkpoint-6"), rtol=0, atol=0)


def test_two_processes_share_the_questions(settings, tmp_path, capsys):
    python(
        *TORCHRUN, ROOT / "train_sft.py", *flags(**{**settings, **BEST, "max_steps": 4}, output_dir=tmp_path / "run")
    )
    last = tmp_path / "run" / "checkpoint-4"
    scores = logged_scores(last)
    assert max(scores.values()) > 0.5 and scores[4] == scored(last, settings["dataset_name"], capsys)


def test_a_script_saves_only_the_best(settings, tmp_path, capsys):
    data = load_dataset(str(settings["dataset_name"] / "data"))
    own = {"eval_strategy": "epoch", "save_strategy": "best", "metric_for_best_model": "exam_score"}
    args = SFTConfig(str(tmp_path / "run"), use_cpu=True, bf16=False, **own)
    model = load_model(settings["model_name_or_path"], device="cpu")
    trainer = RivCotTrainer(model, args, train_dataset=data["train"], eval_dataset=data["validation"])
    trainer.train()
    kept = tmp_path / "run" / "checkpoint-1"
    assert trainer.state.best_metric == scored(kept, settings["dataset_name"], capsys) == 1
    assert not (tmp_path / "run" / "checkpoint-2").exists()
