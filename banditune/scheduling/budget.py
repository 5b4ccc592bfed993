"""The caps on a search, and what can still be finished under them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from banditune.scheduling.ledger import Ledger
from banditune.scheduling.settings import Settings
from banditune.support.arrays import Floats, Mask


@dataclass
class Budget:
    """Caps on arms, fits and seconds, and the `patience` in new arms; each infinite if not set.

    `reserve` of the fits are kept back, for finishing an arm that the user picks afterwards.
    A `repeatable` search must not depend on the workers: it neither weighs seconds, nor uses
    results in the order in which they arrive. One with a cap on seconds never is.
    """

    # Bounds the memory and the bookkeeping of the orders that wait for a worker.
    MOST_IN_FLIGHT = 1024

    ledger: Ledger
    clock: Callable[[], float]
    workers: int
    settings: Settings
    arms: float = math.inf
    fits: float = math.inf
    seconds: float = math.inf
    reserve: int = 0
    repeatable: bool = True
    patience: float = math.inf
    # Arms carried over from another space do not count towards patience.
    excused: int = 0
    # Whether the cap on fits is the search's own, and not the user's.
    is_default: bool = False
    # The part of `seconds` that is kept back for what follows the search.
    closing_seconds: float = 0.0

    def __post_init__(self) -> None:
        self.reserve = int(min(self.reserve, self.fits - self.ledger.length))
        self.repeatable &= not self.is_timed

    def divide(self, *, exhaustive: bool) -> tuple[list[int], list[int]]:
        """Split the branches into those whose every arm gets a pull, and the others."""
        regions, length, settings = self.ledger.regions, self.ledger.length, self.settings
        branches = [b for b, region in enumerate(regions) if not region.is_empty]
        if self.has_cap:
            total = sum(region.size for region in regions)
            is_covered = total <= min(self.arms, self.fits / length, settings.max_listed)
            is_listed = (
                is_covered and self.patience == math.inf and (exhaustive or not self.is_timed)
            )
            return (branches, []) if is_listed else ([], branches)
        finite = [r.is_grid or r.size * length <= settings.default_fits for r in regions]
        if sum(region.size for region in compress(regions, finite)) > settings.max_listed:
            finite = [region.size == 1 for region in regions]
        return [b for b in branches if finite[b]], [b for b in branches if not finite[b]]

    def default_fits(self, n_listed: int, *, exhaustive: bool) -> int:
        """Return the fits for a search with no cap, of which `n_listed` arms are in grids."""
        length, settings = self.ledger.length, self.settings
        fits = max(settings.default_fits, settings.default_arms * length)
        if self.ledger.is_sequential:
            # A run's steps cannot be spread as thinly as an arm's folds.
            fits = 2 * settings.default_arms * length
        return fits + n_listed * (length if exhaustive else min(length, 2)) + self.reserve

    @property
    def has_cap(self) -> bool:
        """Whether the user has set any of the four."""
        return min(self.arms, self.fits, self.seconds, self.patience) < math.inf

    @property
    def is_timed(self) -> bool:
        """Whether there is a deadline."""
        return self.seconds < math.inf

    @property
    def counts_only_fits(self) -> bool:
        """Whether the user's currency is fits, so that a long one costs no more than a short."""
        return self.fits < math.inf and not (self.is_default or self.is_timed or self.is_roomy)

    @property
    def is_roomy(self) -> bool:
        """Whether the caps would let every arm play every fold, as scikit-learn's searches do."""
        every_fold = self.most_arms * self.ledger.length
        return every_fold < math.inf and every_fold <= self.fits and not self.is_timed

    @property
    def runs_ahead(self) -> bool:
        """Whether idle workers play folds that the race has not asked for. A few seldom idle."""
        is_able = self.is_roomy and not self.ledger.is_sequential
        return is_able and self.workers > self.settings.least_window

    def are_pulls_dear(self, branches: list[int]) -> bool:
        """Whether these branches' pulls are worth much thought.

        Where the clock is not the measure, a low cap is taken to mean that, unless rows are few.
        """
        ledger, settings = self.ledger, self.settings
        if self.repeatable or self.counts_only_fits:
            is_low = min(self.most_fits / ledger.length, self.patience) <= settings.default_fits
            return is_low and not ledger.regions[branches[0]].hints.few_rows
        each = ledger.spent_seconds[branches].sum() / max(ledger.spent_fits[branches].sum(), 1)
        return bool(each > settings.dear_seconds * self.workers)

    def is_saturated(self, *, exploring: bool) -> bool:
        """Whether so many results are outstanding that the next decision must wait for one."""
        ledger, settings = self.ledger, self.settings
        if self.is_timed or ledger.is_sequential:
            return False
        if self.counts_only_fits and self.repeatable and not ledger.n_fits:
            # Until a score is in, any arm but a start would be a blind guess.
            return ledger.n_in_flight >= max(settings.parents, len(ledger.regions))
        window = min(self.most_fits, self.patience * ledger.length) * settings.window_share
        wave = min(self.most_arms, self.patience) / settings.waves
        if self.is_roomy and not self.repeatable:
            # Later folds cost only idle time here, so they hold back no new arm.
            new = len(set(ledger.curve.values[ledger.awaited].tolist())) if exploring else 0
            return new >= max(wave, self.workers / settings.waves, settings.least_window)
        if self.is_roomy and exploring:
            window = min(wave, 2 * window)
        window = min(max(window // 1, settings.least_window), self.MOST_IN_FLIGHT)
        return ledger.n_in_flight >= window

    @cached_property
    def most_arms(self) -> float:
        """The most arms that the caps and the space allow."""
        return min(self.arms, sum(region.size for region in self.ledger.regions))

    @property
    def most_fits(self) -> float:
        """The most fits that the caps and the space allow."""
        return min(self.fits, self.most_arms * self.ledger.length)

    @property
    def fits_left(self) -> float:
        """Fits neither spent, reserved nor in flight."""
        return self.fits - self.reserve - self.ledger.n_fits - self.ledger.promised

    @property
    def seconds_left(self) -> float:
        """Seconds to the deadline; negative after it."""
        return self.seconds - self.closing_seconds - self.clock() if self.is_timed else math.inf

    @property
    def allows_new_arm(self) -> bool:
        """Whether one more arm could be tried and, time permitting, finished."""
        ledger = self.ledger
        most_failures = self.settings.max_failures + len(ledger.regions)
        if not ledger.finished and ledger.failed.values.sum() >= most_failures:
            return False
        has_room = len(ledger.points) < self.arms and self.fits_left >= ledger.length
        return has_room and not self.is_stalled

    @property
    def is_stalled(self) -> bool:
        """Whether patience has run out. Arms in flight count, and may yet restore it."""
        ledger = self.ledger
        if len(ledger.curves) - self.excused < self.patience or ledger.failed.values.all():
            return False
        return ledger.curves_since_gain() >= self.patience

    @property
    def dearest_new_arm(self) -> float:
        """The most seconds a fit that an arm not yet begun could take and still be finished."""
        return self.seconds_left / (1 + self.turns(self.ledger.length - 1)) / self.settings.slack

    def price(self, seconds: Floats) -> Floats:
        """Return what fits of these lengths take from the budget: their time, or else one each."""
        return seconds + self.settings.overhead_seconds if self.is_timed else np.ones(len(seconds))

    def affordable(self) -> Mask:
        """Mark the arms that can still be finished."""
        owed = self.ledger.owed
        within = owed <= self.fits_left
        if self.is_timed:
            # An arm that is under way is not given up for one slow fold.
            slack = np.where(self.ledger.played.values < 2, self.settings.slack, 1)
            needed = self.turns(owed) * self.ledger.cost.values * slack
            within &= needed <= max(self.seconds_left, 0)
        return within

    def is_urgent(self, arm: int) -> bool:
        """Whether spending on anything else could leave too little to finish this arm."""
        ledger, slack, restart = self.ledger, self.settings.slack, self.settings.restart_seconds
        owed, spare_fits = int(ledger.owed[arm]), 0
        needed = slack * owed * ledger.cost.values[arm]
        if not ledger.finished:
            # Leave room for this arm to fail, or for another to be cut short.
            # A whole training is too dear for that, until some run has been seen to fail.
            is_at_risk = not ledger.is_sequential or ledger.failed.values.any()
            spare_fits = ledger.length if is_at_risk and self.fits > 2 * ledger.length + owed else 0
            needed += restart
        return owed > 0 and (self.fits_left <= owed + spare_fits or self.seconds_left <= 2 * needed)

    def time_limit(self, arm: int | None) -> float:
        """Return the seconds after which a fit just ordered is too slow for its arm to finish."""
        ledger, restart = self.ledger, self.settings.restart_seconds
        if ledger.is_sequential:
            # Ending a step loses its worker's other runs too, so only the deadline does that.
            slowest = 0 if ledger.finished else 2 * ledger.cost.values.max(initial=0)
            return max(self.seconds_left, slowest) + restart / 2
        owed = ledger.length - (1 if arm is None else int(ledger.claimed.values[arm]))
        limit = max(self.seconds_left / (1 + self.turns(owed)), restart)
        if ledger.finished:
            return limit
        if len(ledger.regions) == 1 and ledger.regions[0].size == 1:
            return math.inf
        if arm is not None and ledger.played.values[arm]:
            # A fit is taken to hang only when it has had the time of all the arm's folds.
            return max(limit, ledger.length * ledger.cost.values[arm] + restart)
        # Past the deadline each attempt gets longer than the last, until some arm gets through.
        return max(limit, ledger.cost.values.max(initial=0)) if self.seconds_left <= 0 else limit

    def turns(self, pulls: Any) -> Any:
        """Return how many of these pulls of one arm must follow each other."""
        return pulls if self.ledger.is_sequential else np.ceil(pulls / self.workers)
