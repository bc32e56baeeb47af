"""Fine-tune with `python`, `torchrun` or `accelerate launch`: `train_sft.py --config FILE [--any_trl_flag ...]`."""

import sys

from rivcot.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
