"""`rivcot report`."""

import argparse
from pathlib import Path
from typing import Any

from modeling_rivcot.limits import InputError

from ..storage.resources import public_name
from .common import add_split_flags
from .judge_flags import add_judge_flags, judge_of


def register(commands: Any) -> None:
    parser = commands.add_parser("report", help="one HTML file with the scores, and each question's boxes and crops")
    parser.add_argument("files", nargs="+", metavar="[NAME=]FILE.jsonl", help="one run, or two to show side by side")
    add_split_flags(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.html")
    add_judge_flags(parser)
    parser.set_defaults(run=_report)


def _report(args: argparse.Namespace) -> None:
    from dataset_scripts.reader import open_split

    from ..evaluation.grades import answer_key, grade
    from ..evaluation.judge import judged
    from ..reporting.page import write_report
    from ..storage.prediction_files import named_files, read_predictions

    judge, files = judge_of(args), named_files(args.files)
    if len(files) > 2 or any(len(paths) > 1 for paths in files.values()):
        raise InputError("a report shows one or two runs, of one file each; `rivcot compare` takes more")
    if args.out.suffix.lower() not in (".html", ".htm"):
        raise InputError("--out needs a name that ends in .html")
    split = open_split(args.dataset, args.split)
    key = answer_key(split.records())
    runs = {name: grade(read_predictions(path), key, str(path)) for name, [path] in files.items()}
    if judge:
        runs = {name: judged(graded, **judge) for name, graded in runs.items()}
    write_report(args.out, f"{public_name(args.dataset)}, {args.split}", split, runs)
    print(f"Wrote {args.out}.")
