"""Three epochs of our trainer beside stock `SFTTrainer`.

Both get the same conversations, resolution, LoRA layers, batch size and dtype, with a frozen tower and without
checkpointing. Our time includes checking the rows and filling the feature cache; loading the model is left out of both.
"""

import argparse
import sys
import tempfile
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path

from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForImageTextToText, AutoProcessor
from trl import SFTConfig, SFTTrainer

from dataset_scripts.messages import message_features, message_row
from dataset_scripts.reader import open_split
from dataset_scripts.writer import write_dataset
from rivcot.training.arguments import parse_settings
from rivcot.training.model_setup import prepare_model
from rivcot.training.run import build_trainer
from rivcot.training.sources import OpenedSplit

from .measuring import measured, timing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", required=True)
    parser.add_argument("--split", default="train")
    parser.add_argument("--limit", type=int, default=32)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct", help="a SmolVLM")
    parser.add_argument("--size", default="256", help="pixels a side of a tile")
    args = parser.parse_args()
    records = list(islice(open_split(args.dataset, args.split).records(), args.limit))

    with tempfile.TemporaryDirectory() as name, redirect_stdout(sys.stderr):
        folder = Path(name)
        write_dataset(folder, {"train": records})
        flags = "--config smolvlm --crop_jitter 0 --save_strategy no --activation_checkpointing false"
        flags += f" --scene_size {args.size}"
        settings = parse_settings([*flags.split(), "--model_name_or_path", args.model, "--output_dir", f"{name}/ours"])
        model, config = prepare_model(settings), settings.training
        renderer, lora = model.renderer, model.peft_config["default"]
        tower = renderer.family.tower
        with measured(config.device) as fast, timing(model.get_base_model().get_submodule(tower), fast, "vision"):
            build_trainer(
                settings, model, [OpenedSplit("benchmark", open_split(name, "train"))], folder / "cache"
            ).train()

        (stock_folder := folder / "processor").mkdir()
        model.save_recipe(stock_folder)
        model = AutoModelForImageTextToText.from_pretrained(args.model, dtype=settings.model.dtype)
        shared: tuple[str, ...] = (
            "per_device_train_batch_size",
            "num_train_epochs",
            "learning_rate",
            "bf16",
            "use_cpu",
            "save_strategy",
        )
        shared += ("activation_checkpointing", "dataloader_num_workers")
        trainer = SFTTrainer(
            model,
            SFTConfig(
                f"{name}/stock", max_length=None, pad_to_multiple_of=None, **{k: getattr(config, k) for k in shared}
            ),
            train_dataset=Dataset.from_list([message_row(r, renderer.recipe) for r in records], message_features()),
            processing_class=AutoProcessor.from_pretrained(stock_folder),
            peft_config=LoraConfig(r=lora.r, lora_alpha=lora.lora_alpha, target_modules=lora.target_modules),
        )
        with measured(config.device) as slow, timing(model.get_submodule(tower), slow, "vision"):
            trainer.train()

    pictures = len({record.image for record in records})
    print(f"{len(records)} questions on {pictures} pictures, 3 epochs, {settings.model.dtype}, {config.device}")
    print(f"SFTTrainer {slow}\nours       {fast}\nratio      {slow.seconds / fast.seconds:8.2f}")


if __name__ == "__main__":
    main()
