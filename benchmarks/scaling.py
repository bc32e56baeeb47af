"""Time and memory of the decoder for ten times the questions, each about a picture of its own."""

import argparse
from collections import deque
from itertools import islice

from dataset_scripts.reader import open_split
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.jobs import Job
from rivcot import load_model
from rivcot.inference.decoder import Decoder

from .measuring import FIRST_STARTER, Measure, measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=FIRST_STARTER, help="default: the first starter, which writes its boxes")
    parser.add_argument("--dataset", required=True, help="from `rivcot build scenes`")
    parser.add_argument("--split", default="train")
    parser.add_argument("--questions", type=int, default=20, help="in the smaller run")
    parser.add_argument("--batch-size", type=int, default=16, help="the smaller run must be able to fill it")
    args = parser.parse_args()
    split, model = open_split(args.dataset, args.split), load_model(args.model)
    if len(split) < 10 * args.questions:
        parser.error(f"the split needs {10 * args.questions} rows")

    def run(count: int) -> Measure:
        decoder = Decoder(model, Decoding(batch_size=args.batch_size))
        with measured(model.device) as measure:
            deque(decoder.run(Job(r.image, r.question) for r in islice(split.records(), count)), maxlen=0)
        return measure

    run(1)
    few, many = run(args.questions), run(10 * args.questions)
    print(f"{args.questions:5} questions {few}\n{10 * args.questions:5} questions {many}")
    print(f"time {many.seconds / few.seconds:.2f} times, memory {many.peak / few.peak:.2f} times")


if __name__ == "__main__":
    main()
