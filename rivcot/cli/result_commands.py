"""The commands that score predictions and publish what was made."""

import json
from argparse import Namespace

import rivcot

from .terminal import printable, quiet_libraries


def score(args: Namespace) -> None:
    from ..scoring.tables import render, score_tables

    scores = rivcot.score(**vars(args.settings))
    print(json.dumps(scores.to_dict()) if args.style == "json" else printable(render(score_tables(scores))))


def compare(args: Namespace) -> None:
    from ..scoring.tables import write_comparison

    print(printable(write_comparison(rivcot.compare(**vars(args.settings)), args.style)))


def baseline(args: Namespace) -> None:
    from ..scoring.tables import Table, number, render

    scores = rivcot.baseline(**vars(args.settings))
    rows = [
        ["chance, one letter for each part", number(scores.chance)],
        ["chance, any set of letters for each part", number(scores.chance_any_set)],
        [f"the commonest answer in {args.settings.counted_on}", number(scores.commonest)],
    ]
    print(json.dumps(scores.to_dict()) if args.style == "json" else render([Table(["baseline", "exam score"], rows)]))


def report(args: Namespace) -> None:
    for path in rivcot.report(**vars(args.settings)).paths:
        print(f"Wrote {path}.")


def export(args: Namespace) -> None:
    if args.kind in ("model", "space"):
        quiet_libraries()
    for path in rivcot.export(args.kind, **vars(args.settings)).paths:
        print(f"Wrote {path}.")


def push(args: Namespace) -> None:
    pushed = rivcot.push(**vars(args.settings))
    visibility = "public" if pushed.public else "private"
    if pushed.left_behind:
        print(f"Left behind, since its record does not list them: {printable(', '.join(pushed.left_behind))}.")
    if pushed.url:
        print(f"Pushed {len(pushed.files) + 1} files to {printable(pushed.url)} ({visibility}).")
        return
    print(f"Would push the {visibility} {pushed.kind} {pushed.repo_id}:")
    for name, size in pushed.files.items():
        print(f"{size:>15,}  {printable(name)}")
    print(f"\nwith this README.md:\n\n{printable(pushed.card)}")
