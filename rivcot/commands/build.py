"""`rivcot build`."""

import argparse
import logging
from pathlib import Path
from typing import Any

from .common import printable

logger = logging.getLogger(__name__)
_SHOWN = 20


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


def _drivingvqa(args: argparse.Namespace) -> None:
    from ..building import build_drivingvqa

    _report(build_drivingvqa(args.source, args.out, args.holdout), args.out)


def _scenes(args: argparse.Namespace) -> None:
    from ..building import build_scenes

    counts = {"train": args.train, "validation": args.validation, "test": args.test}
    _report(build_scenes(args.out, counts, args.seed), args.out)


def _report(written: Any, out: Path) -> None:
    from ..building import NOTICES

    for name, split in written.splits.items():
        for notice in [notice for notice in split.notices if notice.skipped][:_SHOWN]:
            logger.warning("Skipped %s record %s: %s", name, printable(notice.id), printable(notice.reason))
        print(f"{name}: {split.rows} rows, {split.skipped} skipped, {len(split.notices) - split.skipped} repairs")
    noticed = any(split.notices for split in written.splits.values())
    print(f"Wrote {out}." + (f" {out / NOTICES} names every skipped or repaired record." if noticed else ""))
