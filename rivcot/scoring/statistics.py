"""Intervals and tests for scores that are ratios of counts. The unit is the picture, since questions share them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .metric_modules import bootstrap
from .results import Interval

EXAM_QUESTIONS, PASS_MARK = 40, 35
Floats = NDArray[np.float64]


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
        scores = bootstrap.ratios(self.hits.sum(1), self.totals.sum(1))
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

    @property
    def counted(self) -> tuple[Floats, Floats]:
        """The hits and totals of the seeds that have anything to count."""
        seeds = self.totals.any(1)
        return self.hits[seeds], self.totals[seeds]

    def seed_noise(self, rng: np.random.Generator, resamples: int) -> Floats:
        """How far the mean over these seeds may lie from the mean over all seeds."""
        deviation = self.deviation
        if not deviation:
            return np.zeros(resamples)
        seeds = len(self.scores)
        return rng.standard_t(seeds - 1, resamples) * deviation / np.sqrt(seeds)


def interval(counts: Counts, resamples: int = bootstrap.RESAMPLES) -> Interval:
    """The 95% percentile bootstrap interval of the mean score. None with fewer than two pictures."""
    if counts.pictures < 2:
        return None
    rng = np.random.default_rng(0)
    scores = bootstrap.resample(*counts.counted, rng, resamples).mean(1)
    return bootstrap.percentile_interval(scores + counts.seed_noise(rng, resamples), counts.lowest, 1, counts.pictures)


@dataclass(frozen=True)
class Difference:
    difference: float
    interval: Interval
    p: float


def paired(first: Counts, second: Counts, resamples: int = bootstrap.RESAMPLES) -> Difference:
    """`second` less `first`, on the same pictures.

    The p-value is two-sided, from swapping the two systems' results on random pictures.
    """
    rng, pictures = np.random.default_rng(0), first.hits.shape[1]
    noise = second.seed_noise(rng, resamples) - first.seed_noise(rng, resamples)
    drawn = bootstrap.resample(*Counts.over_seeds([first, second]).counted, rng, resamples)
    of_first, of_second = np.split(drawn, [len(first.scores)], axis=1)
    gaps = of_second.mean(1) - of_first.mean(1)
    reach = 1 - first.lowest
    bounds = bootstrap.percentile_interval(gaps + noise, -reach, reach, pictures) if pictures > 1 else None

    a, b = (np.stack([counts.hits.mean(0), counts.totals.mean(0)], axis=1) for counts in (first, second))

    def gap(swapped: Floats) -> Floats:
        moved = swapped @ (a - b)
        return bootstrap.ratios(*(b.sum(0) + moved).T) - bootstrap.ratios(*(a.sum(0) - moved).T)

    null = np.concatenate(
        [gap(rng.integers(2, size=(n, pictures)).astype(float)) for n in bootstrap.block_sizes(pictures, resamples)]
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
