"""The comparison's tables, in Markdown."""

from collections.abc import Callable, Mapping, Sequence
from statistics import mean

from tabulate import tabulate

from rivcot.scoring.statistics import Counts, paired

from .questions import ORDINARY, SMALL_THINGS, Case, Reply

Replies = Mapping[str, Reply]  # by the case's id


def _share(cases: Sequence[Case], replies: Replies, test: Callable[[Case, Reply], float]) -> float | None:
    complete = cases and all(case.id in replies for case in cases)
    return mean(test(case, replies[case.id]) for case in cases) if complete else None


def _table(rows: Sequence[Mapping[str, object]]) -> str:
    return tabulate(rows, "keys", "github", floatfmt=".2f") + "\n"


def scores(cases: Sequence[Case], systems: Mapping[str, Replies], seconds: Mapping[str, float]) -> str:
    small, ordinary = ([case for case in cases if case.set in sets] for sets in (SMALL_THINGS, ORDINARY))
    pooled, by_set = [], []
    for name in dict.fromkeys([*systems, *seconds]):
        replies = systems.get(name, {})
        pooled.append(
            {
                "system": name,
                f"holds the answer ({len(small)})": _share(small, replies, Case.is_right),
                "exactly right": _share(small, replies, Case.is_exact),
                f"ordinary ({len(ordinary)})": _share(ordinary, replies, Case.is_right),
                "seconds": seconds.get(name),
                "gold in a crop": _share(small, replies, Case.is_shown),
                "crops": _share(small, replies, lambda _, reply: len(reply.get("crops", ()))),
                "tiled": _share(small, replies, lambda _, reply: reply.get("tiled", False)),
            }
        )
        sets = {own: [case for case in cases if case.set == own] for own in (*SMALL_THINGS, *ORDINARY)}
        shares = {f"{own} ({len(part)})": _share(part, replies, Case.is_right) for own, part in sets.items()}
        by_set.append({"system": name, **shares})
    return f"{_table(pooled)}\n{_table(by_set)}"


def differences(cases: Sequence[Case], ours: Replies, rivals: Mapping[str, Replies]) -> str:
    """Ours less each rival's share of replies that hold the answer, with its paired 95% interval."""
    rows = []
    for name, replies in rivals.items():
        row = {"less": name}
        for title, sets in (("small things", SMALL_THINGS), ("ordinary", ORDINARY)):
            own = [case for case in cases if case.set in sets]
            first, second = (
                Counts.of([(case.is_right(given[case.id]), 1) for case in own], [case.picture for case in own])
                for given in (replies, ours)
            )
            gap = paired(first, second)
            row[title] = "{:+.2f} ({:+.2f} to {:+.2f})".format(gap.difference, *gap.interval or ())
        rows.append(row)
    return _table(rows)
