"""CoCT with more and more examples, beside its baselines. Each row is a prediction file, and resumes."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from dataset_scripts.reader import Split, open_split
from dataset_scripts.record import Record
from dataset_scripts.writer import write_dataset
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.question import Question
from rivcot.counterfactual.coct.settings import PromptingSettings
from rivcot.inference.engine import Engine
from rivcot.inference.predictions import predict
from rivcot.outputs.writing import new_folder
from rivcot.scoring.grades import Grade, answer_key, changed_pairs, grade
from rivcot.scoring.prediction_files import read_predictions
from rivcot.scoring.scores import score
from rivcot.scoring.statistics import Counts, interval

ROWS = ("0", "4", "8", "16", "24", "54", "24-random", "24-originals")


def leanings(grades: Sequence[Grade]) -> Counts:
    """For each pair, whether the edit makes its own answer likelier; a tie counts half. A habit cancels out."""
    counts, scenes = [], []
    for _, original, edited in changed_pairs(grades):
        letter = edited.right[0]
        before, after = (own.row["probabilities"][letter] for own in (original, edited))
        counts.append((0.5 if after == before else after > before, 1))
        scenes.append(edited.record.image)
    return Counts.of(counts, scenes)


def without_options(record: Record) -> Record:
    question, letter = record.question, record.solution.answers[0]
    solution = replace(record.solution, answers=(question.lettered[letter],))
    return replace(record, question=Question(question.parts), solution=solution)


def table_row(name: str, file: Path, split: Split) -> str:
    graded = grade(read_predictions(file), answer_key(split.records(pictures=False)))
    pairs = score(graded).counterfactual
    if not pairs or not pairs["pairs"]:
        raise SystemExit(f"{file} has no pair whose answer changes")
    low, high = pairs["intervals"]["gap"] or (-1, 1)
    cells = [
        name,
        f"{pairs['original']:.2f}",
        f"{pairs['counterfactual']:.2f}",
        f"{pairs['gap']:+.2f} ({low:+.2f} to {high:+.2f})",
        f"{pairs['both']:.2f}",
    ]
    if graded.grades[0].record.question.options:
        leaning = leanings(graded.grades)
        cells.append(f"{fmean(own.given == ['B'] for own in graded.grades):.2f}")
        cells.append("{:.2f} ({:.2f} to {:.2f})".format(leaning.scores[0], *interval(leaning) or (0, 1)))
    return f"| {' | '.join(cells)} |"


def prompting_of(row: str, args: argparse.Namespace) -> PromptingSettings:
    count, _, kind = row.partition("-")
    if not count.isdigit() or not int(count):
        return PromptingSettings(prompting=None if count.isdigit() else row)
    return PromptingSettings(
        prompting=kind if kind in ("gqa", "auto-cot") else "coct",
        examples=args.examples,
        pairs=int(count) // 2,
        translator=args.translator,
        choose="random" if kind == "random" else "similar",
        originals_only=kind == "originals",
        example_size=args.example_size,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", required=True, help="of pairs; its test split is asked")
    parser.add_argument("--examples", required=True, help="of pairs; its train split is shown")
    parser.add_argument("--translator")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--example-size", type=int, default=256)
    parser.add_argument(
        "--rows",
        nargs="+",
        default=ROWS,
        help="N examples, N-random, N-originals, N-gqa, N-auto-cot, analogical or ddcot",
    )
    parser.add_argument("--max-new-tokens", type=int, default=Decoding.max_new_tokens)
    parser.add_argument("--open", action="store_true", help="ask the questions without their options")
    parser.add_argument("--out", type=Path, default=Path("coct"))
    args = parser.parse_args()
    split, engine = open_split(args.dataset, "test"), Engine(args.model, written_answer=True)  # encodes a picture once
    args.out.mkdir(parents=True, exist_ok=True)
    header = ["examples", "original", "edited", "gap", "both right"]
    if args.open:
        if not (folder := args.out / "asked").exists():
            with new_folder(folder) as staged:
                write_dataset(staged, {"test": map(without_options, split.records())})
        split = open_split(str(folder), "test")
    else:
        header += ["answers B", "leans the right way"]
    print(f"| {' | '.join(header)} |\n" + "|---" * len(header) + "|")
    for name in args.rows:
        if not (file := args.out / f"{name}.jsonl").exists():
            prompting = prompting_of(name, args)
            # Long prompts take memory for each row of a batch.
            size = 2 if prompting.method == "coct" else 24
            prompting = replace(prompting, max_new_tokens=args.max_new_tokens, batch_size=size)
            predict(split, file, engine, prompting.decoding(), prompter=prompting.method_for(split))
        print(table_row(name, file, split), flush=True)


if __name__ == "__main__":
    main()
