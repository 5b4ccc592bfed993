"""The standing of the arms: which one leads, and which may still beat it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice, zip_longest
from typing import Any

import numpy as np
from scipy.special import stdtrit

from banditune.scheduling.ledger import Ledger
from banditune.scheduling.pulls import Pull
from banditune.scheduling.settings import Settings
from banditune.scheduling.surrogate import expected_excess
from banditune.support.arrays import Floats, Ints, Mask


@cache
def _spreads_for(chance: float, freedom: float) -> float:
    """Return how many spreads above its estimate an arm ends with the given chance."""
    return float(stdtrit(freedom, 1 - chance))


class Race:
    """The standing at one moment, counting only the arms marked `eligible`.

    Attributes
    ----------
    leader : int or None
        The arm with the highest estimate.
    mean, spread : ndarray of shape (n_arms,)
        Of each arm's final score, by the `belief`.
    """

    # Whether the policy picks a contender by its expected gain, and not by its score.
    is_by_gain = False

    def __init__(self, ledger: Ledger, settings: Settings, eligible: Mask, belief: Any) -> None:
        self._ledger, self._settings, self._belief = ledger, settings, belief
        self.mean, self.spread = np.where(eligible, self._belief.mean, -np.inf), self._belief.spread
        self.leader: int | None = None
        self._bar = np.inf
        if (best := self.mean.max(initial=-np.inf)) > -np.inf:
            # Estimates this close differ only by rounding, and a finished arm then stays ahead.
            rounding = 8 * abs(np.spacing(best))
            self.leader, self._bar = int(self.mean.argmax()), best + rounding
            if ledger.finished and self.mean[ledger.finished].max() >= best - rounding:
                self.leader = ledger.finished[int(self.mean[ledger.finished].argmax())]

    @cached_property
    def hopeful(self) -> Mask:
        """Mark the arms that have a chance to beat the leader by a margin."""
        belief, settings = self._belief, self._settings
        freedom = max(belief.freedom, settings.least_witnesses)
        hope = self.mean + _spreads_for(settings.chance, freedom) * self.spread
        return hope > self._bar + min(belief.noise, belief.error) / 2

    def contenders(self) -> Ints:
        """Return the hopeful arms that can have a pull now, and the leader if it can."""
        if self.leader is None:
            return np.zeros(0, np.intp)
        able = self.hopeful & self._ledger.idle
        # Others wait for each result, but the leader will most likely need all of its folds.
        able[self.leader] = self._ledger.next_pull(self.leader) is not None
        return np.flatnonzero(able)

    def gains(self, arms: Any) -> Floats:
        """Return how far some arms are expected to end above the best finished one."""
        best = self._belief.mean[self._ledger.finished].max()
        return expected_excess(self.mean[arms] - best, self.spread[arms])

    def unjudged(self) -> Ints:
        """Return the paused arms that the folds so far give no good ground for pausing.

        They have never lost a fold to the leader. If there are none, but too few arms have played
        to show the noise, the runner-up is returned.
        """
        ledger, belief = self._ledger, self._belief
        if self.leader is None or self.leader not in ledger.finished:
            return np.zeros(0, np.intp)
        paused = np.flatnonzero(ledger.idle & (self.mean > -np.inf))
        clearly = self._settings.clear_loss * belief.spread[paused]
        arms = paused[~(belief.deficits(self.leader)[paused] > clearly)]
        if len(arms) or ledger.n_in_flight or belief.witnesses >= self._settings.least_witnesses:
            return arms
        return paused[np.argsort(-self.mean[paused], kind="stable")[:1]]

    def pull(self, arm: int) -> Pull | None:
        """Return an arm's next pull, which also scores the hopeful arms below it on its curve."""
        ledger, level = self._ledger, self._ledger.level.values
        curve = ledger.curves[ledger.curve.values[arm]]
        if len(curve) == 1:
            return ledger.next_pull(arm)
        # A higher level costs more, so it comes along only if it is better.
        others = np.array(curve)
        worthy = self.hopeful[others] & (level[others] < level[arm])
        return ledger.next_pull(arm, others[worthy | (self.mean[others] > self.mean[arm])].tolist())

    def prospects(self, workers: int) -> Iterator[Pull]:
        """Yield the pulls that the race may yet need, likeliest first.

        They are those of the hopeful arms, of as many of the best as the workers could finish at
        once, and last of the arms whose first score is awaited.
        """
        ledger, hope = self._ledger, self.mean + self.spread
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


class CurveRace(Race):
    """The standing of training loops, whose `belief` is a forecast of their last scores."""

    is_by_gain = True

    @cached_property
    def hopeful(self) -> Mask:
        """Mark the arms that have a chance to beat the best finished one."""
        best = self.mean[self._ledger.finished].max(initial=-np.inf)
        return self.mean + _spreads_for(self._settings.chance, np.inf) * self.spread > best

    def gains(self, arms: Any) -> Floats:
        """Return how far arms are expected to end above the best forecast. A replay halves that."""
        ledger: Any = self._ledger
        gains = expected_excess(self.mean[arms] - self._belief.bar, self.spread[arms])
        return gains / (2 - ledger.held.values[arms] / np.maximum(ledger.played.values[arms], 1))

    def unjudged(self) -> Ints:
        """The forecast is the only ground for pausing a run."""
        return np.zeros(0, np.intp)
