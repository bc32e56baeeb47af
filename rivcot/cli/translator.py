"""`rivcot translator`."""

import argparse
from pathlib import Path
from typing import Any

from ..cobra import LOSSES
from .common import quiet_libraries


def register(commands: Any) -> None:
    parser = commands.add_parser("translator", help="train the model that predicts a question's program, for CoCT")
    parser.add_argument("dataset", help="of pairs, from `rivcot build cobra`")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--steps", type=int, default=1000, metavar="N", help="default: %(default)s")
    parser.add_argument("--without", nargs="+", choices=LOSSES, default=[], metavar="LOSS", help=", ".join(LOSSES))
    parser.add_argument("--seed", type=int, default=0)
    parser.set_defaults(run=_translator)


def _translator(args: argparse.Namespace) -> None:
    from ..coct.translator_training import build_translator

    quiet_libraries()
    losses = [name for name in LOSSES if name not in args.without]
    share = build_translator(args.dataset, args.out, args.steps, losses, args.seed)
    print(f"Wrote {args.out}." + ("" if share is None else f" Exact programs on test: {share:.3f}."))
