"""The commands that write or describe a dataset."""

import json
import logging
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping

import rivcot

from ..workflows.built_dataset import BuiltDataset
from ..workflows.labels import ExportedRows, LabelEstimate, SearchEstimate
from .terminal import printable, quiet_libraries

logger = logging.getLogger(__name__)
_NOTICES_SHOWN, _CAUSES_SHOWN = 20, 3


def _print_counts(dataset: BuiltDataset) -> None:
    print(printable("; ".join(f"{count} {what}" for what, count in dataset.counts.items())))


def _print_dataset(dataset: BuiltDataset, *, before_labels: bool = False) -> None:
    from dataset_scripts.reader import is_test
    from dataset_scripts.turns import NO_EXPLANATION

    for name, split in dataset.splits.items():
        skipped = [notice for notice in split.notices if notice.skipped]
        for notice in skipped[:_NOTICES_SHOWN]:
            logger.warning("Skipped %s record %s: %s", name, notice.id, notice.reason)
        print(f"{name}: {split.rows} rows, {split.skipped} skipped, {split.repairs} repairs")
        reasons = (notice.reason for notice in split.notices if not notice.skipped)
        repairs = Counter(own for own in reasons if not own.endswith(tuple(split.partial)))  # those come below
        for cause, rows in repairs.most_common(_CAUSES_SHOWN):
            print(f"  repaired: {rows} ({cause})")
        partial = dict(split.partial)
        if is_test(name):  # nothing is trained on it
            partial.pop(NO_EXPLANATION, None)
        if before_labels and (rows := partial.pop(NO_EXPLANATION, 0)):
            advice = "`rivcot label` adds the boxes and reasoning to learn (see its --from-answers)"
            print(f"  {rows} of them train `direct` as they are; {advice}")
        for cause, rows in list(partial.items())[:_CAUSES_SHOWN]:
            print(f"  rows that not every format can train on: {rows} ({cause})")
    for words, count in dataset.shared_pictures.items():
        print(f"{words}: {count}; a score on the later split will be too high")
    notices = f" {dataset.notices} names every skipped or repaired record." if dataset.notices else ""
    print(f"Wrote {dataset.out}.{notices}")


def build(args: Namespace) -> None:
    if args.kind == "cobra" and args.settings.source:
        quiet_libraries()
    dataset = rivcot.build(args.kind, **vars(args.settings))
    if args.kind == "cobra":
        _print_counts(dataset)
    _print_dataset(dataset, before_labels=True)


def label(args: Namespace) -> None:
    if args.settings.from_answers or not args.settings.dry_run:
        quiet_libraries()
    result = rivcot.label(**vars(args.settings))
    if args.style == "json":
        print(json.dumps(result.to_dict()))
    elif isinstance(result, SearchEstimate):
        print(result)
    elif isinstance(result, LabelEstimate):
        tokens = f"{result.prompt_tokens} prompt and {result.completion_tokens} reply tokens"
        print(f"About {result.calls} calls, with {tokens}; {result.cached} are cached.")
    else:
        sections: dict[str, Mapping[str, float]] = {**result.stages, **result.measures}
        for name, counts in sections.items():
            listed = "; ".join(f"{count} {what.replace('_', ' ')}" for what, count in counts.items())
            print(printable(f"{name.replace('_', ' ')}: {listed or 'nothing to do'}"))
        _print_dataset(result)


def refine(args: Namespace) -> None:
    result = rivcot.refine(args.kind, **vars(args.settings))
    if isinstance(result, ExportedRows):
        print(f"Wrote {result.rows} rows to {result.out}.")
    else:
        _print_counts(result)
        _print_dataset(result)


def inspect(args: Namespace) -> None:
    from ..scoring.tables import Table, render

    result = rivcot.inspect(**vars(args.settings))
    if args.style == "json":
        print(json.dumps(result.to_dict()))
        return
    totals: dict[str, float] = {f"questions in {name}": count for name, count in result.questions.items()}
    totals |= {name.replace("_", " "): value for name, value in vars(result).items() if isinstance(value, int | float)}
    tables = []
    sections: dict[str, Mapping[str, float]] = {"totals": totals, **result.distributions}
    for name, counts in sections.items():
        rows = [[label, str(count)] for label, count in counts.items()]
        tables.append(Table([name.replace("_", " "), "n"], rows))
    notes = [f"Warning: {warning.message}" for warning in result.warnings] or ["No warnings."]
    if args.settings.out:
        notes.append(f"Wrote {args.settings.out}.")
    print(printable(render(tables, notes=notes)))
