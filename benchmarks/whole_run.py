"""Train, save, load and predict with random weights of a real shape: with written boxes, and with the pointer."""

import argparse
import gc
import tempfile
import time
from pathlib import Path

import torch

from dataset_scripts.reader import open_split
from rivcot import build, predict, train
from rivcot.devices import default_dtype, pick_device
from rivcot.scoring.prediction_files import read_predictions

from .shapes import SHAPES, random_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="7b")
    parser.add_argument("--steps", type=int, default=4)
    args, device = parser.parse_args(), pick_device()
    with tempfile.TemporaryDirectory() as name:
        data, base, dtype = Path(name, "scenes"), Path(name, "base"), default_dtype(device)
        build("scenes", out=data, train=16, validation=0, test=4)
        random_model(args.shape, list(open_split(str(data), "train").records()), device, dtype).save_pretrained(base)
        for locator in ("written", "pointer"):
            gc.collect()  # the last model's memory
            began, model, out = time.perf_counter(), Path(name, locator), Path(name, f"{locator}.jsonl")
            run = train(
                model_name_or_path=base,
                dataset_name=data,
                output_dir=model,
                locator=locator,
                use_peft=True,
                dtype=str(dtype).removeprefix("torch."),
                per_device_train_batch_size=2,
                max_steps=args.steps,
            )
            gc.collect()
            trained = time.perf_counter()
            predict(data, split="test", model=model, out=out, max_new_tokens=32)
            if errors := [row["error"] for row in read_predictions(out) if "error" in row]:
                raise SystemExit(errors[0])
            if not torch.isfinite(torch.tensor(run.loss or torch.nan)):
                raise SystemExit(f"the loss with {locator} boxes is {run.loss}")
            seconds = (
                f"trained in {trained - began:.0f} s, and loaded and answered in {time.perf_counter() - trained:.0f} s"
            )
            print(f"{locator}: loss {run.loss:.2f}, {seconds}")


if __name__ == "__main__":
    main()
