"""The arithmetic of the counterfactual gap, free of `evaluate` so that `rivcot score` starts quickly."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

ROLES = ("original", "counterfactual")
_RESAMPLES = 10_000
# What a pair adds to each score, by whether its original and its counterfactual were answered rightly.
_CELLS = ((True, True), (True, False), (False, True), (False, False))
_SCORES = {"original": (1, 1, 0, 0), "counterfactual": (1, 0, 1, 0), "gap": (0, 1, -1, 0), "both": (1, 0, 0, 0)}


def letter_rows(rows: Iterable[Any]) -> list[list[str]]:
    """Check every row, since `evaluate` checks only the first. None is no answer."""
    checked = []
    for index, row in enumerate(rows):
        if not isinstance(row, list | tuple | None) or not all(isinstance(letter, str) for letter in row or ()):
            raise ValueError(f"predictions[{index}] must be a list of letters such as ['A'], not {row!r:.80}")
        checked.append(list(row or ()))
    return checked


def pair_rows(rows: Iterable[Any]) -> list[dict[str, Any]]:
    """The fields that are scored against, from a dataset's rows or from plain dicts that have them."""
    checked = []
    for index, row in enumerate(rows):
        try:
            details = row.get("details", row)
            details = json.loads(details) if isinstance(details, str) else details
            functions = details.get("functions") or [function for function, _ in details.get("program", ())]
            rule = details.get("rule") or details.get("edit", {}).get("rule", "")
            if details["role"] not in ROLES or isinstance(row["answers"], str) or not row["answers"]:
                raise ValueError
            named = {"answers": list(row["answers"]), "pair": str(details["pair"]), "role": details["role"]}
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ValueError(f"references[{index}] needs answers, a pair, and a role: {' or '.join(ROLES)}") from None
        checked.append(
            {**named, "control": bool(details.get("control")), "rule": rule, "functions": sorted(set(functions))}
        )
    return checked


def _summary(outcomes: Sequence[tuple[bool, ...]]) -> dict[str, Any]:
    n, counts = len(outcomes), Counter(outcomes)
    shares = np.array([counts[cell] for cell in _CELLS]) / max(n, 1)
    if not n:
        return {"pairs": 0, **dict.fromkeys(_SCORES), "intervals": dict.fromkeys(_SCORES)}
    drawn = np.random.default_rng(0).multinomial(n, shares, _RESAMPLES) / n  # the same as resampling the pairs
    result: dict[str, Any] = {"pairs": n, **{name: float(shares @ weights) for name, weights in _SCORES.items()}}
    result["intervals"] = {}
    for name, weights in _SCORES.items():
        low, high = np.quantile(drawn @ weights, [0.025, 0.975])
        if high - low < 1e-12:  # every pair gave the same, and this share of others could still differ
            unseen = 1 - 0.025 ** (1 / n)
            low, high = low - unseen * (low - min(weights)), high + unseen * (1 - high)
        result["intervals"][name] = [float(low), float(high)]
    return result


def counterfactual_gap(predictions: Iterable[Any], references: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    given, rows = letter_rows(predictions), pair_rows(references)
    if len(given) != len(rows) or not rows:
        raise ValueError(f"there are {len(given)} predictions for {len(rows)} references")
    right: dict[str, dict[str, bool]] = {}
    for index, (letters, row) in enumerate(zip(given, rows, strict=True)):
        if row["role"] in right.setdefault(row["pair"], {}):
            raise ValueError(f"references[{index}] is a second {row['role']} of the pair {row['pair']}")
        right[row["pair"]][row["role"]] = set(letters) == set(row["answers"])
    whole = [row for row in rows if row["role"] == ROLES[0] and len(right[row["pair"]]) == 2]
    changing = [row for row in whole if not row["control"]]

    def summary(own: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
        return _summary([tuple(right[row["pair"]][role] for role in ROLES) for row in own])

    rules, functions = {row["rule"] for row in changing} - {""}, {name for row in changing for name in row["functions"]}
    return {
        **summary(changing),
        "controls": summary(row for row in whole if row["control"]),
        "by_rule": {name: summary(row for row in changing if row["rule"] == name) for name in sorted(rules)},
        "by_function": {
            name: summary(row for row in changing if name in row["functions"]) for name in sorted(functions)
        },
        "unpaired": len(rows) - 2 * len(whole),
    }
