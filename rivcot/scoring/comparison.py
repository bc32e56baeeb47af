"""Several systems on one split: each one's scores over its seeds, and their paired differences."""

from collections.abc import Container, Mapping, Sequence
from itertools import combinations

from modeling_rivcot.limits import InputError

from .grades import Graded, counts_of, pair_counts
from .metrics import FREE_TEXT, STAGES
from .results import Comparison, SeedScore, SystemDifference, SystemScores
from .stages import stage_counts
from .statistics import Counts, holm, interval, paired

_LACKS = {
    "reasoning": "no reasoning of it was judged",
    "box_accuracy": "it or the split has no boxes",
    **dict.fromkeys(FREE_TEXT, "the split has no question without options"),
    **dict.fromkeys(("gap", "both"), "it or the split has no pair whose answer changes"),
    **dict.fromkeys(STAGES, "the split is not one of `rivcot build vcr`"),
}


def _counts(runs: Sequence[Graded], boxing: bool) -> dict[str, Counts]:
    """The scores that apply to a system. One that writes no box has no detection score, rather than one of 0."""
    names = ["exam_score", "f1", *FREE_TEXT, "reasoning"]
    if boxing or any(run.writes_boxes for run in runs):
        names += ["box_accuracy", "box_accuracy_right", "box_accuracy_wrong"]
    by_seed: dict[str, list[Counts]] = {}
    for run in runs:
        counts = {name: counts_of(run.grades, name) for name in names} | pair_counts(run.grades)
        counts |= stage_counts(run.grades)
        for name, own in counts.items():
            by_seed.setdefault(name, []).append(own)
    joined = {name: Counts.over_seeds(seeds) for name, seeds in by_seed.items()}
    return {name: own for name, own in joined.items() if own.mean is not None}


def _system(name: str, runs: Sequence[Graded], counts: Mapping[str, Counts]) -> SystemScores:
    scores = {
        score: SeedScore(own.mean, own.deviation, interval(own), own.scores.tolist()) for score, own in counts.items()
    }
    return SystemScores(
        name=name,
        seeds=len(runs),
        scores=scores,
        unparsed=sum(run.tallies["unparsed"] for run in runs),
        missing=sum(run.tallies["missing"] for run in runs),
        unjudged=sum(run.judging.unjudged for run in runs if run.judging),
    )


def compare(
    systems: Mapping[str, Sequence[Graded]],
    score: str = "exam_score",
    *,
    all_pairs: bool = False,
    against: str | None = None,
    boxing: Container[str] = (),
) -> Comparison:
    """`systems` gives one graded file for each seed.

    Each system is set against the one that `against` names, by default the first, or with `all_pairs` against all.
    Those in `boxing` were trained to write boxes, so they have a detection score even if they wrote none.
    """
    counts = {name: _counts(runs, name in boxing) for name, runs in systems.items()}
    if lacking := [name for name, own in counts.items() if score not in own]:
        raise InputError(f"{lacking[0]} has no {score} to compare: {_LACKS[score]}")
    first = next(iter(systems))
    baseline = against or first
    pairs = list(combinations(systems, 2)) if all_pairs else [(baseline, name) for name in systems if name != baseline]
    differences = [paired(counts[a][score], counts[b][score]) for a, b in pairs]
    corrected = holm([difference.p for difference in differences])
    return Comparison(
        n=len(systems[first][0].grades),
        pictures=counts[first]["exam_score"].pictures,
        metric=score,
        systems=[_system(name, runs, counts[name]) for name, runs in systems.items()],
        comparisons=[
            SystemDifference(b, a, own.difference, own.interval, own.p, p_corrected)
            for (a, b), own, p_corrected in zip(pairs, differences, corrected, strict=True)
        ],
    )
