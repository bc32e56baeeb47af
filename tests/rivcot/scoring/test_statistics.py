import numpy as np
import pytest
from scipy import stats

from rivcot.scoring.statistics import Counts, holm, interval, paired

TRIALS, RESAMPLES, PICTURES = 1000, 600, 150


def simulated(rng, *lifts):
    """Pictures with one to four questions. They differ in difficulty, which averages 0.6, and systems by their lift."""
    asked, ease = rng.integers(1, 5, PICTURES), rng.beta(1.5, 0.5, PICTURES) * 0.8
    return [Counts(rng.binomial(asked, ease + lift)[None].astype(float), asked[None].astype(float)) for lift in lifts]


def covers(bounds, truth):
    return bounds[0] <= truth <= bounds[1]


def test_intervals_cover_the_truth_93_to_97_times_in_100():
    rng, score, difference, naive = np.random.default_rng(0), 0, 0, 0
    for _ in range(TRIALS):
        first, second = simulated(rng, 0, 0.1)
        score += covers(interval(first, RESAMPLES), 0.6)
        difference += covers(paired(first, second, RESAMPLES).interval, 0.1)
        naive += abs(first.mean - 0.6) < 1.96 * np.sqrt(0.24 / first.totals.sum())
    assert 0.93 <= score / TRIALS <= 0.97 and 0.93 <= difference / TRIALS <= 0.97
    assert naive / TRIALS < 0.93  # resampling questions would not do


def test_equal_systems_differ_significantly_no_more_than_5_times_in_100():
    rng = np.random.default_rng(1)
    assert 0.02 <= np.mean([paired(*simulated(rng, 0, 0), RESAMPLES).p < 0.05 for _ in range(TRIALS)]) <= 0.06


def test_the_spread_of_seeds_is_not_taken_for_a_gain():
    rng, with_seeds, pooled = np.random.default_rng(2), [], []
    for _ in range(300):
        runs = simulated(rng, *rng.uniform(0, 0.2, 10))
        first, second = Counts.over_seeds(runs[:5]), Counts.over_seeds(runs[5:])
        with_seeds.append(paired(first, second, RESAMPLES).p < 0.05)
        sums = (Counts(own.hits.sum(0)[None], own.totals.sum(0)[None]) for own in (first, second))
        pooled.append(paired(*sums, RESAMPLES).p < 0.05)
    assert np.mean(with_seeds) <= 0.06 and np.mean(pooled) > 0.2


def of(results):
    return Counts.of([(result, 1) for result in results], range(len(results)))


@pytest.mark.parametrize(("won", "lost"), [(0, 0), (3, 0), (6, 0), (14, 5), (9, 11)])
def test_with_one_question_a_picture_the_p_value_is_mcnemars(won, lost):
    result = paired(of([0] * won + [1] * lost + [1] * 30), of([1] * won + [0] * lost + [1] * 30))
    assert result.p == pytest.approx(stats.binomtest(won, won + lost).pvalue if won else 1, abs=0.012)
    assert result.difference == pytest.approx((won - lost) / (won + lost + 30))


def test_the_interval_agrees_with_scipy():
    results = np.random.default_rng(0).random(300) < 0.7
    expected = stats.bootstrap([results], np.mean, method="percentile", rng=0).confidence_interval
    assert interval(of(results)) == pytest.approx(list(expected), abs=0.005)


def test_a_perfect_score_is_not_taken_for_certain():
    assert interval(of([1] * 10)) == pytest.approx(list(stats.binomtest(10, 10).proportion_ci()))
    assert interval(of([0] * 10)) == pytest.approx(list(stats.binomtest(0, 10).proportion_ci()))
    assert interval(of([1])) is None and of([]).mean is None


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.7, 0.6]) == [1, 1] and holm([]) == []
