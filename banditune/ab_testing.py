"""Significance tests for two arms whose pulls did not depend on the rewards."""

import math
from dataclasses import dataclass

from banditune.beliefs.learner import Learner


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


def compare_arms(belief: Learner, a: int, b: int, binary: bool) -> ABTest:
    """Test the raw rewards of the arms at two positions, each of which has two or more."""
    from scipy import stats

    pair = [b, a]
    n, mean = belief.seen[pair], belief.average[pair]
    sd = (belief.squares[pair] / (n - 1)) ** 0.5
    difference, error = float(mean[0] - mean[1]), math.hypot(*(sd / n**0.5))
    if error == difference == 0:
        # All rewards are the same, for which SciPy raises or returns NaN.
        statistic, p_value = 0.0, 1.0
    elif binary:
        wins = (mean * n).round()
        statistic, p_value, *_ = stats.chi2_contingency([wins, n - wins])
    else:
        statistic, p_value = stats.ttest_ind_from_stats(
            mean[0], sd[0], n[0], mean[1], sd[1], n[1], equal_var=False
        )
    test = "chi-square" if binary else "welch"
    return ABTest(difference, error, float(statistic), float(p_value), test)
