"""`rivcot push`."""

import argparse
from pathlib import Path
from typing import Any

from modeling_rivcot.limits import InputError

from .common import printable


def register(commands: Any) -> None:
    parser = commands.add_parser("push", help="upload a dataset, a model, a metric or a Space to the Hub")
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("repo_id", metavar="REPO_ID", help="USER/NAME")
    parser.add_argument("--public", action="store_true", help="default: private")
    parser.add_argument("--dry-run", action="store_true", help="show the files and the card, and send nothing")
    results = parser.add_argument_group("a model's results, for its card and its model-index")
    results.add_argument("--predictions", type=Path, metavar="FILE.jsonl")
    results.add_argument("--dataset")
    results.add_argument("--split")
    parser.set_defaults(run=_push)


def _push(args: argparse.Namespace) -> None:
    from ..hub.uploads import prepare, push

    scored = (args.predictions, args.dataset, args.split)
    if any(scored) != all(scored):
        raise InputError("--predictions, --dataset and --split go together")
    upload = prepare(args.folder, args.repo_id, scored if all(scored) else None)
    if not args.dry_run:
        print(f"Pushed {len(upload.files) + 1} files to {printable(push(upload, args.public))}.")
        return
    print(f"Would push the {'public' if args.public else 'private'} {upload.kind} {upload.repo_id}:")
    for name, path in upload.files.items():
        print(f"{path.stat().st_size:>15,}  {printable(name)}")
    print(f"\nwith this README.md:\n\n{printable(upload.card)}")
