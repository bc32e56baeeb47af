"""The language model's time with and without drafted tokens. The pictures are encoded once, before either is timed."""

import argparse
from collections import Counter
from itertools import islice

from dataset_scripts.reader import open_split
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.jobs import Job
from modeling_rivcot.tiles import TileEncoder
from rivcot.inference.decoder import Decoder
from rivcot.inference.loading import load_model

from .measuring import FIRST_STARTER, measured


class Undrafted(Decoder):
    draft_length = 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=FIRST_STARTER, help="default: the first starter, which writes its boxes")
    parser.add_argument("--dataset", required=True)
    parser.add_argument("--split", default="train")
    parser.add_argument("--limit", type=int, default=16)
    parser.add_argument("--batch-size", type=int, default=8)
    args = parser.parse_args()
    jobs = [Job(r.image, r.question) for r in islice(open_split(args.dataset, args.split).records(), args.limit)]
    model, decoding = load_model(args.model), Decoding(constrained=False, batch_size=args.batch_size)
    tiles = TileEncoder(model, Counter())
    list(Decoder(model, decoding, tiles).run(jobs))

    runs = []
    for kind in (Undrafted, Decoder):
        decoder = kind(model, decoding, tiles)
        with measured(model.device) as measure:
            runs.append(({index: trace.tokens for index, trace in decoder.run(jobs)}, measure))
        counts = decoder.counts
        print(f"{kind.__name__:<10}{measure}; {counts['passes']} passes")
    (plain, slow), (drafted, fast) = runs
    print(f"ratio     {slow.seconds / fast.seconds:8.2f}; {counts['accepted']} of {counts['drafted']} guesses right")
    print(f"same tokens: {sum(plain[index] == drafted[index] for index in plain)} of {len(jobs)}")


if __name__ == "__main__":
    main()
