"""`rivcot score`."""

import argparse
import json
from pathlib import Path
from typing import Any

from .common import printable


def register(commands: Any) -> None:
    parser = commands.add_parser("score", help="score a prediction file")
    parser.add_argument("file", type=Path, metavar="FILE.jsonl", help="one object a line, with id and text")
    parser.add_argument("--dataset", required=True)
    parser.add_argument("--split", required=True)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(run=_score)


def _score(args: argparse.Namespace) -> None:
    from dataset_scripts.reader import open_split

    from ..evaluation.prediction_files import read_predictions
    from ..evaluation.scoring import score

    result = score(read_predictions(args.file), open_split(args.dataset, args.split).records(pictures=False))
    if args.json:
        print(json.dumps(result))
        return
    reasons = ", ".join(f"{reason} {count}" for reason, count in result.pop("stop_reasons").items())
    for name, value in result.items():
        print(f"{name:<15}{value:.3f}" if isinstance(value, float) else f"{name:<15}{value}")
    if reasons:
        print(f"{'stop_reasons':<15}{printable(reasons)}")
