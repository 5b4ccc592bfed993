"""What the default beliefs add to normal noise, so that rare rewards do not mislead them."""

from typing import Any

import numpy as np

from banditune.beliefs.learner import Learner
from banditune.beliefs.summaries import Summary
from banditune.support.arrays import Floats

# The pooled noise counts as this many pulls in an arm's own: few enough that a wild arm among
# steady ones is soon known as wild, enough to steady the estimate of an arm with two rewards.
POOLED_PULLS = 4
# An arm whose rewards lie at one end of the range is doubted as if this many had come from the
# other. On 0/1 rewards, its 95% interval then reaches as far as that of a Beta posterior.
OPPOSITE_PULLS = 3
# An arm counts as steady from about this many of its standard deviations off the overall mean.
# Arms that are nearer are explored for their noise anyway.
STEADY_GAP = 2.5
# Jackpots are sought less until there have been about this many pulls for each arm: a short
# experiment could hardly gain from one. This keeps UCB at its figures on the ten-armed testbed.
SHORT_ROUNDS = 350
# Settles 0 / 0, in units of the range of the rewards.
TINY = 1e-15


class RareRewards(Learner):
    """A belief that estimates the noise, and knows that a sample can miss the rare rewards.

    Both of its allowances are in the rewards' own units, so no scale or offset changes a choice.
    The formulas for an arm take arrays or plain numbers, with the functions `xp` that suit them.
    """

    rare_rewards: bool

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An experiment that was saved without this setting goes on under the rules it began with.
        super().__setstate__({"rare_rewards": False} | state)

    @property
    def _span(self) -> tuple[Any, Any]:
        """The lowest reward seen, and the width of their range, which is never zero."""
        return self._low, self._or_unit(self._high - self._low)

    def _skew(self, xp: Any, n: Any, sample: Summary, low: Any, width: Any) -> Any:
        """Return the added spread, in `width`s, of an arm whose rewards pile up at one end of it.

        The sample variance of rare successes is too small exactly when their mean is too low.
        """
        seen, average, scatter = sample
        place = xp.where(seen, average - low, 0) / width
        # The arm's variance over the largest that its mean allows: 1 for rewards of two values.
        at_ends = ((scatter / width) ** 2 + TINY**2) / (seen * abs(place * (1 - place)) + TINY**2)
        return OPPOSITE_PULLS**0.5 * xp.minimum(at_ends, 1) * (1 - 2 * place) / (n + 2)

    def _steady_from(self, xp: Any, seen: Any, misfit: Any, width: Any) -> Any:
        """Return the gap to the overall mean from which an arm counts as steady."""
        gap = (STEADY_GAP * misfit + TINY * width) / xp.maximum(seen, 1) ** 0.5
        return xp.where(seen, gap, np.inf)

    def _jackpot(self, gap: Floats, steady_from: Floats) -> Floats:
        """Return the jackpot that no pull of an arm has shown yet, in units of its `gap`.

        An arm that pays rarely looks steady and poor until it does. Its jackpot is taken as its
        gap to the overall mean times ``sqrt(pulls / arms)``, or less early on, with a chance of
        1 / n. So it keeps a share of the pulls that falls to zero, and any jackpot shows in time.
        """
        steady = gap / np.hypot(gap, steady_from)
        steady *= steady
        rounds = self.n_rewards / len(self.arms)
        return steady * steady * (rounds**2.5 / (rounds**2 + SHORT_ROUNDS**2))
