"""`rivcot label`."""

import argparse
import json
from collections import deque
from pathlib import Path
from typing import Any

from ..labelling.stages import DEFAULT_DETECTOR, DEFAULT_STAGES, STAGES
from ..storage.resources import public_name
from .common import fields_in, printable, quiet_libraries
from .written import print_written


def add_language_model_flags(parser: argparse.ArgumentParser, title: str) -> None:
    group = parser.add_argument_group(f"{title} (the key is read from OPENAI_API_KEY)")
    group.add_argument("--llm", dest="model", metavar="MODEL", help="its name on the server, such as gpt-4o-mini")
    group.add_argument("--base-url", metavar="URL", help="such as http://127.0.0.1:8000/v1 (default: OpenAI's)")
    group.add_argument("--text-only", action="store_true", help="send it no pictures")
    group.add_argument("--concurrency", type=int, default=8, metavar="N", help="calls at a time (default: 8)")
    group.add_argument("--timeout", type=float, default=60, metavar="SECONDS", help="for each call (default: 60)")
    group.add_argument("--retries", type=int, default=4, metavar="N", help="for each call (default: 4)")


def server_of(args: argparse.Namespace) -> Any:
    from modeling_rivcot.limits import InputError

    from ..labelling.chat import Server

    if args.base_url and not args.model:
        raise InputError("--base-url needs --llm, the model's name on that server")
    return Server(**fields_in(args, Server)) if args.model else None


def register(commands: Any) -> None:
    parser = commands.add_parser("label", help="give a dataset entities, boxes and interleaved explanations")
    parser.add_argument("dataset")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--split", nargs="+", help="label and write only these (default: all)")
    parser.add_argument(
        "--stages",
        nargs="+",
        choices=(*STAGES, "all"),
        default=DEFAULT_STAGES,
        metavar="STAGE",
        help=f"all, or some of {', '.join(STAGES)} (default: from name on)",
    )
    parser.add_argument(
        "--relabel", action="store_true", help="replace the boxes that rows have, and compare with them"
    )
    parser.add_argument("--vocabulary", type=Path, metavar="FILE.yaml", help="the allowed labels, with their synonyms")
    parser.add_argument("--language", default="English", help="to translate into (default: English)")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="default: ~/.cache/rivcot/label")
    parser.add_argument("--dry-run", action="store_true", help="estimate the calls and tokens, and write nothing")
    parser.add_argument("--json", action="store_true", help="print the summary as one JSON object")
    boxes = parser.add_argument_group("the detector")
    boxes.add_argument(
        "--detector", default=DEFAULT_DETECTOR, help="OWL-ViT, OWLv2 or GroundingDINO (default: %(default)s)"
    )
    boxes.add_argument("--threshold", type=float, help="the least confidence of a box (default: the detector's own)")
    boxes.add_argument("--keep", type=int, default=5, metavar="N", help="the best boxes of a row (default: 5)")
    boxes.add_argument("--batch-size", type=int, default=8, metavar="N", help="pictures at a time (default: 8)")
    boxes.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: the best there is)")
    add_language_model_flags(parser, "a language model in place of the rules")
    parser.set_defaults(run=_label)


def _label(args: argparse.Namespace) -> None:
    from dataset_scripts.reader import open_splits

    from ..data.builds import derive
    from ..labelling.pipeline import Labelling, Pipeline
    from ..labelling.vocabulary import Vocabulary

    chosen = {
        "stages": tuple(stage for stage in STAGES if stage in args.stages or "all" in args.stages),
        "vocabulary": Vocabulary.read(args.vocabulary) if args.vocabulary else Vocabulary(),
        "server": server_of(args),
    }
    pipeline = Pipeline(Labelling(**{**fields_in(args, Labelling), **chosen}))
    splits = {name: pipeline.run(split.records()) for name, split in open_splits(args.dataset, args.split).items()}
    if args.dry_run:
        for records in splits.values():
            deque(records, 0)
        _print_estimate(pipeline.summary().get("language_model", {}), args.json)
        return
    if "locate" in chosen["stages"]:
        quiet_libraries()
        _ = pipeline.locator  # a detector that cannot be had is found before any call is paid for
    makers = {"detector": public_name(args.detector), "llm": args.model and public_name(args.model)}
    written = derive(args.dataset, args.out, splits, "labelled.md", ran=chosen["stages"], **makers)
    summary = pipeline.summary()
    if args.json:
        print(json.dumps({**summary, "rows": {name: split.rows for name, split in written.splits.items()}}))
        return
    for name, counts in {**summary.pop("stages"), **summary}.items():
        listed = "; ".join(f"{count} {what.replace('_', ' ')}" for what, count in counts.items())
        print(printable(f"{name.replace('_', ' ')}: {listed or 'nothing to do'}"))
    print_written(written, args.out)


def _print_estimate(usage: dict[str, int], as_json: bool) -> None:
    usage = {name: usage.get(name, 0) for name in ("calls", "cached", "prompt_tokens", "completion_tokens")}
    text = "About {calls} calls, with {prompt_tokens} prompt and {completion_tokens} reply tokens; {cached} are cached."
    print(json.dumps(usage) if as_json else text.format(**usage))
