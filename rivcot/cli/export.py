"""`rivcot export`."""

import argparse
import shutil
from pathlib import Path
from typing import Any

from ..evaluation.metrics import METRICS
from ..storage.outputs import new_folder
from ..storage.resources import resource
from .common import DTYPES, add_model_flag, add_split_flags, quiet_libraries


def register(commands: Any) -> None:
    parser = commands.add_parser("export", help="write a model, its app, the metrics or a leaderboard file")
    kinds = parser.add_subparsers(required=True, metavar="WHAT")

    model = kinds.add_parser("model", help="merged weights with their remote code")
    add_model_flag(model)
    model.add_argument("--out", type=Path, required=True, metavar="DIR")
    model.add_argument("--dtype", choices=DTYPES, help="default: float32 for an adapter, else the weights' own")
    model.set_defaults(run=_model)

    space = kinds.add_parser("space", help="the app with its model, as a Hugging Face Space")
    add_model_flag(space)
    space.add_argument("--out", type=Path, required=True, metavar="DIR")
    space.set_defaults(run=_space)

    metrics = kinds.add_parser("metrics", help="one folder for each evaluate module")
    metrics.add_argument("--out", type=Path, default=Path(), metavar="DIR", help="default: the working directory")
    metrics.set_defaults(run=_metrics)

    board = kinds.add_parser("leaderboard", help="predictions as the file that A-OKVQA's leaderboard takes")
    board.add_argument("--multiple-choice", type=Path, metavar="FILE.jsonl")
    board.add_argument("--direct-answer", type=Path, metavar="FILE.jsonl", help="on a dataset built with --direct")
    add_split_flags(board)
    board.add_argument("--out", type=Path, required=True, metavar="FILE.json")
    board.set_defaults(run=_leaderboard)


def _model(args: argparse.Namespace) -> None:
    from ..hub.exports import export_model

    quiet_libraries()
    export_model(args.model, args.out, args.dtype)
    print(f"Wrote {args.out}.")


def _space(args: argparse.Namespace) -> None:
    from ..hub.exports import export_space

    quiet_libraries()
    export_space(args.model, args.out)
    print(f"Wrote {args.out}.")


def _leaderboard(args: argparse.Namespace) -> None:
    from dataset_scripts.reader import open_split

    from ..evaluation.leaderboard import write_leaderboard

    write_leaderboard(args.out, open_split(args.dataset, args.split), args.multiple_choice, args.direct_answer)
    print(f"Wrote {args.out}.")


def _metrics(args: argparse.Namespace) -> None:
    for name in METRICS:
        with new_folder(args.out / name) as folder:
            for path in (resource("evaluate_metrics") / name).iterdir():
                if path.suffix in (".py", ".md", ".txt"):
                    shutil.copyfile(path, folder / path.name)
        print(f"Wrote {args.out / name}.")
