"""`rivcot refine`."""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

from .written import print_written


def register(commands: Any) -> None:
    parser = commands.add_parser("refine", help="correct boxes and labels in Label Studio or any tool for COCO files")
    ways = parser.add_subparsers(required=True, metavar="WAY")

    export = ways.add_parser("export", help="write the rows for a tool, the least confident first")
    export.add_argument("dataset")
    export.add_argument("--format", choices=("coco", "label-studio"), required=True)
    export.add_argument("--out", type=Path, required=True, metavar="DIR")
    export.add_argument("--split", nargs="+", help="default: all")
    export.add_argument("--limit", type=int, metavar="N", help="only the N least confident rows")
    export.set_defaults(run=_export)

    back = ways.add_parser("import", help="write the dataset again with the tool's edits")
    back.add_argument("file", type=Path, metavar="FILE.json", help="COCO JSON, or Label Studio's JSON export")
    back.add_argument("--dataset", required=True, help="the one that was exported")
    back.add_argument("--out", type=Path, required=True, metavar="DIR")
    back.set_defaults(run=_import)


def _export(args: argparse.Namespace) -> None:
    from dataset_scripts.reader import open_splits

    from ..labelling.corrections import export_rows

    rows = export_rows(open_splits(args.dataset, args.split), args.format, args.out, args.limit)
    print(f"Wrote {rows} rows to {args.out}.")


def _import(args: argparse.Namespace) -> None:
    from dataset_scripts.reader import open_splits

    from ..data.builds import derive
    from ..labelling.corrections import refined_splits

    tally = Counter[str]()
    tool, splits = refined_splits(open_splits(args.dataset), args.file, tally)
    written = derive(args.dataset, args.out, splits, "refined.md", tool=tool)
    print("; ".join(f"{count} {what}" for what, count in tally.items() if count))
    print_written(written, args.out)
