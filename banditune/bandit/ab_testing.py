"""Significance tests for two arms whose pulls did not depend on the rewards."""

import math
from dataclasses import dataclass

import numpy as np

from banditune.beliefs.protocol import Floats


@dataclass(frozen=True)
class ABTest:
    """The outcome of `Bandit.ab_test`.

    Attributes
    ----------
    difference : float
        The mean reward of arm b minus that of arm a.
    standard_error : float
        Of the difference.
    statistic, p_value : float
        Of the two-sided test that the means are equal.
    test : {"welch", "chi-square"}
        Welch's t-test, or for 0/1 rewards chi-square with Yates's correction.
    """

    difference: float
    standard_error: float
    statistic: float
    p_value: float
    test: str


def compare_arms(n: Floats, mean: Floats, scatter: Floats, binary: bool) -> ABTest:
    """Test the first of two arms against the second; each has two or more rewards.

    `scatter` is the root of the sum of squares, and `binary` whether each reward told was 0 or 1.
    """
    from scipy import stats

    sd, wins = scatter / (n - 1) ** 0.5, mean * n
    # Logged successes may be fractions too.
    binary = binary and np.allclose(wins, wins.round(), rtol=1e-12, atol=1e-6)
    difference, error = float(mean[0] - mean[1]), math.hypot(*(sd / n**0.5))
    if error == difference == 0:
        # All rewards are the same, for which SciPy raises or returns NaN.
        statistic, p_value = 0.0, 1.0
    elif binary:
        statistic, p_value, *_ = stats.chi2_contingency([wins.round(), n - wins.round()])
    else:
        # SciPy squares its inputs, so they are brought to about unit size.
        unit = error or 1
        statistic, p_value = stats.ttest_ind_from_stats(
            difference / unit, sd[0] / unit, n[0], 0, sd[1] / unit, n[1], equal_var=False
        )
    test = "chi-square" if binary else "welch"
    return ABTest(difference, error, float(statistic), float(p_value), test)
