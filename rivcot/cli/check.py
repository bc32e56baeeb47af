"""`rivcot check`."""

import argparse
from pathlib import Path
from typing import Any

from .common import add_engine_flags, add_style_flags, decoding_of, engine_of, one_process, quiet_libraries


def register(commands: Any) -> None:
    parser = commands.add_parser("check", help="test whether a model looks at its crops, and reads the options")
    kinds = parser.add_subparsers(required=True, metavar="WHAT", dest="kind")
    crops = kinds.add_parser("crops", help="score with predicted, oracle, blank, another picture's and shifted crops")
    options = kinds.add_parser("options", help="move every option, and count how often the answer follows")
    for kind in (crops, options):
        kind.add_argument("dataset")
        kind.add_argument("--split", required=True)
        kind.add_argument("--out", type=Path, required=True, metavar="DIR", help="for each run's predictions; resumes")
        add_style_flags(kind)
        add_engine_flags(kind)
        kind.set_defaults(run=_check)
    crops.add_argument(
        "--shifts",
        type=float,
        nargs="*",
        default=(0.25, 0.5, 1.0),
        metavar="SHARE",
        help="how far crops are moved, as shares of their side (default: 0.25 0.5 1)",
    )


def _check(args: argparse.Namespace) -> None:
    from dataset_scripts.reader import open_split

    from ..evaluation.checks import Checker, write_check

    one_process("run `rivcot check` without torchrun")
    checker = Checker(open_split(args.dataset, args.split), args.out, engine_of(args), decoding_of(args))
    quiet_libraries()
    print(write_check(checker.crops(args.shifts) if args.kind == "crops" else checker.options(), args.style))
