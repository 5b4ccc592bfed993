"""The standing of the arms: which one leads, and which may still beat it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice, zip_longest

import numpy as np
from scipy.special import stdtrit

from banditune.scheduling.ledger import Ledger
from banditune.scheduling.pulls import Pull
from banditune.scheduling.settings import Settings
from banditune.support.arrays import Ints, Mask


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

    def contenders(self) -> Ints:
        """Return the hopeful arms that can play a fold now, and the leader if it can."""
        if self.leader is None:
            return np.zeros(0, np.intp)
        ledger = self._ledger
        able = self.hopeful & self._idle()
        # Others wait for each result, but the leader will most likely need all of its folds.
        able[self.leader] = ledger.claimed.values[self.leader] < ledger.n_folds
        return np.flatnonzero(able)

    def unjudged(self) -> Ints:
        """Return the paused arms that the folds so far give no good ground for pausing.

        They have never lost a fold to the leader, or have played under a tenth of the folds. If
        there are none, but too few arms have played to show the noise, the runner-up is returned.
        """
        ledger, belief = self._ledger, self._belief
        if self.leader is None or self.leader not in ledger.finished:
            return np.zeros(0, np.intp)
        paused = np.flatnonzero(self._idle() & (self._mean > -np.inf))
        clearly = self._settings.clear_loss * belief.spread[paused]
        lost = belief.deficits(self.leader)[paused] > clearly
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

    def prospects(self, workers: int) -> Iterator[Pull]:
        """Yield the pulls that the race may yet need, likeliest first.

        They are those of the hopeful arms, of as many of the best as the workers could finish at
        once, and last of the arms whose first score is awaited.
        """
        ledger, hope = self._ledger, self._mean + self._belief.spread
        ranked = np.argsort(-hope, kind="stable")[: np.count_nonzero(hope > -np.inf)]
        likely = self.hopeful[ranked]
        likely[: max(workers // ledger.n_folds, self._settings.least_witnesses)] = True
        for arms in (ranked[likely], np.flatnonzero(ledger.awaited)):
            # The arms of a curve share their pulls, so its best one stands for all.
            firsts = np.unique(ledger.curve.values[arms], return_index=True)[1]
            pulls = {arm: self.pull(arm) for arm in arms[np.sort(firsts)].tolist()}
            for folds in islice(zip_longest(*map(ledger.free_folds, pulls)), workers):
                for pull, fold in zip(pulls.values(), folds, strict=True):
                    if pull and fold is not None:
                        yield replace(pull, fold=fold)

    def _idle(self) -> Mask:
        played, claimed = self._ledger.played.values, self._ledger.claimed.values
        return (claimed == played) & (claimed < self._ledger.n_folds)
