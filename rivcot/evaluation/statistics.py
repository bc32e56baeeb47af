"""Intervals and tests for scores that are ratios of counts. The unit is the picture, since questions share them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 10_000
EXAM_QUESTIONS, PASS_MARK = 40, 35
_TAIL = 0.025
_CELLS = 2**22  # resamples are drawn in blocks of about this many numbers
Floats = NDArray[np.float64]
Interval = list[float] | None


def _divide(hits: Floats, totals: Floats) -> Floats:
    return np.divide(hits, totals, out=np.full_like(hits, np.nan), where=totals > 0)


@dataclass(frozen=True)
class Counts:
    """A score's numerator and denominator, [seeds, pictures]."""

    hits: Floats
    totals: Floats
    lowest: float = 0  # that the score can be; the highest is 1

    @classmethod
    def of(cls, pairs: ArrayLike, pictures: Sequence[object], lowest: float = 0) -> "Counts":
        """From one (numerator, denominator) for each question, and the name of each question's picture."""
        places = {name: place for place, name in enumerate(dict.fromkeys(pictures))}
        index = np.array([places[name] for name in pictures], dtype=int)
        hits, totals = (np.bincount(index, column, len(places))[None] for column in np.reshape(pairs, (-1, 2)).T)
        return cls(hits.astype(float), totals.astype(float), lowest)

    @classmethod
    def over_seeds(cls, runs: Sequence["Counts"]) -> "Counts":
        hits, totals = np.concatenate([run.hits for run in runs]), np.concatenate([run.totals for run in runs])
        return cls(hits, totals, runs[0].lowest)

    @property
    def scores(self) -> Floats:
        """One for each seed that has anything to count."""
        scores = _divide(self.hits.sum(1), self.totals.sum(1))
        return scores[~np.isnan(scores)]

    @property
    def mean(self) -> float | None:
        return float(self.scores.mean()) if len(self.scores) else None

    @property
    def deviation(self) -> float | None:
        return float(self.scores.std(ddof=1)) if len(self.scores) > 1 else None

    @property
    def pictures(self) -> int:
        return int(self.totals.any(0).sum())

    def resampled(self, weights: Floats) -> Floats:
        """The mean score for each row of `weights`, which says how often each picture was drawn."""
        counted = self.totals.any(1)
        return _divide(weights @ self.hits[counted].T, weights @ self.totals[counted].T).mean(1)

    def seed_noise(self, rng: np.random.Generator, resamples: int) -> Floats:
        """How far the mean over these seeds may lie from the mean over all seeds."""
        if not (deviation := self.deviation):
            return np.zeros(resamples)
        seeds = len(self.scores)
        return rng.standard_t(seeds - 1, resamples) * deviation / np.sqrt(seeds)


def _blocks(pictures: int, resamples: int) -> Iterator[int]:
    step = max(_CELLS // pictures, 1)
    return (min(step, resamples - start) for start in range(0, resamples, step))


def _weights(pictures: int, resamples: int, rng: np.random.Generator) -> Iterator[Floats]:
    for size in _blocks(pictures, resamples):
        drawn = rng.integers(pictures, size=(size, pictures)) + np.arange(size)[:, None] * pictures
        yield np.bincount(drawn.ravel(), minlength=size * pictures).reshape(size, pictures).astype(float)


def _percentiles(values: Floats, lowest: float, highest: float, pictures: int) -> list[float]:
    low, high = np.nanquantile(values, [_TAIL, 1 - _TAIL])
    if high - low < 1e-12:
        # Every picture gave the same result, so resampling shows no doubt. This share of others could still differ.
        unseen = 1 - _TAIL ** (1 / pictures)
        low, high = low - unseen * (low - lowest), high + unseen * (highest - high)
    return [float(np.clip(end, lowest, highest)) for end in (low, high)]


def interval(counts: Counts, resamples: int = RESAMPLES) -> Interval:
    """The 95% percentile bootstrap interval of the mean score. None with fewer than two pictures."""
    if counts.pictures < 2:
        return None
    rng = np.random.default_rng(0)
    scores = np.concatenate([counts.resampled(block) for block in _weights(counts.hits.shape[1], resamples, rng)])
    return _percentiles(scores + counts.seed_noise(rng, resamples), counts.lowest, 1, counts.pictures)


@dataclass(frozen=True)
class Difference:
    difference: float
    interval: Interval
    p: float


def paired(first: Counts, second: Counts, resamples: int = RESAMPLES) -> Difference:
    """`second` less `first`, on the same pictures.

    The p-value is two-sided, from swapping the two systems' results on random pictures.
    """
    rng, pictures = np.random.default_rng(0), first.hits.shape[1]
    noise = second.seed_noise(rng, resamples) - first.seed_noise(rng, resamples)
    gaps = [second.resampled(block) - first.resampled(block) for block in _weights(pictures, resamples, rng)]
    reach = 1 - first.lowest
    bounds = _percentiles(np.concatenate(gaps) + noise, -reach, reach, pictures) if pictures > 1 else None

    a, b = (np.stack([counts.hits.mean(0), counts.totals.mean(0)], axis=1) for counts in (first, second))

    def gap(swapped: Floats) -> Floats:
        moved = swapped @ (a - b)
        return _divide(*(b.sum(0) + moved).T) - _divide(*(a.sum(0) - moved).T)

    null = np.concatenate(
        [gap(rng.integers(2, size=(n, pictures)).astype(float)) for n in _blocks(pictures, resamples)]
    )
    as_far = ~(np.abs(null + noise) < abs(gap(np.zeros((1, pictures)))[0]) - 1e-12)
    difference = float(second.scores.mean() - first.scores.mean())
    return Difference(difference, bounds, float((as_far.sum() + 1) / (resamples + 1)))


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values corrected for their number, by Holm's method."""
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(p_values), 0, -1))
    return list(corrected.clip(max=1).tolist())


def pass_chance(exam_score: float) -> float:
    """The chance of at least 35 right in 40 questions that are drawn independently."""
    from scipy.special import bdtrc

    return float(bdtrc(PASS_MARK - 1, EXAM_QUESTIONS, exam_score))
