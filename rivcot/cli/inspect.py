"""`rivcot inspect`."""

import argparse
import json
from pathlib import Path
from typing import Any

from modeling_rivcot.limits import InputError

from ..storage.resources import public_name
from .common import printable


def register(commands: Any) -> None:
    parser = commands.add_parser("inspect", help="a dataset's statistics, warnings and gallery")
    parser.add_argument("dataset")
    parser.add_argument("--out", type=Path, metavar="FILE.html", help="also write them as a page, with the gallery")
    parser.add_argument("--limit", type=int, default=1000, metavar="N", help="rows in the gallery (default: 1000)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(run=_inspect)


def _inspect(args: argparse.Namespace) -> None:
    from dataset_scripts.reader import open_splits

    from ..data.inspection import inspect
    from ..evaluation.tables import Table, render
    from ..reporting.gallery import write_gallery

    if (args.out and args.out.suffix.lower() not in (".html", ".htm")) or args.limit < 0:
        raise InputError("--out needs a name that ends in .html, and --limit must not be negative")
    splits = open_splits(args.dataset)
    result = inspect(splits)
    if args.out:
        write_gallery(args.out, public_name(args.dataset), splits, result, args.limit)
    if args.json:
        print(json.dumps(result))
        return
    totals = {f"questions in {name}": count for name, count in result["questions"].items()}
    totals |= {name.replace("_", " "): value for name, value in result.items() if isinstance(value, int | float)}
    tables = [
        Table([name.replace("_", " "), "n"], [[label, str(count)] for label, count in counts.items()])
        for name, counts in {"totals": totals, **result["distributions"]}.items()
    ]
    notes = [f"Warning: {warning['message']}" for warning in result["warnings"]] or ["No warnings."]
    print(printable(render(tables, notes=[*notes, *[f"Wrote {args.out}."] * bool(args.out)])))
