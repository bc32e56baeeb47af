"""`rivcot predict`."""

import argparse
from pathlib import Path
from typing import Any

from modeling_rivcot.limits import InputError
from modeling_rivcot.retrieval import CROP_MODES, Decoding

from .common import add_engine_flags, decoding_of, engine_of, fields_in, quiet_libraries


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
    coct = parser.add_argument_group(
        "CoCT: counterfactual pairs as examples in the prompt", argument_default=argparse.SUPPRESS
    )
    coct.add_argument("--examples", metavar="DATASET", help="of pairs, from `rivcot build cobra`")
    coct.add_argument("--examples-split", metavar="SPLIT", help="default: train")
    coct.add_argument("--pairs", type=int, metavar="N", help="examples come in this many pairs (default: 12)")
    coct.add_argument("--translator", metavar="DIR", help="predicts the program, which the prompt then shows")
    coct.add_argument("--choose", choices=("similar", "random"), help="default: similar")
    coct.add_argument("--originals-only", action="store_true", help="as many examples, but none of them edited")
    coct.add_argument("--example-size", type=int, metavar="PIXELS", help="an example's side (default: the crop size)")
    parser.set_defaults(run=_predict)


def _prompter(args: argparse.Namespace, split: Any) -> Any:
    from ..coct.prompts import Prompter, Prompting

    given = fields_in(args, Prompting)
    if "examples" not in given:
        if given.keys() - {"seed"}:
            raise InputError(f"--{min(given.keys() - {'seed'}).replace('_', '-')} needs --examples")
        return None
    if args.blind or given.get("example_size", 1) < 1:
        raise InputError("--examples does not go with --blind, and --example-size must be above 0")
    return Prompter(Prompting(**given), split)


def _predict(args: argparse.Namespace) -> None:
    from dataset_scripts.reader import open_split

    from ..inference.predictions import predict

    decoding, engine, split = decoding_of(args), engine_of(args), open_split(args.dataset, args.split)
    quiet_libraries()
    if summary := predict(split, args.out, engine, decoding, prompter=_prompter(args, split)):
        print(summary)
