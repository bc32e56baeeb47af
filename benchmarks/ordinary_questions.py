"""Has fine-tuning cost a model its ordinary answers? Asks the questions of an MM-Vet table that have short answers.

    python -m benchmarks.ordinary_questions MM_VET/questions.jsonl starter HuggingFaceTB/SmolVLM-256M-Instruct

A row has `image`, `question` and `answer`. An answer is right if it holds, as whole words, every `<AND>` part of one
`<OR>` alternative. This is not MM-Vet's own score, which a language model gives.
"""

import argparse
import json
import re
from pathlib import Path

from rivcot import load_model


def is_right(given: str, gold: str) -> bool:
    def holds(part: str) -> bool:
        return bool(re.search(rf"(?<![\w.-]){re.escape(part.strip())}(?!\w|\.\d)", given, re.IGNORECASE))

    return any(all(map(holds, alternative.split("<AND>"))) for alternative in gold.split("<OR>"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--show", action="store_true", help="print each answer")
    args = parser.parse_args()
    rows = [json.loads(line) for line in args.table.read_text(encoding="utf-8").splitlines()]
    rows = [row for row in rows if len(row["answer"].split()) <= 2]
    asked = [{"image": args.table.parent / row["image"], "question": row["question"]} for row in rows]
    for name in args.models:
        traces = load_model(name, **({} if name == "starter" else {"format": "direct"})).reason(
            asked, max_new_tokens=64
        )
        assert isinstance(traces, list)
        right = [is_right(str(trace.answer or ""), row["answer"]) for trace, row in zip(traces, rows, strict=True)]
        for row, trace, verdict in zip(rows, traces, right, strict=True) if args.show else ():
            print(json.dumps([verdict, row["answer"], trace.text]))
        print(f"{name}: {sum(right)} of {len(rows)} right; took a crop on {sum(bool(t.crops) for t in traces)}")


if __name__ == "__main__":
    main()
