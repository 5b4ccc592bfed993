"""A bandit's rewards, grouped by the arms that each pull could have gone to.

Rewards drift, and visitors differ. So an A/B test compares two arms only on the pulls for which
both were eligible, where chance alone decided between them.
"""

from collections.abc import Iterable

from banditune.beliefs.summaries import Summary, pooled

# Where a reward came from: an ask, a tell without an ask, or the results that a bandit began with.
SOURCES = ("asked", "unasked", "logged")
# Bounds the memory when `among` keeps changing. It is enough for every subset of eight arms.
MAX_STRATA = 256
NO_REWARDS: Summary = (0, 0.0, 0.0)

# The rewards from one source: for each set of eligible arms, a summary by arm.
Strata = dict[frozenset[int], dict[int, Summary]]


def record(strata: Strata, eligible: frozenset[int], arm: int, rewards: Summary) -> None:
    """Add one arm's rewards, from pulls for which all the arms in `eligible` were eligible."""
    if len(strata) == MAX_STRATA and eligible not in strata:
        common = frozenset.intersection(*strata)
        merged = {other: side_by_side(strata, other, common) for other in common}
        strata.clear()
        strata[common] = merged
    stratum = strata.setdefault(eligible, {})
    stratum[arm] = combined([stratum.get(arm, NO_REWARDS), rewards])


def side_by_side(strata: Strata, arm: int, rivals: Iterable[int]) -> Summary:
    """Summarise an arm's rewards from the pulls for which all the `rivals` were eligible."""
    shared = (stratum for eligible, stratum in strata.items() if eligible.issuperset(rivals))
    return combined(stratum[arm] for stratum in shared if arm in stratum)


def combined(summaries: Iterable[Summary]) -> Summary:
    """Summarise several samples as one."""
    total = NO_REWARDS
    for part in summaries:
        if part[0]:
            total, _ = pooled(total, part)
    return total
