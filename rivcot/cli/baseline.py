"""`rivcot baseline`."""

import argparse
import json
from pathlib import Path
from typing import Any

from modeling_rivcot.limits import InputError

from ..storage.outputs import write_lines


def register(commands: Any) -> None:
    parser = commands.add_parser("baseline", help="the scores of chance and of the commonest answer")
    parser.add_argument("dataset")
    parser.add_argument("--split", required=True)
    parser.add_argument(
        "--counted-on", default="train", metavar="SPLIT", help="where the commonest answer is found (default: train)"
    )
    parser.add_argument("--out", type=Path, metavar="FILE.jsonl", help="write the commonest answer as predictions")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(run=_baseline)


def _baseline(args: argparse.Namespace) -> None:
    from dataset_scripts.reader import open_split

    from ..evaluation.baselines import chance, commonest_rows
    from ..evaluation.grades import answer_key, counts_of, grade
    from ..evaluation.tables import Table, number, render

    key = answer_key(open_split(args.dataset, args.split).records(pictures=False))
    try:
        seen = list(open_split(args.dataset, args.counted_on).records(pictures=False))
        if not any(record.solution.answers for record in seen):
            raise InputError(f"the split {args.counted_on} has no answers")
    except InputError as error:
        raise InputError(f"{error}; --counted-on names the split in which the commonest answer is found") from None
    if args.out and args.out.suffix == ".parquet":
        raise InputError("--out is a file of JSON lines, not of the dataset")
    rows, guessed = commonest_rows(seen, key), chance(key)
    commonest = counts_of(grade(rows, key).grades, "exam_score").mean
    if args.out:
        write_lines(args.out, map(json.dumps, rows))
    if args.json:
        print(
            json.dumps({"chance": guessed["one_letter"], "chance_any_set": guessed["any_set"], "commonest": commonest})
        )
        return
    lines = [
        ["chance, one letter for each part", number(guessed["one_letter"])],
        ["chance, any set of letters for each part", number(guessed["any_set"])],
        [f"the commonest answer in {args.counted_on}", number(commonest)],
    ]
    print(render([Table(["baseline", "exam score"], lines)]))
