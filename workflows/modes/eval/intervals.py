"""Estimates with 95% confidence intervals, for which each case is one sample."""

import math
import statistics
from collections.abc import Sequence

from relook.engine.values import Value

_Z = statistics.NormalDist().inv_cdf(0.975)
# Student's t at 0.975, for 1 to 5 degrees of freedom. The series is inaccurate below 6.
_T_QUANTILES = (12.706, 4.303, 3.182, 2.776, 2.571)


class Estimate(Value):
    """The bounds are None if there are too few samples."""

    value: float
    low: float | None = None
    high: float | None = None


def estimate_ratio(samples: Sequence[tuple[int, int]]) -> Estimate | None:
    """Return the pooled ratio of (successes, trials) `samples`, or None if there is no trial.

    The trials of one case are correlated, so this is Wilson's interval for the effective sample
    size, which is between the number of cases and the number of trials.
    """
    samples = [(successes, trials) for successes, trials in samples if trials]
    if not samples:
        return None
    case_count, trial_count = len(samples), sum(trials for _, trials in samples)
    ratio = sum(successes for successes, _ in samples) / trial_count
    squared_error = sum((successes - ratio * trials) ** 2 for successes, trials in samples)
    sample_size = float(case_count)
    if case_count > 1 and 0 < ratio < 1:
        variance = squared_error / trial_count**2 * case_count / (case_count - 1)
        effective_size = ratio * (1 - ratio) / variance if variance else math.inf
        sample_size = min(max(effective_size, case_count), trial_count)
    weight = _Z**2 / sample_size
    center = (ratio + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * ratio * (1 - ratio) + weight**2 / 4) / (1 + weight)
    low = 0 if ratio == 0 else center - margin  # Avoids a rounding error at the bounds.
    return Estimate(value=ratio, low=low, high=1 if ratio == 1 else center + margin)


def estimate_f1(samples: Sequence[tuple[int, int]]) -> Estimate | None:
    """Return F1 from (hits, defects + false positives) `samples`.

    Their ratio is the Jaccard index J, and F1 = 2J / (1 + J) is monotonic in it.
    """
    if not (jaccard := estimate_ratio(samples)):
        return None
    return Estimate(**{name: 2 * value / (1 + value) for name, value in jaccard})


def estimate_mean(samples: Sequence[float]) -> Estimate:
    """Return the mean of non-negative `samples`, with Student's t interval."""
    mean = statistics.fmean(samples)
    if len(samples) == 1:
        return Estimate(value=mean)
    standard_error = statistics.stdev(samples) / math.sqrt(len(samples))
    margin = _compute_t_quantile(len(samples) - 1) * standard_error
    return Estimate(value=mean, low=max(0, mean - margin), high=mean + margin)


def _compute_t_quantile(degrees_of_freedom: int) -> float:
    """Use the Cornish-Fisher expansion above the table."""
    if degrees_of_freedom <= len(_T_QUANTILES):
        return _T_QUANTILES[degrees_of_freedom - 1]
    first_term = (_Z**3 + _Z) / (4 * degrees_of_freedom)
    second_term = (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * degrees_of_freedom**2)
    return _Z + first_term + second_term
