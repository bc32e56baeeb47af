"""The time and memory of a step of `--config grpo_7b` on one device, with random weights and scripted turns."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace

import torch
from datasets import Dataset
from peft import LoraConfig

from dataset_scripts.record import Record, record_features
from dataset_scripts.sources.scenes import scene_records
from rivcot.devices import default_dtype, pick_device
from rivcot.training.arguments import parse_settings
from rivcot.training.grpo.rollouts import RolloutDecoder
from rivcot.training.grpo.trainer import RivCotGRPOTrainer
from rivcot.training.rows import Row

from .measuring import measured, now
from .shapes import SHAPES, ScriptedDecoder, random_model, script


class ScriptedRollouts(RolloutDecoder, ScriptedDecoder):
    """Random weights would write no box. The rollouts of a group share their crops, which real ones seldom do."""


def _mistaken(record: Record) -> Record:
    """Equal rollouts have no advantage. Wrong ones get their gradient from the supervised step."""
    wrong = next(letter for letter in record.question.letters if (letter,) != record.solution.answers)
    return replace(record, solution=replace(record.solution, answers=(wrong,)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="7b", help="of LLaVA-OneVision")
    parser.add_argument("--steps", type=int, default=2, help="the first includes the warm-up")
    args = parser.parse_args()
    records, device = list(scene_records(0, "train", 8)), pick_device()
    model = random_model(args.shape, records, device, default_dtype(device))
    scripts = {record.id: script(model, _mistaken(record)) for record in records}
    decoding_seconds: list[float] = []

    class Scripted(RivCotGRPOTrainer):
        def _decoder(self, samples: int) -> RolloutDecoder:
            decoder = ScriptedRollouts(self.core, super()._decoder(samples).decoding)
            return decoder.following([scripts[row["id"]] for row in self._rows[::samples]])

        def _generate_and_score_completions(self, inputs: Sequence[Row]) -> dict[str, object]:
            start = now(device)
            batch = super()._generate_and_score_completions(inputs)
            decoding_seconds.append(now(device) - start)
            return batch

    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        changes = {"output_dir": folder, "max_steps": args.steps, "logging_steps": 1, "save_strategy": "no"}
        settings = parse_settings(["--config", "grpo_7b"], {**changes, "bf16": model.dtype == torch.bfloat16})
        lora = LoraConfig(r=settings.model.lora_r, lora_alpha=settings.model.lora_alpha, target_modules="all-linear")
        rows = Dataset.from_list([record.to_row() for record in records], record_features())
        trainer = Scripted(model, args=settings.training, train_dataset=rows, peft_config=lora)
        with measured(device) as measure:
            trainer.train()

    rollouts = settings.training.generation_batch_size
    print(f"{args.shape}, {model.dtype}, {device}: {rollouts} rollouts a step, peak {measure.peak / 2**30:.2f} GiB")
    for logged, decoding in zip(trainer.state.log_history, decoding_seconds, strict=False):
        if not 1e-4 < logged["grad_norm"] < torch.inf:
            sys.exit(f"The gradient's norm is {logged['grad_norm']}.")
        print(
            f"step {logged['step']}: {logged['step_time']:.1f} s, {decoding:.1f} s of it in rollouts; "
            f"{logged['crops']:.1f} crops and {logged['completions/mean_length']:.0f} choices a rollout"
        )


if __name__ == "__main__":
    main()
