"""The standing of the arms: which one leads, and which may still beat it."""

from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from banditune.scheduling.ledger import Ledger
from banditune.scheduling.records import Pull
from banditune.scheduling.settings import Settings

Mask = NDArray[np.bool_]


@cache
def _spreads_for(chance: float, freedom: int) -> float:
    """Return how many spreads above its estimate an arm ends with the given chance."""
    return float(stdtrit(max(freedom, 1), 1 - chance))


class Race:
    """The standing at one moment, counting only the arms marked `eligible`.

    Attributes
    ----------
    leader : int or None
        The arm with the highest estimate.
    """

    def __init__(self, ledger: Ledger, settings: Settings, eligible: Mask) -> None:
        self._ledger, self._belief, self._settings = ledger, ledger.belief, settings
        self._mean = np.where(eligible, ledger.belief.mean, -np.inf)
        self.leader: int | None = None
        self._bar = np.inf
        if (best := self._mean.max(initial=-np.inf)) > -np.inf:
            # Estimates this close differ only by rounding, and a finished arm then stays ahead.
            rounding = 8 * abs(np.spacing(best))
            self.leader, self._bar = int(self._mean.argmax()), best + rounding
            if ledger.finished and self._mean[ledger.finished].max() >= best - rounding:
                self.leader = ledger.finished[int(self._mean[ledger.finished].argmax())]

    @cached_property
    def hopeful(self) -> Mask:
        """Mark the arms that have a chance to beat the leader by a margin."""
        belief, settings = self._belief, self._settings
        freedom = max(belief.freedom, settings.least_witnesses)
        hope = self._mean + _spreads_for(settings.chance, freedom) * belief.spread
        return hope > self._bar + settings.margin * min(belief.noise, belief.error)

    def contenders(self) -> NDArray[np.intp]:
        """Return the hopeful arms that can play a fold now, and the leader if it can."""
        if self.leader is None:
            return np.zeros(0, np.intp)
        ledger = self._ledger
        able = self.hopeful & self._idle()
        # Others wait for each result, but the leader will most likely need all of its folds.
        able[self.leader] = ledger.claimed.values[self.leader] < ledger.n_folds
        return np.flatnonzero(able)

    def unjudged(self) -> NDArray[np.intp]:
        """Return the paused arms that the folds so far give no good ground for pausing.

        They have never lost a fold to the leader, or have played under a tenth of the folds. If
        there are none, but too few arms have played to show the noise, the runner-up is returned.
        """
        ledger, belief = self._ledger, self._belief
        if self.leader not in ledger.finished:
            return np.zeros(0, np.intp)
        paused = np.flatnonzero(self._idle() & (self._mean > -np.inf))
        clearly = self._settings.clear_loss * belief.spread[paused, None]
        lost = (belief.scores.values[paused] < belief.scores.values[self.leader] - clearly).any(1)
        arms = paused[~lost | (10 * ledger.played.values[paused] < ledger.n_folds)]
        if len(arms) or ledger.n_in_flight or belief.witnesses >= self._settings.least_witnesses:
            return arms
        return paused[np.argsort(-self._mean[paused], kind="stable")[:1]]

    def pull(self, arm: int) -> Pull | None:
        """Return an arm's next pull, which also scores the hopeful arms below it on its curve."""
        ledger, level = self._ledger, self._ledger.level.values
        curve = ledger.curves[ledger.curve.values[arm]]
        if len(curve) == 1:
            return ledger.next_pull(arm)
        # A higher level costs more, so it comes along only if it is better.
        others = np.array(curve)
        worthy = self.hopeful[others] & (level[others] < level[arm])
        return ledger.next_pull(
            arm, others[worthy | (self._mean[others] > self._mean[arm])].tolist()
        )

    def _idle(self) -> Mask:
        played, claimed = self._ledger.played.values, self._ledger.claimed.values
        return (claimed == played) & (claimed < self._ledger.n_folds)
