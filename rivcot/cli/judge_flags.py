"""The flags of the commands that can have reasoning judged."""

import argparse
from typing import Any

from modeling_rivcot.limits import InputError

_OPTIONS = {"base_url": "judge_url", "concurrency": "judge_concurrency", "timeout": "judge_timeout"}


def add_judge_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("judging the reasoning (the key is read from OPENAI_API_KEY)")
    group.add_argument("--judge", metavar="MODEL", help="the judge's name on its server, such as gpt-4o-mini")
    group.add_argument("--judge-url", metavar="URL", help="such as http://127.0.0.1:8000/v1 (default: OpenAI's)")
    group.add_argument("--judge-concurrency", type=int, metavar="N", help="calls at a time (default: 8)")
    group.add_argument("--judge-timeout", type=float, metavar="SECONDS", help="for each call (default: 60)")


def judge_of(args: argparse.Namespace) -> dict[str, Any]:
    options = {name: value for name, flag in _OPTIONS.items() if (value := getattr(args, flag)) is not None}
    if options and not args.judge:
        raise InputError("name the judge's model with --judge")
    return {"model": args.judge, **options} if args.judge else {}
