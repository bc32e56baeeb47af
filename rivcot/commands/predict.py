"""`rivcot predict`."""

import argparse
from pathlib import Path
from typing import Any

from modeling_rivcot.retrieval import CROP_MODES, Decoding

from .common import add_engine_flags, decoding_of, engine_of, quiet_libraries


def register(commands: Any) -> None:
    parser = commands.add_parser("predict", help="answer every question of a split; resumes, and shards under torchrun")
    parser.add_argument("dataset")
    parser.add_argument("--split", required=True)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.jsonl")
    parser.add_argument(
        "--crops", choices=CROP_MODES, default=Decoding.crops, help="what follows a box (default: predicted)"
    )
    parser.add_argument(
        "--shift", type=float, default=0.0, metavar="SHARE", help="move each crop by this share of its side"
    )
    parser.add_argument("--blind", action="store_true", help="leave the picture out")
    add_engine_flags(parser)
    parser.set_defaults(run=_predict)


def _predict(args: argparse.Namespace) -> None:
    from dataset_scripts.reader import open_split

    from ..evaluation.predicting import predict

    decoding, engine, split = decoding_of(args), engine_of(args), open_split(args.dataset, args.split)
    quiet_libraries()
    if summary := predict(split, args.out, engine, decoding):
        print(summary)
