"""`rivcot build`."""

import argparse
from pathlib import Path
from typing import Any

from dataset_scripts.box_conventions import CONVENTIONS
from dataset_scripts.sources.table.values import ANSWER_KINDS
from modeling_rivcot.limits import InputError

from . import cobra
from .written import print_written


def register(commands: Any) -> None:
    sources = commands.add_parser("build", help="build a dataset").add_subparsers(required=True, metavar="SOURCE")

    driving = sources.add_parser("drivingvqa", help="DrivingVQA, or anything in its raw format")
    driving.add_argument(
        "--source", type=Path, help="a folder or zip with train.json and test.json (default: download)"
    )
    driving.add_argument("--out", type=Path, default=Path("drivingvqa"), help="default: ./drivingvqa")
    driving.add_argument(
        "--holdout", type=float, default=0.0, metavar="SHARE", help="make the last training pictures a validation split"
    )
    driving.set_defaults(run=_drivingvqa)

    scenes = sources.add_parser("scenes", help="drawn road scenes with exact boxes")
    scenes.add_argument("--out", type=Path, default=Path("scenes"), help="default: ./scenes")
    for split, count in (("train", 400), ("validation", 50), ("test", 100)):
        scenes.add_argument(f"--{split}", type=int, default=count, metavar="N", help=f"scenes (default: {count})")
    scenes.add_argument("--seed", type=int, default=0)
    scenes.set_defaults(run=_scenes)

    aokvqa = sources.add_parser("aokvqa", help="A-OKVQA, from its JSON with COCO's photos, or from parquet")
    aokvqa.add_argument("--source", type=Path, nargs="+", default=[], help="files or their folder (default: download)")
    aokvqa.add_argument(
        "--coco", type=Path, metavar="DIR", help="for JSON: the folder with train2017, val2017, test2017"
    )
    aokvqa.add_argument("--direct", action="store_true", help="ask for direct answers, without the choices")
    aokvqa.add_argument("--out", type=Path, default=Path("aokvqa"), help="default: ./aokvqa")
    aokvqa.set_defaults(run=_aokvqa)

    _register_table(sources.add_parser("table", help="your own CSV, TSV, XLSX, JSON or JSONL file"))

    visual = sources.add_parser("visual-cot", help="Visual-CoT's JSONL files")
    visual.add_argument("files", type=Path, nargs="+", metavar="FILE.jsonl")
    visual.add_argument("--images", type=Path, metavar="DIR", help="default: the first file's folder")
    visual.add_argument("--split", choices=("train", "validation", "test"), default="train", help="default: train")
    visual.add_argument("--out", type=Path, default=Path("visual_cot"), help="default: ./visual_cot")
    visual.set_defaults(run=_visual_cot)

    vstar = sources.add_parser("vstar", help="V*Bench, with its options shuffled")
    vstar.add_argument("source", type=Path, help="a folder or zip with a JSON file beside each picture")
    vstar.add_argument("--seed", type=int, default=0)
    vstar.add_argument("--out", type=Path, default=Path("vstar"), help="default: ./vstar")
    vstar.set_defaults(run=_vstar)

    cobra.register(sources)


def _register_table(table: argparse.ArgumentParser) -> None:
    table.description = (
        "Columns: image, question, answer; and perhaps id, split, explanation, entities, context, kind, "
        "and the options as A, B, ... or as one list, options."
    )
    table.add_argument("file", type=Path)
    table.add_argument("--out", type=Path, help="default: the file's name without its suffix")
    table.add_argument(
        "--images", type=Path, metavar="DIR", help="where picture paths start (default: the file's folder)"
    )
    table.add_argument("--column", action="append", default=[], metavar="NAME=HEADER", help="such as image=Photo")
    table.add_argument("--boxes", choices=CONVENTIONS, metavar="CONVENTION", help=", ".join(CONVENTIONS))
    table.add_argument("--answers", choices=ANSWER_KINDS, help="default: letters or an option's text")
    table.add_argument("--sheet", help="of a workbook with several tables")
    table.add_argument("--encoding", help="if it is not UTF-8, UTF-16 or Windows-1252")
    table.add_argument("--credit", metavar="TEXT", help="for the card: who made the pictures and the labels")
    table.add_argument("--license", metavar="ID", help="for the card, such as cc-by-4.0")
    table.set_defaults(run=_table)


def _drivingvqa(args: argparse.Namespace) -> None:
    from ..data.builds import build_drivingvqa

    print_written(build_drivingvqa(args.source, args.out, args.holdout), args.out)


def _scenes(args: argparse.Namespace) -> None:
    from ..data.builds import build_scenes

    counts = {"train": args.train, "validation": args.validation, "test": args.test}
    print_written(build_scenes(args.out, counts, args.seed), args.out)


def _aokvqa(args: argparse.Namespace) -> None:
    from ..data.builds import build_aokvqa

    print_written(build_aokvqa(args.source, args.coco, args.out, args.direct), args.out)


def _table(args: argparse.Namespace) -> None:
    from dataset_scripts.sources.table import TableSource

    from ..data.builds import build_table

    if wrong := [pair for pair in args.column if "=" not in pair]:
        raise InputError(f"--column takes NAME=HEADER, such as image=Photo, not {wrong[0]!r}")
    headers, out = dict(pair.split("=", 1) for pair in args.column), args.out or Path(args.file.stem)
    table = TableSource(args.file, args.images, headers, args.boxes, args.answers, args.sheet, args.encoding)
    print_written(build_table(table, out, args.credit, args.license), out)


def _visual_cot(args: argparse.Namespace) -> None:
    from ..data.builds import build_visual_cot

    print_written(build_visual_cot(args.files, args.images, args.split, args.out), args.out)


def _vstar(args: argparse.Namespace) -> None:
    from ..data.builds import build_vstar

    print_written(build_vstar(args.source, args.out, args.seed), args.out)
