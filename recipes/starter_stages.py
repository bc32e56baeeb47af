"""Trains the starter's adapter further, after `rivcot train --config starter`.

    python recipes/starter_stages.py letters runs/starter runs/starter-letters
    python recipes/starter_stages.py mixed runs/starter-letters runs/starter-mixed

After one epoch the model finds and reads the signs, but often gives letters that its own reasoning does not support.
`letters` practises the questions with several right letters. It leaves the model too ready to give two, which an epoch
of every kind of question, `mixed`, undoes. The pointer is frozen in both. Its loss still reaches the language model,
whose states so stay readable to it.
"""

import sys
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from peft import set_peft_model_state_dict
from safetensors.torch import load_file
from transformers.trainer_utils import get_last_checkpoint

from dataset_scripts.reader import open_split
from dataset_scripts.record import Record
from modeling_rivcot.checkpoints import ADAPTER_WEIGHTS
from rivcot.training.arguments import parse_settings
from rivcot.training.model_setup import prepare_model
from rivcot.training.run import build_trainer
from rivcot.training.trainer import RivCotTrainer

SHARED = {"warmup_steps": 10, "pointer_steps": 0}
STAGES = {
    "letters": {"seed": 1, "learning_rate": 5e-4},
    "mixed": {
        "seed": 2,
        "learning_rate": 4e-4,
        "dataset_name": ["road_exam", "scenes", "everyday", "yes_no"],
        "copies": [1, 1, 1, 1],
    },
}
SEVERAL, OTHERS = 600, 220  # the samples of `letters` with several right letters, and of every other kind


def favour_several_letters(trainer: RivCotTrainer) -> None:
    several, others, rng = [], [], Random(0)
    for index, row in enumerate(trainer.train_dataset):
        record, _ = trainer.corpus[row]
        assert isinstance(record, Record)
        (several if len(record.solution.answers) > 1 else others).append(index)
    trainer.train_dataset = trainer.train_dataset.select(rng.sample(several, SEVERAL) + rng.sample(others, OTHERS))


def main(stage: str, start: str, out: str, *flags: str) -> None:
    settings = parse_settings(["--config", "starter", "--output_dir", out, *flags], SHARED | STAGES[stage])
    model = prepare_model(settings, None)
    set_peft_model_state_dict(model, load_file(Path(start) / ADAPTER_WEIGHTS))
    sources = zip(settings.data.dataset_name, settings.data.copies, strict=True)
    splits = [(name, open_split(name, "train"), copies) for name, copies in sources]
    with TemporaryDirectory() as scratch:
        trainer = build_trainer(settings, model, splits, Path(scratch))
        trainer.core.pointer.requires_grad_(False)
        if stage == "letters":
            favour_several_letters(trainer)
        trainer.train(resume_from_checkpoint=get_last_checkpoint(out))
    trainer.core.saves_hub_names = True
    for weights in (own for name, own in model.named_parameters() if "lora_" in name or "pointer" in name):
        weights.data = weights.data.half()
    trainer.save_model()


if __name__ == "__main__":
    main(*sys.argv[1:])
