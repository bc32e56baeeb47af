"""What a user could do instead of the pointer: LoRA with a stock `SFTTrainer`, on the model's own tiling.

It learns the answers of a dataset's train split, answers another split, and writes a file for `rivcot compare`.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import torch
from datasets import Dataset, Image, List
from peft import LoraConfig
from transformers import AutoModelForImageTextToText, AutoProcessor
from trl import ModelConfig, SFTConfig, SFTTrainer

from dataset_scripts.reader import open_split
from dataset_scripts.record import Record
from modeling_rivcot.conversation import ANSWER_MARK, write_question
from modeling_rivcot.pictures import load_picture
from rivcot.devices import cpu_has_bfloat16, pick_device

NEW_TOKENS = 32


def asking(record: Record) -> list[dict[str, object]]:
    text = write_question(record.question)
    return [{"role": "user", "content": [{"type": "image", "text": None}, {"type": "text", "text": text}]}]


def training_row(record: Record) -> dict[str, object]:
    """The loss falls on the completion alone."""
    answer = ", ".join(record.solution.answers if record.question.options else record.solution.answers[:1])
    reply = [{"role": "assistant", "content": [{"type": "text", "text": answer}]}]
    return {"prompt": asking(record), "completion": reply, "images": [{"bytes": record.image, "path": None}]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--split", default="test", help="the one to answer")
    parser.add_argument("--out", type=Path, required=True, help="the predictions")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-500M-Instruct", help="a SmolVLM")
    parser.add_argument("--side", type=int, default=1024, help="the longer side at which a picture is tiled")
    parser.add_argument("--epochs", type=float, default=1)
    parser.add_argument("--learning-rate", type=float, default=3e-4)
    args, device = parser.parse_args(), pick_device()

    began = time.perf_counter()
    processor = AutoProcessor.from_pretrained(args.model, size={"longest_edge": args.side})
    model = AutoModelForImageTextToText.from_pretrained(args.model, dtype=torch.float32)
    rows = Dataset.from_list([training_row(record) for record in open_split(args.dataset, "train").records()])
    layers = r"model\.(text_model|connector)\..*proj"  # those that we adapt
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        config = SFTConfig(
            folder,
            num_train_epochs=args.epochs,
            learning_rate=args.learning_rate,
            lr_scheduler_type="cosine",
            warmup_steps=0.05,
            per_device_train_batch_size=4,
            max_length=None,
            use_cpu=device.type == "cpu",
            bf16=device.type != "cpu" or cpu_has_bfloat16(),  # as we train
            activation_checkpointing=False,
            save_strategy="no",
        )
        trainer = SFTTrainer(
            model,
            config,
            train_dataset=rows.cast_column("images", List(Image())),
            processing_class=processor,
            peft_config=LoraConfig(r=ModelConfig.lora_r, lora_alpha=ModelConfig.lora_alpha, target_modules=layers),
        )
        trainer.train()
    model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False).merge_and_unload().eval()
    trained, lines = time.perf_counter(), []

    for record in open_split(args.dataset, args.split).records():
        text = processor.apply_chat_template(asking(record), add_generation_prompt=True)
        inputs = processor(text=[text], images=[[load_picture(record.image)]], return_tensors="pt").to(device)
        with torch.inference_mode():
            written = model.generate(**inputs, max_new_tokens=NEW_TOKENS, do_sample=False, use_cache=True)
        reply = processor.decode(written[0, inputs.input_ids.shape[1] :], skip_special_tokens=True).strip()
        lines.append(json.dumps({"id": record.id, "text": f"{ANSWER_MARK} {reply}"}) + "\n")
    args.out.write_text("".join(lines), encoding="utf-8")
    a_question = (time.perf_counter() - trained) / len(lines)
    print(f"Trained in {(trained - began) / 60:.1f} minutes, and answered in {a_question:.2f} s a question.")


if __name__ == "__main__":
    main()
