"""Several systems on one split: each one's scores over its seeds, and their paired differences."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import combinations
from typing import Any

from modeling_rivcot.limits import InputError

from .grades import Graded, counts_of, pair_counts
from .statistics import Counts, holm, interval, paired

_LACKS = {
    "reasoning": "no reasoning of it was judged",
    "box_accuracy": "it or the split has no boxes",
    **dict.fromkeys(("gap", "both"), "it or the split has no pair whose answer changes"),
}


def _counts(runs: Sequence[Graded]) -> dict[str, Counts]:
    """The scores that apply to a system. One that writes no box has no detection score, rather than one of 0."""
    names = ["exam_score", "f1", "reasoning"]
    if any(any(grade.boxes) for run in runs for grade in run.grades):
        names += ["box_accuracy", "box_accuracy_right", "box_accuracy_wrong"]
    counts = {name: Counts.over_seeds([counts_of(run.grades, name) for run in runs]) for name in names}
    pairs = [pair_counts(run.grades) for run in runs]
    counts.update({name: Counts.over_seeds([own[name] for own in pairs]) for name in pairs[0]})
    return {name: own for name, own in counts.items() if own.mean is not None}


def _system(name: str, runs: Sequence[Graded], counts: Mapping[str, Counts]) -> dict[str, Any]:
    return {
        "name": name,
        "seeds": len(runs),
        "scores": {
            score: {"mean": own.mean, "deviation": own.deviation, "interval": interval(own), "by_seed": [*own.scores]}
            for score, own in counts.items()
        },
        **{tally: sum(run.tallies[tally] for run in runs) for tally in ("unparsed", "missing")},
        "unjudged": sum(run.judging["unjudged"] for run in runs if run.judging),
    }


def compare(
    systems: Mapping[str, Sequence[Graded]], score: str = "exam_score", *, all_pairs: bool = False
) -> dict[str, Any]:
    """`systems` gives one graded file for each seed. Each system is set against the first, or against every other."""
    counts = {name: _counts(runs) for name, runs in systems.items()}
    if lacking := [name for name, own in counts.items() if score not in own]:
        raise InputError(f"{lacking[0]} has no {score} to compare: {_LACKS[score]}")
    first, *others = systems
    pairs = list(combinations(systems, 2)) if all_pairs else [(first, other) for other in others]
    differences = [paired(counts[a][score], counts[b][score]) for a, b in pairs]
    corrected = holm([difference.p for difference in differences])
    return {
        "n": len(systems[first][0].grades),
        "pictures": counts[first]["exam_score"].pictures,
        "metric": score,
        "systems": [_system(name, runs, counts[name]) for name, runs in systems.items()],
        "comparisons": [
            {"system": b, "against": a, **asdict(difference), "p_corrected": p}
            for (a, b), difference, p in zip(pairs, differences, corrected, strict=True)
        ],
    }
