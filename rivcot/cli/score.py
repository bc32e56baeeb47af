"""`rivcot score`."""

import argparse
import json
from pathlib import Path
from typing import Any

from .common import add_split_flags, printable
from .judge_flags import add_judge_flags, judge_of


def register(commands: Any) -> None:
    parser = commands.add_parser("score", help="score a prediction file, with intervals and breakdowns")
    parser.add_argument("file", type=Path, metavar="FILE.jsonl", help="one object a line, with id and text")
    add_split_flags(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_judge_flags(parser)
    parser.set_defaults(run=_score)


def _score(args: argparse.Namespace) -> None:
    from dataset_scripts.reader import open_split

    from ..evaluation.grades import answer_key, grade
    from ..evaluation.judge import judged
    from ..evaluation.scores import score
    from ..evaluation.tables import render, score_tables
    from ..storage.prediction_files import read_predictions

    judge, key = judge_of(args), answer_key(open_split(args.dataset, args.split).records())
    graded = grade(read_predictions(args.file), key)
    result = score(judged(graded, **judge) if judge else graded)
    print(json.dumps(result.to_dict()) if args.json else printable(render(score_tables(result))))
