"""The arithmetic of ANLS, free of `evaluate` so that `rivcot score` starts quickly."""

from collections.abc import Iterable, Sequence

THRESHOLD = 0.5


def text_rows(name: str, rows: Iterable[object]) -> list[list[str]]:
    """Check every row, since `evaluate` checks only the first. A text is a list of one, and None a list of none."""
    checked = []
    for index, row in enumerate(rows):
        texts = row.tolist() if hasattr(row, "tolist") else row
        texts = [] if texts is None else [texts] if isinstance(texts, str) else texts
        if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
            raise ValueError(f"{name}[{index}] must be a text or a list of texts, not {row!r:.80}")
        if name == "references" and not texts:
            raise ValueError(f"references[{index}] has no answer")
        if name == "predictions" and len(texts) > 1:
            raise ValueError(f"predictions[{index}] must be one answer, not {len(texts)}")
        checked.append(list(texts))
    return checked


def _edits(first: str, second: str) -> int:
    """The Levenshtein distance."""
    above = list(range(len(second) + 1))
    for row, letter in enumerate(first, 1):
        costs = [row]
        for column, other in enumerate(second):
            costs.append(min(above[column] + (letter != other), above[column + 1] + 1, costs[-1] + 1))
        above = costs
    return above[-1]


def similarity(answer: str, references: Sequence[str], threshold: float = THRESHOLD) -> float:
    """To the nearest reference."""
    given, best = " ".join(answer.lower().split()), 0.0
    for reference in references if given else ():
        right = " ".join(reference.lower().split())
        longer = max(len(given), len(right))
        # The lengths alone rule out a long reply, whose distance would be slow to count.
        if (
            abs(len(given) - len(right)) / longer <= threshold
            and (distance := _edits(given, right) / longer) <= threshold
        ):
            best = max(best, 1 - distance)
    return best


def anls(predictions: Iterable[object], references: Iterable[object], threshold: float = THRESHOLD) -> dict[str, float]:
    given, right = text_rows("predictions", predictions), text_rows("references", references)
    if len(given) != len(right) or not right:
        raise ValueError(f"there are {len(given)} predictions for {len(right)} references")
    if not 0 < threshold <= 1:
        raise ValueError(f"threshold must be above 0 and at most 1, not {threshold}")
    scores = [similarity("".join(answer), own, threshold) for answer, own in zip(given, right, strict=True)]
    return {"anls": sum(scores) / len(scores)}
