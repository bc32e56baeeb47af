"""`rivcot compare`."""

import argparse
from typing import Any

from modeling_rivcot.limits import InputError

from ..evaluation.metrics import COMPARABLE
from .common import add_split_flags, add_style_flags, printable
from .judge_flags import add_judge_flags, judge_of


def register(commands: Any) -> None:
    parser = commands.add_parser("compare", help="paired differences between prediction files")
    parser.add_argument(
        "files",
        nargs="+",
        metavar="[NAME=]FILE.jsonl",
        help="the first is the baseline; files of one NAME are its seeds, and FILE may be a quoted pattern with *",
    )
    add_split_flags(parser)
    parser.add_argument(
        "--metric",
        choices=COMPARABLE,
        default="exam_score",
        help="the score whose differences are tested (default: exam_score)",
    )
    parser.add_argument("--all-pairs", action="store_true", help="set every system against every other")
    add_style_flags(parser)
    add_judge_flags(parser)
    parser.set_defaults(run=_compare)


def _compare(args: argparse.Namespace) -> None:
    from dataset_scripts.reader import open_split

    from ..evaluation.comparison import compare
    from ..evaluation.grades import answer_key, grade
    from ..evaluation.judge import judged
    from ..evaluation.tables import write_comparison
    from ..storage.prediction_files import named_files, read_predictions

    judge, files = judge_of(args), named_files(args.files)
    if sum(map(len, files.values())) < 2:
        raise InputError("give two or more files; `rivcot score` scores one")
    if args.metric == "reasoning" and not judge:
        raise InputError("--metric reasoning needs --judge")
    key = answer_key(open_split(args.dataset, args.split).records())
    systems = {name: [grade(read_predictions(path), key, str(path)) for path in paths] for name, paths in files.items()}
    if judge:
        systems = {name: [judged(graded, **judge) for graded in runs] for name, runs in systems.items()}
    print(printable(write_comparison(compare(systems, args.metric, all_pairs=args.all_pairs), args.style)))
