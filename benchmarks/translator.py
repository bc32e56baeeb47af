"""The translation model's exact programs, with each loss left out in turn, beside the nearest question's program."""

import argparse
import time

from dataset_scripts.reader import open_split
from rivcot.counterfactual.coct.prompts import nearest_programs
from rivcot.counterfactual.coct.settings import LOSSES
from rivcot.counterfactual.coct.translator_training import exact_share, train_translator, with_thumbnails


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", required=True, help="of pairs")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--held-out", type=int, default=4, help="each template's wording that training never sees")
    parser.add_argument("--out", help="a folder for the model with all three losses")
    args = parser.parse_args()
    train, test = (
        with_thumbnails(open_split(args.dataset, name).records(), args.dataset) for name in ("train", "test")
    )
    train, scenes = (
        [pair for pair in own if pair.records[0].details["wording"] != args.held_out] for own in (train, test)
    )
    wordings = [pair for pair in test if pair not in scenes]
    print(f"{len(train)} training pairs; unseen scenes {len(scenes)}; with unseen wordings too {len(wordings)}")

    nearest = nearest_programs(train)
    shares = [sum(nearest(pair.question) == pair.program for pair in own) / len(own) for own in (scenes, wordings)]
    print("nearest neighbour: {:.3f}, {:.3f}".format(*shares), flush=True)
    for left_out in (None, *LOSSES):
        start = time.process_time()
        model = train_translator(train, args.steps, [name for name in LOSSES if name != left_out])
        spent, shares = time.process_time() - start, [exact_share(model, own) for own in (scenes, wordings)]
        if args.out and not left_out:
            model.save_pretrained(args.out)
        name = f"without {left_out}" if left_out else "all three losses"
        print(f"{name}: {shares[0]:.3f}, {shares[1]:.3f}; {spent:.0f} s of processor time", flush=True)


if __name__ == "__main__":
    main()
