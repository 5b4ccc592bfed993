"""A bandit's rewards, grouped by the arms that each pull could have gone to.

Rewards drift, and visitors differ. So an A/B test compares two arms only on the pulls for which
both were eligible, where chance alone decided between them.
"""

from banditune.beliefs.batches import Summary, pooled

# Where a reward came from: an ask, a tell without an ask, or the results that a bandit began with.
SOURCES = ("asked", "unasked", "logged")
# Bounds the memory when `among` keeps changing. It is enough for every subset of eight arms.
MAX_STRATA = 256
NO_REWARDS: Summary = (0, 0.0, 0.0)

Stratum = dict[int, Summary]


class Strata:
    """Summaries of each arm's rewards, by their source and by the arms that were eligible.

    Attributes
    ----------
    by_source : dict
        For each source, a dict from a set of eligible arms to the summaries by arm.
    in_flight : frozenset
        The arms that were eligible in every ask since none was last outstanding. A reward does not
        say which ask it answers, so only these are sure to have been eligible for it.
    """

    def __init__(self, in_flight: frozenset[int]) -> None:
        self.by_source: dict[str, dict[frozenset[int], Stratum]] = {name: {} for name in SOURCES}
        self.in_flight = in_flight

    def note_ask(self, eligible: frozenset[int], any_outstanding: bool) -> None:
        """Take the arms that were eligible in an ask."""
        self.in_flight = self.in_flight & eligible if any_outstanding else eligible

    def add(self, source: str, eligible: frozenset[int], rewards: Stratum) -> None:
        """Take the rewards of pulls for which the arms in `eligible` were all eligible."""
        if not rewards:
            return
        strata = self.by_source[source]
        if len(strata) == MAX_STRATA and eligible not in strata:
            merged: Stratum = {}
            for stratum in strata.values():
                _pool_into(merged, stratum)
            self.by_source[source] = strata = {frozenset.intersection(*strata): merged}
        _pool_into(strata.setdefault(eligible, {}), rewards)

    def side_by_side(self, pair: list[int]) -> tuple[list[Summary], list[list[int]]]:
        """Summarise each of two arms' rewards from the pulls for which both were eligible.

        Also return the two arms' numbers of those rewards, for each source that gave any.
        """
        total, counts = dict.fromkeys(pair, NO_REWARDS), []
        for strata in self.by_source.values():
            part: Stratum = {}
            for eligible, stratum in strata.items():
                if eligible.issuperset(pair):
                    _pool_into(part, {arm: stratum[arm] for arm in pair if arm in stratum})
            if part:
                _pool_into(total, part)
                counts.append([part.get(arm, NO_REWARDS)[0] for arm in pair])
        return [total[arm] for arm in pair], counts


def _pool_into(total: Stratum, rewards: Stratum) -> None:
    for arm, summary in rewards.items():
        total[arm] = pooled(total.get(arm, NO_REWARDS), summary)[:3]
