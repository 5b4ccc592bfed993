"""The caps on a search, and what can still be finished under them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from banditune.scheduling.ledger import Ledger

# The last part of a budget goes to arms with even a small chance, before any new arm.
CLOSING_SHARE = 0.12
# A first finished arm is insurance, and shows how the folds differ: worth this much of a budget.
CHEAP_SHARE = 0.1
# Fits on other folds, or on a busier machine, may take this much longer than the last one.
SLACK = 1.15
# Replacing a worker takes about a second, so ending a fit any sooner saves nothing.
RESTART_SECONDS = 1.0
# With no finished arm yet, a fit is taken to hang only at this many times the arm's last.
PATIENCE = 5.0
# After this many failed arms and no finished one, the fault is in the data, not in the arms.
MAX_FAILURES = 50
# Without a clock, a decision sees all results but the last few, whatever the number of workers.
# The lag lets that many fits run at once; this share of the search costs few extra fits.
WINDOW_SHARE = 1 / 25
MIN_WINDOW, MAX_WINDOW = 4, 1024


@dataclass
class Budget:
    """Caps on arms, fits and seconds, each infinite if not set."""

    ledger: Ledger
    clock: Callable[[], float]
    workers: int
    arms: float = math.inf
    fits: float = math.inf
    seconds: float = math.inf

    @property
    def has_cap(self) -> bool:
        """Whether the user has set any of the three."""
        return min(self.arms, self.fits, self.seconds) < math.inf

    @property
    def is_timed(self) -> bool:
        """Whether decisions may depend on the clock, and so on the order in which fits end."""
        return self.seconds < math.inf

    @property
    def window(self) -> float:
        """How many fits may be in flight when a decision is taken."""
        if self.is_timed:
            return math.inf
        return min(max(self.most_fits * WINDOW_SHARE // 1, MIN_WINDOW), MAX_WINDOW)

    @property
    def most_arms(self) -> float:
        """The most arms that the caps and the space allow."""
        return min(self.arms, sum(region.size for region in self.ledger.regions))

    @property
    def most_fits(self) -> float:
        """The most fits that the caps and the space allow."""
        return min(self.fits, self.most_arms * self.ledger.n_folds)

    @property
    def fits_left(self) -> float:
        """Fits neither spent nor in flight."""
        return self.fits - self.ledger.n_fits - self.ledger.n_in_flight

    @property
    def seconds_left(self) -> float:
        """Seconds to the deadline; negative after it."""
        return self.seconds - self.clock() if self.is_timed else math.inf

    @property
    def is_closing(self) -> bool:
        """Whether the budget is nearly spent."""
        return (
            self.fits_left < CLOSING_SHARE * self.fits
            or self.seconds_left < CLOSING_SHARE * self.seconds
        )

    @property
    def allows_new_arm(self) -> bool:
        """Whether one more arm could be tried and, time permitting, finished."""
        ledger = self.ledger
        if not ledger.finished and ledger.failed.values.sum() >= MAX_FAILURES + len(ledger.regions):
            return False
        return len(ledger.points) < self.arms and self.fits_left >= ledger.n_folds

    @property
    def dearest_new_arm(self) -> float:
        """The most seconds a fit that an arm not yet begun could take and still be finished."""
        return self.seconds_left / (1 + self._rounds(self.ledger.n_folds - 1)) / SLACK

    def affordable(self) -> NDArray[np.bool_]:
        """Mark the arms that can still be finished."""
        owed = self.ledger.n_folds - self.ledger.claimed.values
        within = owed <= self.fits_left
        if self.is_timed:
            needed = np.ceil(owed / self.workers) * self.ledger.cost.values * SLACK
            within &= needed <= max(self.seconds_left, 0)
        return within

    def is_cheap(self, arm: int) -> bool:
        """Whether all of an arm's folds take only a small part of the budget."""
        cost = self.ledger.cost.values[arm]
        return bool(self.ledger.n_folds * cost <= CHEAP_SHARE * self.seconds * self.workers)

    def is_urgent(self, arm: int) -> bool:
        """Whether spending on anything else could leave too little to finish this arm."""
        ledger = self.ledger
        owed = ledger.n_folds - int(ledger.claimed.values[arm])
        # Until some arm is finished, leave room for this one to fail or another to be cut short.
        exposed = not ledger.finished
        spare_fits = ledger.n_folds if exposed and self.fits >= 3 * ledger.n_folds else 0
        needed = 2 * SLACK * owed * ledger.cost.values[arm] + exposed * 2 * RESTART_SECONDS
        return owed > 0 and (self.fits_left <= owed + spare_fits or self.seconds_left <= needed)

    def time_limit(self, arm: int | None) -> float:
        """Return the seconds after which a fit just ordered is too slow for its arm to finish."""
        ledger = self.ledger
        owed = ledger.n_folds - (1 if arm is None else int(ledger.claimed.values[arm]))
        limit = max(self.seconds_left / (1 + self._rounds(owed)), RESTART_SECONDS)
        if ledger.finished:
            return limit
        if len(ledger.regions) == 1 and ledger.regions[0].size == 1:
            return math.inf
        if arm is not None and ledger.played.values[arm]:
            return max(limit, PATIENCE * ledger.cost.values[arm] + RESTART_SECONDS)
        # Past the deadline each attempt gets longer than the last, until some arm gets through.
        return max(limit, ledger.cost.values.max(initial=0)) if self.seconds_left <= 0 else limit

    def _rounds(self, fits: int) -> int:
        return math.ceil(fits / self.workers)
