"""How often a judge agrees on pairs whose verdict is known by construction."""

import argparse
import re
from collections.abc import Callable
from contextlib import nullcontext
from random import Random

from dataset_scripts.reader import open_split
from modeling_rivcot.conversation import write_question
from rivcot.client import judge_calls
from tests.servers import transformers_serve

_OPPOSITES = {"above": "within", "within": "above", "is in view": "is not in view"}


def other_number(text: str) -> str:
    first = re.search(r"\d+", text)
    return re.sub(rf"\b{first[0]}\b", str(int(first[0]) + 10), text) if first else text


def other_conclusion(text: str) -> str:
    return re.sub("|".join(_OPPOSITES), lambda found: _OPPOSITES[found[0]], text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", required=True, help="with explanations about speed limits, such as scenes")
    parser.add_argument("--split", default="train")
    parser.add_argument("--judge", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--judge-url", help="default: start `transformers serve` on loopback")
    parser.add_argument("--each", type=int, default=12, help="pairs of each kind")
    args = parser.parse_args()
    records = list({r.solution.explanation: r for r in open_split(args.dataset, args.split).records()}.values())
    Random(0).shuffle(records)

    kinds: dict[str, Callable[[str], str]] = {
        "the gold explanation": str,
        "another number": other_number,
        "another conclusion": other_conclusion,
    }
    with nullcontext(args.judge_url) if args.judge_url else transformers_serve(args.judge) as url:
        for name, change in kinds.items():
            passes = change is str
            usable = [r for r in records if passes or change(r.solution.explanation) != r.solution.explanation]
            golds = [record.solution.explanation for record in usable[: args.each]]
            questions = [write_question(record.question) for record in usable[: args.each]]
            settings = judge_calls.JudgeOptions(
                model=args.judge, base_url=url, concurrency=1, timeout=600, max_tokens=100, cache=False
            )
            result = judge_calls.reasoning_judge(list(map(change, golds)), golds, questions, **settings)
            agreed, tokens = result["verdicts"].count(passes), result["prompt_tokens"] + result["completion_tokens"]
            print(
                f"{name}: agreed on {agreed} of {len(golds)}; unjudged {result['causes']}; {tokens} tokens", flush=True
            )


if __name__ == "__main__":
    main()
