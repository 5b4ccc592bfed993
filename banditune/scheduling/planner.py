"""Chooses the next fit: a listed arm's first, another fold for a contender, or a new arm."""

import math
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from banditune.policies import Policy
from banditune.scheduling.budget import MAX_WINDOW, Budget
from banditune.scheduling.explorer import Explorer
from banditune.scheduling.race import OPEN_CHANCE, SETTLED_CHANCE, Race
from banditune.scheduling.records import Fit

# With no cap, grids of up to this many arms in all are tried in full ...
MAX_LISTED = 10_000
# ... and any other space gets this many fits, or enough to finish ten arms if that is more.
DEFAULT_FITS, DEFAULT_FINISHES = 200, 10
# The first few fits go to different starts, so that the first arm finished is the best of them.
WARM_UP_FITS = 3
# Every so many decisions the planner starts afresh from the ledger and a new seed, so that a
# resumed search need only think again from the last such point.
EPOCH = 256


class Planner:
    """Takes every decision of a search, from the ledger, the budget and a seed alone.

    Parameters
    ----------
    rows : int
        The size of a training fold.
    reserve : int
        Fits to leave unspent, for finishing an arm that the user picks afterwards.
    """

    def __init__(
        self, budget: Budget, policy: Policy, seed: int, rows: int, reserve: int = 0
    ) -> None:
        self._ledger = ledger = budget.ledger
        self._policy, self._seed = policy, seed
        self.exhaustive = getattr(policy, "exhaustive", False)
        listed, unlisted = self._divide(budget)
        for branch in listed:
            ledger.enlist(branch)
        self._n_listed = len(ledger.points)
        fits = budget.fits
        if unlisted and not budget.has_cap:
            per_arm = ledger.n_folds if self.exhaustive else min(ledger.n_folds, 2)
            fits = max(DEFAULT_FITS, DEFAULT_FINISHES * ledger.n_folds) + per_arm * self._n_listed
        elif unlisted:
            fits = max(fits - reserve, ledger.n_folds)
        self.budget = replace(budget, fits=fits)
        # With no winner, there is nothing for the user to pick from, so the reserve is spent too.
        self._reserve = budget.fits - fits if budget.fits < math.inf else 0
        self._window = self.budget.window
        # The rungs of a ladder are arms, which a cap on arms or a full set of folds makes costly.
        ladders = budget.arms == math.inf and not self.exhaustive
        self._explorer = Explorer(self.budget, unlisted, rows, ladders=ladders)
        self._cursor = self._setbacks = 0
        self.begin_epoch(0)

    def _divide(self, budget: Budget) -> tuple[list[int], list[int]]:
        """Split the branches into those whose every arm gets a pull, and the others."""
        regions, n_folds = self._ledger.regions, self._ledger.n_folds
        branches = list(range(len(regions)))
        total = sum(region.size for region in regions)
        if budget.has_cap:
            covered = total <= min(budget.arms, budget.fits / n_folds, MAX_LISTED)
            everything = covered and (self.exhaustive or not budget.is_timed)
            return (branches, []) if everything else ([], branches)
        finite = [r.is_grid or r.size * n_folds <= DEFAULT_FITS for r in regions]
        if sum(region.size for region in compress(regions, finite)) > MAX_LISTED:
            finite = [region.size == 1 for region in regions]
        return [b for b in branches if finite[b]], [b for b in branches if not finite[b]]

    def begin_epoch(self, ticket: int) -> None:
        """Forget all that cannot be read from the ledger."""
        self._rng = np.random.default_rng([self._seed, ticket])
        self._explorer.forget()
        self._chosen: int | None = None

    def learn(self, rewards: list[tuple[int, float]]) -> None:
        """Pass the scores that the ledger has just entered to a policy that keeps state."""
        ledger = self._ledger
        if rewards and hasattr(self._policy, "learn"):
            race = Race(ledger, ~ledger.failed.values)
            shown = race.plausible()
            shown[[arm for arm, _ in rewards]] = True
            arms = np.flatnonzero(shown)
            for arm, reward in rewards:
                self._policy.learn(race.view(arms), int(arms.searchsorted(arm)), reward)

    def next(self) -> Fit | None:
        """Return the next fit, or None if that takes more results, or the search is over."""
        ledger, budget, explorer = self._ledger, self.budget, self._explorer
        if budget.seconds_left <= 0 or budget.fits_left <= 0:
            return self.rescue()
        if ledger.n_in_flight < MAX_WINDOW and (fit := self._sweep()):
            return fit
        if ledger.n_in_flight >= self._window:
            return None
        race = Race(ledger, budget.affordable() & self._in_play())
        leader = race.leader
        if leader is not None and budget.is_urgent(leader):
            # The last fits can finish only one arm, so they wait for its rivals' first scores.
            awaited = (
                (ledger.claimed.values > 0) & (ledger.played.values == 0) & ~ledger.failed.values
            )
            return None if awaited.any() and not budget.is_timed else race.next_fit(leader)
        # Some arms have scores, but none could be finished within the budget.
        if leader is None and ledger.played.values.any() and not ledger.finished:
            return self.rescue()
        if budget.allows_new_arm and explorer.has_more and (fit := self._search(race)):
            return fit
        fit = race.choose(self._policy, SETTLED_CHANCE, self._rng)
        return fit or (None if ledger.n_in_flight else self.rescue())

    def _search(self, race: Race) -> Fit | None:
        """Choose between a further fold and a new arm."""
        ledger, budget = self._ledger, self.budget
        fit = self._explorer.opener()
        if not fit and budget.is_closing:
            fit = race.choose(self._policy, SETTLED_CHANCE, self._rng)
        elif not fit and self._is_warm():
            if race.leader is not None and budget.is_cheap(race.leader):
                fit = self.rescue()
            if race.leader is not None and ledger.finished:
                fit = self._explorer.grow(race.leader, budget.dearest_new_arm)
            fit = fit or race.choose(self._policy, OPEN_CHANCE, self._rng)
        return fit or self._explorer.propose(self._rng, budget.dearest_new_arm)

    def _is_warm(self) -> bool:
        ledger = self._ledger
        sampled = sum(map(len, ledger.probes.values()))
        return ledger.n_fits + ledger.n_in_flight - sampled >= WARM_UP_FITS

    def _in_play(self) -> NDArray[np.bool_]:
        """Mark all arms but the rungs that a ladder has left behind, unless they were listed."""
        in_play = ~self._ledger.dropped.values
        in_play[: self._n_listed] = True
        return in_play

    def _sweep(self) -> Fit | None:
        """Give each listed arm its first fold; or, for an exhaustive policy, each arm all."""
        ledger = self._ledger
        if ledger.n_setbacks > self._setbacks:
            # A shared fit went wrong, and the smaller arms on it need one of their own.
            self._cursor, self._setbacks = 0, ledger.n_setbacks
        end, depth = (
            (len(ledger.points), ledger.n_folds) if self.exhaustive else (self._n_listed, 1)
        )
        while self._cursor < end:
            arm = self._cursor
            was_cut = ledger.cost.values[arm] > 0 and not ledger.scores[arm]
            if ledger.claimed.values[arm] < depth and not was_cut:
                siblings = ledger.siblings[ledger.ladder.values[arm]]
                others = [a for a in siblings if ledger.scores[a] or not ledger.cost.values[a]]
                if fit := ledger.next_fit(arm, others):
                    return fit
            self._cursor += 1
        return None

    def rescue(self) -> Fit | None:
        """Return the next fit towards a first finished arm, whatever time it takes."""
        ledger, budget = self._ledger, self.budget
        if ledger.finished:
            return None
        if (arm := self.rescued) is not None:
            return ledger.next_fit(arm)
        if ledger.n_in_flight or budget.fits_left < ledger.n_folds:
            return None
        untried = np.flatnonzero(~ledger.tried[: self._n_listed])
        if len(untried):
            return ledger.next_fit(untried[0])
        if budget.allows_new_arm and (fit := self._explorer.last_resort(self._rng)):
            return fit
        cut = np.flatnonzero(ledger.tried & ~ledger.failed.values)
        return ledger.next_fit(cut[ledger.cost.values[cut].argmin()]) if len(cut) else None

    @property
    def rescued(self) -> int | None:
        """The arm that `rescue` finishes: the leader or, when time is up, the quickest."""
        ledger, budget = self._ledger, self.budget
        owed = ledger.n_folds - ledger.claimed.values
        left = budget.fits_left + self._reserve
        able = (ledger.played.values > 0) & ~ledger.failed.values & (owed <= left)
        if self._chosen is None or not able[self._chosen] or budget.is_timed:
            self._chosen = Race(ledger, able & budget.affordable()).leader
            if self._chosen is None and able.any():
                waits = (ledger.n_folds - ledger.played.values) * ledger.cost.values
                self._chosen = int(np.where(able, waits, np.inf).argmin())
        return self._chosen

    def stop_reason(self) -> str:
        """Say why `next` has nothing more to give."""
        ledger, budget, explorer = self._ledger, self.budget, self._explorer
        alive = ~ledger.failed.values
        unfinished = alive & (ledger.played.values < ledger.n_folds)
        more = explorer.has_more
        if not (more or explorer.priced_out or unfinished.any()):
            return "exhausted"
        unknown = (ledger.played.values == 0) & (ledger.tried | (self._n_listed > 0))
        doubtful = Race(ledger, alive & self._in_play()).plausible() | unknown | self.exhaustive
        if not (unfinished & doubtful).any():
            if not (more or explorer.priced_out):
                return "settled"
            if len(ledger.points) >= budget.arms:
                return "n_iter"
        return "max_fits" if budget.fits_left < ledger.n_folds else "time_budget"
