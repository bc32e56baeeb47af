"""How well a pair dataset's answers can be guessed from the question and its options alone."""

import argparse
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from dataset_scripts.reader import open_split
from dataset_scripts.record import Record


def guessed(train: Sequence[Record], test: Sequence[Record]) -> list[bool]:
    """A logistic regression on each option, alone and with each word of the question, picks the likelier option."""

    def features(records: Sequence[Record]) -> list[dict[str, int]]:
        return [
            dict.fromkeys([letter, option, *(f"{word} {option}" for word in record.question.parts[0].split())], 1)
            for record in records
            for letter, option in zip("AB", record.question.options, strict=True)
        ]

    model = make_pipeline(DictVectorizer(), LogisticRegression(max_iter=1000))
    model.fit(features(train), [letter in record.solution.answers for record in train for letter in "AB"])
    picks = model.decision_function(features(test)).reshape(-1, 2).argmax(1)
    return ["AB"[pick] in record.solution.answers for pick, record in zip(picks, test, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", required=True)
    dataset = parser.parse_args().dataset
    train, test = (list(open_split(dataset, name).records(pictures=False)) for name in ("train", "test"))
    originals = [record for record in train + test if record.details["role"] == "original"]
    print(Counter(record.details["edit"]["rule"] for record in originals))
    print(Counter(name for record in originals for name in {name for name, _ in record.details["program"]}))
    for name, seen in (("all rows", train), ("originals", [r for r in train if r.details["role"] == "original"])):
        right = guessed(seen, test)
        print(
            f"trained on {name}: {fmean(right):.3f}; originals {fmean(right[::2]):.3f}, edited {fmean(right[1::2]):.3f}"
        )


if __name__ == "__main__":
    main()
