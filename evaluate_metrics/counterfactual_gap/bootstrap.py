"""The percentile bootstrap of scores that are ratios of counts. The unit is whatever rows share: a picture, a scene."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 10_000
_TAIL = 0.025
_CELLS = 2**22  # resamples are drawn in blocks of about this many numbers
Floats = NDArray[np.float64]


def ratios(hits: Floats, totals: Floats) -> Floats:
    """NaN where there is nothing to count."""
    return np.divide(hits, totals, out=np.full_like(hits, np.nan), where=totals > 0)


def block_sizes(units: int, resamples: int) -> Iterator[int]:
    step = max(_CELLS // units, 1)
    for start in range(0, resamples, step):
        yield min(step, resamples - start)


def resample(hits: Floats, totals: Floats, rng: np.random.Generator, resamples: int = RESAMPLES) -> Floats:
    """From counts [scores, units] to ratios [resamples, scores]. Every score is taken on the same draws."""
    units = hits.shape[1]
    blocks = []
    for size in block_sizes(units, resamples):
        drawn = rng.integers(units, size=(size, units)) + np.arange(size)[:, None] * units
        times = np.bincount(drawn.ravel(), minlength=size * units).reshape(size, units).astype(float)
        blocks.append(ratios(times @ hits.T, times @ totals.T))
    return np.concatenate(blocks)


def percentile_interval(resampled: Floats, lowest: float, highest: float, units: int) -> list[float]:
    """The middle 95% of one score's resampled values. The score lies between `lowest` and `highest`."""
    low, high = np.nanquantile(resampled, [_TAIL, 1 - _TAIL])
    if high - low < 1e-12:
        # Every unit gave the same result, so resampling shows no doubt. This share of others could still differ.
        unseen = 1 - _TAIL ** (1 / units)
        low, high = low - unseen * (low - lowest), high + unseen * (highest - high)
    return [float(np.clip(end, lowest, highest)) for end in (low, high)]
