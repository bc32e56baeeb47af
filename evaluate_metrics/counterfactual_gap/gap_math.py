"""The arithmetic of the counterfactual gap, free of `evaluate` so that `rivcot score` starts quickly."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from .bootstrap import Floats, percentile_interval, resample

ROLES = ("original", "counterfactual")
_LOWEST = {"original": 0, "counterfactual": 0, "gap": -1, "both": 0}  # that each score can be
Reference = Mapping[str, Any]  # a dataset's row, or a plain dict; `pair_rows` checks it


class PairRow(TypedDict):
    answers: list[str]
    pair: str
    scene: str
    role: str
    control: bool
    rule: str
    functions: list[str]


class PairScores(TypedDict):
    """The scores and intervals are None where there are no pairs."""

    pairs: int
    original: float | None
    counterfactual: float | None
    gap: float | None
    both: float | None
    intervals: dict[str, list[float] | None]


class GapResult(PairScores):
    controls: PairScores
    by_rule: dict[str, PairScores]
    by_function: dict[str, PairScores]
    unpaired: int


class _Outcome(NamedTuple):
    """A pair, and which of its two pictures were answered rightly."""

    row: PairRow
    original: bool
    counterfactual: bool


def letter_rows(rows: Iterable[object]) -> list[list[str]]:
    """Check every row, since `evaluate` checks only the first. None is no answer."""
    checked = []
    for index, row in enumerate(rows):
        if not isinstance(row, list | tuple | None) or not all(isinstance(letter, str) for letter in row or ()):
            raise ValueError(f"predictions[{index}] must be a list of letters such as ['A'], not {row!r:.80}")
        checked.append(list(row or ()))
    return checked


def _pair_row(row: Reference) -> PairRow:
    details = row.get("details", row)
    if isinstance(details, str):
        details = json.loads(details)
    if details["role"] not in ROLES or isinstance(row["answers"], str) or not row["answers"]:
        raise ValueError
    functions = details.get("functions") or [function for function, _ in details.get("program", ())]
    scene = details.get("scene")
    return PairRow(
        answers=list(row["answers"]),
        pair=str(details["pair"]),
        scene=str(details["pair"] if scene is None else scene),
        role=details["role"],
        control=bool(details.get("control")),
        rule=details.get("rule") or details.get("edit", {}).get("rule", ""),
        functions=sorted(set(functions)),
    )


def pair_rows(rows: Iterable[Reference]) -> list[PairRow]:
    """The fields that are scored against, from a dataset's rows or from plain dicts that have them."""
    checked = []
    for index, row in enumerate(rows):
        try:
            checked.append(_pair_row(row))
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ValueError(f"references[{index}] needs answers, a pair, and a role: {' or '.join(ROLES)}") from None
    return checked


def _outcomes(given: Sequence[list[str]], rows: Sequence[PairRow]) -> list[_Outcome]:
    right: dict[tuple[str, str], bool] = {}
    for index, (letters, row) in enumerate(zip(given, rows, strict=True)):
        if (row["pair"], row["role"]) in right:
            raise ValueError(f"references[{index}] is a second {row['role']} of the pair {row['pair']}")
        right[row["pair"], row["role"]] = set(letters) == set(row["answers"])
    return [
        _Outcome(row, right[row["pair"], "original"], right[row["pair"], "counterfactual"])
        for row in rows
        if row["role"] == "original" and (row["pair"], "counterfactual") in right
    ]


def _counts(outcomes: Iterable[_Outcome], places: Mapping[str, int]) -> tuple[Floats, Floats]:
    """The numerators and denominators [scores, scenes], in the order of `_LOWEST`."""
    hits, totals = np.zeros((2, len(_LOWEST), len(places)))
    for row, original, counterfactual in outcomes:
        place = places[row["scene"]]
        hits[:, place] += original, counterfactual, original - counterfactual, original and counterfactual
        totals[:, place] += 1
    return hits, totals


def _summary(hits: Floats, totals: Floats, resampled: Floats) -> PairScores:
    pairs, scenes = int(totals[0].sum()), int(np.count_nonzero(totals[0]))
    means: dict[str, float | None] = dict.fromkeys(_LOWEST)
    intervals: dict[str, list[float] | None] = dict.fromkeys(_LOWEST)
    if pairs:
        for index, (name, lowest) in enumerate(_LOWEST.items()):
            means[name] = float(hits[index].sum() / pairs)
            intervals[name] = percentile_interval(resampled[:, index], lowest, 1, scenes)
    return PairScores(
        pairs=pairs,
        original=means["original"],
        counterfactual=means["counterfactual"],
        gap=means["gap"],
        both=means["both"],
        intervals=intervals,
    )


def _summaries(groups: Sequence[Sequence[_Outcome]], scenes: Iterable[str]) -> list[PairScores]:
    """Drawing the resamples is most of the work, so it is done once for all groups."""
    places = {scene: place for place, scene in enumerate(dict.fromkeys(scenes))}
    hits, totals = zip(*(_counts(group, places) for group in groups), strict=True)
    resampled = resample(np.concatenate(hits), np.concatenate(totals), np.random.default_rng(0))
    return list(map(_summary, hits, totals, np.split(resampled, len(groups), axis=1)))


def counterfactual_gap(
    predictions: Iterable[object], references: Iterable[Reference], scenes: Iterable[str] = ()
) -> GapResult:
    """`scenes` names all the scenes of the split, for a caller that leaves out the rows of some."""
    given, rows = letter_rows(predictions), pair_rows(references)
    if len(given) != len(rows) or not rows:
        raise ValueError(f"there are {len(given)} predictions for {len(rows)} references")
    outcomes = _outcomes(given, rows)
    controls = [outcome for outcome in outcomes if outcome.row["control"]]
    changing = [outcome for outcome in outcomes if not outcome.row["control"]]
    by_rule: dict[str, list[_Outcome]] = {}
    by_function: dict[str, list[_Outcome]] = {}
    for outcome in changing:
        if outcome.row["rule"]:
            by_rule.setdefault(outcome.row["rule"], []).append(outcome)
        for function in outcome.row["functions"]:
            by_function.setdefault(function, []).append(outcome)
    by_rule, by_function = dict(sorted(by_rule.items())), dict(sorted(by_function.items()))

    groups = [changing, controls, *by_rule.values(), *by_function.values()]
    overall, of_controls, *others = _summaries(groups, [*scenes, *(row["scene"] for row in rows)])
    return {
        **overall,
        "controls": of_controls,
        "by_rule": dict(zip(by_rule, others[: len(by_rule)], strict=True)),
        "by_function": dict(zip(by_function, others[len(by_rule) :], strict=True)),
        "unpaired": len(rows) - 2 * len(outcomes),
    }
