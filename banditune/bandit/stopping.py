"""The stopping rule behind `Bandit.decided`: a test by betting, valid at every time.

Suppose that an arm's mean is m, and that no reward is below `low`. Staking a share u of one's
capital on each reward R multiplies it by ``1 − u + u·(R − low) / (m − low)``, which is a fair bet
(Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting"). The same holds
for a bet against an arm, from `high` down, and for an average over stakes.

The product of two arms' capitals is then a martingale in whatever order they are pulled (Kaufmann
and Koolen, "Mixture martingales revisited"), so it ever reaches 1 / α with chance at most α. An arm
beats a rival once the bets on it and against the rival reach that level for all means under which
it would be worse by the tolerance or more.
"""

import math
from typing import Any

import numpy as np
from scipy.special import expit

from banditune.beliefs.checks import finite_array
from banditune.beliefs.learner import Learner
from banditune.beliefs.summaries import Summary
from banditune.support.arrays import Ints

# The stakes, from 1e-6 to 0.95. Any weights are valid; these favour gaps that take from tens to
# tens of thousands of pulls to see.
_LOGITS = np.arange(-14, 3.1, 0.5)
STAKES = expit(_LOGITS)
WEIGHTS = 1 / (1 + ((_LOGITS + 2) / 3) ** 2)
WEIGHTS /= WEIGHTS.sum()
# The share of α that is held back for arms added later.
LATE_SHARE = 0.2
# An arm of only ones beside one of only zeros may be a sure payment beside a lottery. They pass for
# 0/1 rewards after this many each, in which a prize of one pull in 30 would most likely have shown.
MIN_CONSTANT_REWARDS = 100
HOW_TO_BOUND = (
    "Pass bounds=(low, high), the lowest and highest reward that is possible, not just those seen. "
    "If there is no limit, fix a cap in advance, tell min(reward, cap) from the first pull on, and "
    "pass bounds=(low, cap); the decision is then about the capped rewards."
)


def reward_bounds(
    belief: Learner, sample: Summary, binary: bool, bounds: Any
) -> tuple[float, float] | None:
    """Return the bounds of the rewards, or None if it is too soon to take them for 0 and 1.

    `binary` says whether every reward told was 0 or 1.
    """
    n, mean, scatter = sample
    n, mean = n[n > 0], mean[n > 0]
    if bounds is not None:
        return _checked_bounds(bounds, [*mean, *belief.reward_range])
    if belief.bernoulli:
        return 0, 1
    if not binary:
        raise ValueError(
            "decided needs bounds for rewards other than 0 and 1: a rare large reward that no pull "
            f"has shown yet could overturn any decision. {HOW_TO_BOUND}"
        )
    # Both values must have shown, since revenue too is all zeros until the first sale.
    if scatter.any() or (len(set(mean)) > 1 and n.min() >= MIN_CONSTANT_REWARDS):
        return 0, 1
    return None


def winner(
    sample: Summary, active: Ints, n_first: int, alpha: float, tolerance: float, bounds: Any
) -> int | None:
    """Return the position of an active arm that beats all the others, if there is one.

    The first `n_first` arms were there from the start, and all rewards lie within `bounds`.
    """
    (n, mean, scatter), (low, high) = sample, bounds
    if len(active) > 1 and not n[active].all():
        return None
    sd = scatter / np.sqrt(np.maximum(n, 1))
    # Means that favour a rival lie at most this far from their two bounds, together.
    room = high - low - float(tolerance)

    def beats(arm: int, rival: int) -> bool:
        backed = _Bet(n[arm], (mean[arm] - low) / room, sd[arm] / room)
        opposed = _Bet(n[rival], (high - mean[rival]) / room, sd[rival] / room)
        level = -math.log(alpha) - math.log(_share(max(arm, rival), n_first))
        return _always_reach(backed, opposed, level)

    ranked = active[(-mean[active]).argsort(kind="stable")].tolist()
    for arm in ranked:
        if mean[ranked[0]] - mean[arm] > tolerance:
            break
        if room <= 0 or all(beats(arm, rival) for rival in ranked if rival != arm):
            return arm
    return None


class _Bet:
    """Bets that an arm's mean lies far from a bound; its `n` rewards average `distance` from it.

    Of all rewards with this mean and variance, the least capital is won by those that take two
    values, one of them the bound. That capital is used, which is exact for rewards of 0 and 1.
    """

    def __init__(self, n: float, distance: float, sd: float) -> None:
        self.distance, self.variance = distance, sd**2 / n
        self._prize = distance + sd**2 / distance if distance > 0 else 0.0
        self._wins = n * distance / self._prize if distance > 0 else 0.0
        self._lost = np.log(WEIGHTS) + (n - self._wins) * np.log1p(-STAKES)

    def log_capital(self, distance: float) -> float:
        """Return the log of the capital won, at the odds that are fair for a true `distance`."""
        won = self._wins * np.log1p(STAKES * (self._prize / distance - 1))
        return float(np.logaddexp.reduce(self._lost + won))


def _always_reach(backed: _Bet, opposed: _Bet, level: float) -> bool:
    """Whether the log of the joint capital reaches `level` for all means that favour the rival."""

    def log_capital(split: float) -> float:
        return backed.log_capital(split) + opposed.log_capital(1 - split)

    # Most calls end at this guess, where each mean gives way in proportion to its variance.
    variance = backed.variance + opposed.variance
    give = backed.variance / variance if variance else 0.5
    guess = backed.distance - give * (backed.distance + opposed.distance - 1)
    if 0 < guess < 1 and log_capital(guess) < level:
        return False
    from scipy.optimize import minimize_scalar

    # The function is convex, so the minimum found is the only one.
    return minimize_scalar(log_capital, bounds=(0, 1), options={"xatol": 1e-12}).fun >= level


def _share(later: int, n_first: int) -> float:
    """Return a pair's share of α, by the position of its later arm. All pairs' shares sum to 1."""
    if later < n_first:
        return (1 - LATE_SHARE) / math.comb(n_first, 2)
    return LATE_SHARE * n_first / (later * (later + 1)) / later


def _checked_bounds(bounds: Any, told: list[float]) -> tuple[float, float]:
    ends = finite_array("bounds", bounds)
    if ends.shape != (2,) or ends[0] >= ends[1]:
        raise ValueError(f"bounds must be the lowest and the highest reward, got {bounds!r}.")
    if told and not ends[0] <= min(told) <= max(told) <= ends[1]:
        raise ValueError(
            f"bounds must hold every reward, but are {bounds!r}, and the rewards reach from "
            f"{min(told):g} to {max(told):g}. {HOW_TO_BOUND}"
        )
    return ends.item(0), ends.item(1)
