"""Significance tests for two arms whose pulls did not depend on the rewards."""

import math
from dataclasses import dataclass

import numpy as np

from banditune.bandit.strata import Strata, combined, side_by_side

# Shares of traffic count as unequal if equal ones would differ so much less often than this.
UNEQUAL_SHARES_CHANCE = 1e-4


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
    counts : (int, int)
        The number of rewards of a and of b that were compared.
    """

    difference: float
    standard_error: float
    statistic: float
    p_value: float
    test: str
    counts: tuple[int, int] = (0, 0)


def compare_arms(sources: list[Strata], pair: list[int], binary: bool) -> ABTest:
    """Test the first of two arms against the second, on the pulls for which both were eligible.

    `binary` says whether each reward told was 0 or 1.
    """
    from scipy import stats

    # The axes are the source, the arm and the three numbers of a summary.
    parts = np.array([[side_by_side(strata, arm, pair) for arm in pair] for strata in sources])
    n, mean, scatter = np.transpose([combined(part) for part in parts.swapaxes(0, 1)])
    if n.min() < 2:
        raise ValueError(
            "An A/B test needs at least two rewards of each arm from pulls for which both were "
            f"eligible, and these arms have {n[1]:.0f} and {n[0]:.0f}. Run them side by side. "
            "After a change in the eligible arms, rewards count only once no ask is outstanding, "
            "so tell or fail every ask that is pending."
        )
    counts = parts[..., 0]
    if stats.chi2_contingency(counts[counts.any(axis=1)])[1] < UNEQUAL_SHARES_CHANCE:
        raise ValueError(
            "The two arms had different shares of the asked, the unasked and the logged pulls, so "
            "they did not run side by side, and a drift would pass for a difference. Test each "
            "part of the data in a Bandit of its own."
        )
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
    return ABTest(difference, error, float(statistic), float(p_value), test, (int(n[1]), int(n[0])))
