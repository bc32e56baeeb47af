"""How often a model cites a box in pictures that lack what it is asked for."""

import argparse
from itertools import cycle
from pathlib import Path

from rivcot import load_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--question", action="append", required=True, help="several are asked in turn")
    args = parser.parse_args()
    rows = [{"image": str(own), "question": asked} for own, asked in zip(args.pictures, cycle(args.question))]
    traces = load_model(args.model).reason(rows)
    assert isinstance(traces, list)
    for picture, trace in zip(args.pictures, traces, strict=True):
        if trace.error or trace.stop_reason != "no_match":
            print(picture.name, trace.error or f"{trace.steps[0].confidence} {trace.text!r}")
    print(f"A box is cited in {sum(bool(trace.boxes) for trace in traces)} of {len(traces)} pictures.")


if __name__ == "__main__":
    main()
