"""Chooses the next step of a search whose arms are trained step by step.

An arm is sent on a *stretch*: the steps up to its next look. It is then paused, until its forecast
makes it the policy's choice again.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from banditune.policies import Policy
from banditune.policies.pairing import checked_choice
from banditune.scheduling.choices import NormalBelief
from banditune.scheduling.outlook import Outlook, Pace, Prospect
from banditune.scheduling.proposals import blas
from banditune.scheduling.pulls import Pull, Start
from banditune.scheduling.steps import CHECK, RETRY, StepBudget, StepLedger

# The rules, in order. Each is a method below, and its name is the reason that a step is given.
RULES = ("start", "sweep", "open", "finish", "race", "settle")


class Stretch(NamedTuple):
    """An order to take an arm to some step."""

    arm: int
    until: int
    reason: str


# Stands for a stretch where a rule applies but must first see more results.
WAIT = Stretch(-1, 0, "")


class Pacer:
    """Takes every decision of a search over steps, with at most `max_paused` runs left waiting.

    `slots` is how many steps the workers take at once, and `processes` how many runs they can keep
    apart.
    """

    pace = Pace()

    def __init__(
        self,
        budget: StepBudget,
        policy: Policy,
        seed: int,
        starts: Sequence[Start],
        slots: int,
        max_paused: int,
        processes: int = 1,
    ) -> None:
        self._ledger: StepLedger = budget.ledger
        regions, settings, n_steps = self._ledger.regions, budget.settings, self._ledger.n_folds
        self.exhaustive = getattr(policy, "exhaustive", False)
        self._fertile = [branch for branch, region in enumerate(regions) if not region.is_empty]
        is_grid = all(region.is_grid for region in regions) and not budget.has_cap
        is_listed = is_grid and budget.most_arms <= settings.max_listed
        self._listed = (
            (b, p) for b in range(len(regions) * is_listed) for p in regions[b].points()
        )
        if not (budget.has_cap or is_listed):
            budget = replace(budget, fits=self.pace.default_trainings * n_steps)
        self.budget, self._policy, self._max_paused = budget, policy, max_paused
        self._rng, self._starts = np.random.default_rng(seed), deque(starts)
        self._outlook = Outlook(self._ledger, self.pace)
        self._running: dict[int, Stretch] = {}
        # A repeatable search runs the same arms side by side on any number of workers.
        window = max(settings.least_window, max_paused // 2)
        self._most_running = window if budget.repeatable else slots
        self._most_apart, self._is_cleared = 1 if budget.repeatable else processes, False
        self._check = self._check_pausing()

    @property
    def _window(self) -> int:
        """How many arms may be on a stretch at once."""
        return self._most_apart if self._ledger.clash else self._most_running

    def next(self) -> Pull | None:
        """Return the next step, or None if that takes more results, or the search is over."""
        ledger = self._ledger
        if self.budget.seconds_left <= 0:
            return self.rescue()
        if ledger.n_in_flight and (ledger.suspects or ledger.is_checking):
            return None
        if pull := self._retry() or next(self._check, None):
            return pull
        if ledger.clash and not self._is_cleared:
            if ledger.n_in_flight:
                return None
            self._is_cleared = True
            if np.count_nonzero(ledger.held.values) > 1:
                # Each of them may have been disturbed.
                ledger.held.values[:] = 0
        for arm, stretch in list(self._running.items()):
            if ledger.is_busy(arm):
                continue
            if 0 < ledger.held.values[arm] < stretch.until and self._has_time(arm):
                return self._step(arm, stretch.reason)
            del self._running[arm]
        if len(self._running) >= self._window:
            return None
        if (chosen := self._choose()) is None:
            return None if self._running else self.rescue()
        return self._step(chosen.arm, chosen.reason)

    def _choose(self) -> Stretch | None:
        """Send an arm on a stretch, by the first rule that applies."""
        self._is_updated = False
        # The matrices are tiny, and BLAS threads would only fight the workers for cores.
        with blas().limit(limits=1):
            chosen = next(filter(None, (getattr(self, f"_{name}")() for name in RULES)), None)
            self._evict(chosen and chosen.arm)
        if chosen is None or chosen is WAIT:
            return None
        self._running[chosen.arm] = chosen
        return chosen

    def _check_pausing(self) -> Iterator[Pull]:
        """Take a run's first two steps alone, and then again with another run's step in between.

        That shows state which the runs share and no thread keeps apart, such as one global model.
        """
        ledger, held = self._ledger, self._ledger.held
        is_needless = ledger.is_checked or ledger.clash or self.exhaustive or ledger.n_folds < 2
        has_room = self._steps_left >= ledger.n_folds + 2 * self._outlook.looks[0] + 2
        if is_needless or not has_room or self.budget.most_arms < 2:
            return
        ledger.is_checking = True
        if first := self._choose():
            yield self._step(first.arm, first.reason)
            if held.values[first.arm] == 1 and not ledger.clash:
                yield self._step(first.arm, first.reason)
            if held.values[first.arm] == 2 and (other := self._choose()):
                held.values[first.arm] = 0
                yield replace(self._step(first.arm, ""), reason=CHECK)
                yield self._step(other.arm, other.reason)
                if held.values[first.arm] == 1:
                    yield replace(self._step(first.arm, ""), reason=CHECK)
        ledger.is_checking = False

    def _retry(self) -> Pull | None:
        """Take an arm that raised to the same step again, with every other run closed."""
        ledger = self._ledger
        for arm, (failed, _) in list(ledger.suspects.items()):
            done = ledger.held.values[arm]
            is_late = ledger.finished and self.budget.seconds_left <= 0
            if done + self.budget.fits_left <= failed.fold or is_late:
                ledger.blame(arm)
                continue
            self._running.clear()
            ledger.held.values[:], ledger.held.values[arm] = 0, done
            return replace(self._step(arm, ""), reason=RETRY)
        return None

    def _start(self) -> Stretch | None:
        """Try the user's own settings first. The very first is run to its end, as a yardstick."""
        while self._starts and self._may_add:
            start = self._starts.popleft()
            if not self._ledger.is_tried(start.branch, start.point):
                stretch = self._stretch(self._ledger.arm(start.branch, start.point), "start")
                return stretch if stretch.arm else stretch._replace(until=self._ledger.n_folds)
        return None

    def _sweep(self) -> Stretch | None:
        """With no cap, give every point of a grid its first look."""
        if not self._may_add:
            return None
        arm = next((a for a in self._listed if not self._ledger.is_tried(*a)), None)
        return arm and self._stretch(self._ledger.arm(*arm), "sweep")

    def _open(self) -> Stretch | None:
        """Spread the first arms over each branch, since the model needs something to go on."""
        ledger = self._ledger
        counts = np.bincount(ledger.branch.values, minlength=len(ledger.regions))
        is_blind = not np.isfinite(ledger.belief.mean).any()
        for branch in sorted(self._fertile, key=counts.__getitem__):
            wanted = 1 + self.pace.spread_out * ledger.regions[branch].n_parameters
            wanted = min(wanted, self.budget.arms / len(self._fertile) / 2)
            is_due = is_blind or (counts[branch] < wanted and not self._is_urgent())
            if is_due and self._may_add and (new := self._untried(branch, self._outlook.novelty)):
                return self._stretch(ledger.arm(branch, new.point), "open")
        return None

    def _finish(self) -> Stretch | None:
        """Advance the leader, if too few arms have been finished or little budget is left."""
        ledger, leader = self._ledger, self._leader()
        if leader is None:
            return None
        if self._is_urgent():
            if self.budget.is_timed or (self._window > 1 and not self.budget.repeatable):
                return Stretch(leader, ledger.n_folds, "finish")
            # One at a time, a leader that falters can be replaced, and the last is still finished.
            return WAIT if self._running else self._stretch(leader, "finish")
        ending = [s for s in self._running.values() if s.until == ledger.n_folds]
        owed = self.pace.finishing * ledger.n_fits / ledger.n_folds - len(ledger.finished)
        is_due = owed > 1 + len(ending) and self._may_add
        is_busy = any(stretch.reason == "finish" for stretch in self._running.values())
        return self._stretch(leader, "finish") if is_due and not is_busy else None

    def _race(self) -> Stretch | None:
        """Have the policy pick among the paused arms and the most promising new one."""
        if not (self._may_add and self._update()):
            return None
        ledger, found = self._ledger, list[Prospect]()
        begun = [branch for branch in self._fertile if branch in ledger.branch.values]
        leading = ledger.branch.values[self._outlook.mean.argmax()]
        # Each branch takes time to search, so only the leader's and one other compete at once.
        for branch in sorted({leading, *self._rng.permutation(begun)[:1]}.intersection(begun)):
            found += filter(None, [self._untried(int(branch), self._outlook.prospects)])
        if not found:
            return self._race() if set(begun) & set(self._fertile) else None
        new, arms = max(found, key=lambda prospect: prospect.gain), self._able()
        if (arm := self._pick(arms, new)) is not None:
            return self._stretch(arm, "race")
        return self._stretch(ledger.arm(new.branch, new.point), "propose")

    def _settle(self) -> Stretch | None:
        """With no new arm to try, go on with those that may still beat the best."""
        if not (len(arms := self._able()) and self._update()):
            return None
        if not (len(hopeful := self._hopeful(arms)) or self._running or self._outlook.is_fresh):
            # The verdict that ends a search must be the same when its journal is read again.
            self._outlook.update({}, retune=True)
            hopeful = self._hopeful(arms)
        # Until some arm is finished, there is nothing to measure the others against.
        if not len(hopeful) or (self._running and not self._ledger.finished):
            return None
        arm = self._pick(hopeful, None)
        return None if arm is None else self._stretch(arm, "settle")

    def _pick(self, arms: np.ndarray, new: Prospect | None) -> int | None:
        """Return the arm that the policy picks, or None for the new one."""
        ledger, looks, doubt = self._ledger, self._outlook.looks, self.pace.doubt
        played = np.append(ledger.played.values[arms], 0)
        steps = looks[looks.searchsorted(played, "right")] - played
        replayed = np.append(ledger.played.values[arms] - ledger.held.values[arms], 0)
        gains = np.append(self._outlook.gains(arms), new.gain if new else 0)
        worth = np.log(np.maximum(gains, 1e-12) * steps**self.pace.loyalty / (1 + replayed / steps))
        # A policy that explores at random must not be lost among hundreds of hopeless arms.
        ranked = np.argsort(-worth[: len(arms) + bool(new)], kind="stable")
        best = np.sort(ranked[: self._max_paused + 1])
        names = np.append(arms, len(ledger.points))[best]
        count = looks.searchsorted(played[best]) + 1
        belief = NormalBelief(
            names, worth[best] - worth.max(), np.full(len(best), doubt), count, doubt
        )
        index = checked_choice(self._policy, belief, self._rng)
        if hasattr(self._policy, "learn"):
            self._policy.learn(belief, index, float(belief.mean[index]))
        return int(names[index]) if best[index] < len(arms) else None

    def _untried(self, branch: int, find: Callable[..., list[Prospect]]) -> Prospect | None:
        """Return the first new point that `find` gives, or else any; note if there is none."""
        ledger = self._ledger
        found = find(branch, self._rng)
        anywhere = ledger.regions[branch].draws(self._rng)
        options = chain(found, (Prospect(branch, point, found[-1].gain) for point in anywhere))
        new = next((p for p in options if not ledger.is_tried(branch, p.point)), None)
        if new is None:
            self._fertile.remove(branch)
        return new

    def _stretch(self, arm: int, reason: str) -> Stretch:
        looks, played = self._outlook.looks, self._ledger.played.values[arm]
        following = -1 if self.exhaustive else looks.searchsorted(played, "right")
        return Stretch(arm, int(looks[following]), reason)

    def _step(self, arm: int, reason: str) -> Pull:
        ledger = self._ledger
        done = int(ledger.held.values[arm])
        reason = "replay" if done < ledger.played.values[arm] else reason
        return Pull(int(ledger.branch.values[arm]), ledger.points[arm], done, reason=reason)

    def _update(self) -> bool:
        """Bring the outlook up to date, once a decision. Return whether there is any score."""
        if not self._is_updated and np.isfinite(self._ledger.belief.mean).any():
            self._outlook.update({arm: s.until for arm, s in self._running.items()})
            self._is_updated = True
        return self._is_updated

    def _evict(self, chosen: int | None) -> None:
        """Give up the paused runs that are least worth keeping."""
        held = self._ledger.held.values
        paused = np.setdiff1d(
            np.flatnonzero(held), [*self._running, -1 if chosen is None else chosen]
        )
        if self._ledger.clash:
            # With no arm chosen, the run that is alive may yet be the one to finish.
            if chosen is not None and chosen >= 0:
                held[paused] = 0
        elif len(paused) > self._max_paused and self._update():
            worth = self._outlook.gains(paused) * held[paused]
            held[paused[np.argsort(-worth, kind="stable")[self._max_paused :]]] = 0

    @property
    def _steps_left(self) -> float:
        """The steps that are neither run nor promised."""
        ledger = self._ledger
        promised = sum(s.until - ledger.held.values[s.arm] for s in self._running.values())
        return float(self.budget.fits - ledger.n_fits - promised)

    def _has_time(self, arm: int) -> bool:
        """Whether an arm can end by the deadline, or must go on since no other has."""
        ledger = self._ledger
        needed = (ledger.n_folds - ledger.held.values[arm]) * ledger.cost.values[arm]
        return not ledger.finished or needed <= self.budget.seconds_left

    def _able(self) -> np.ndarray:
        """List the paused arms that the caps would allow to finish."""
        ledger, budget = self._ledger, self.budget
        able = ledger.is_open & (ledger.owed <= self._steps_left)
        if budget.is_timed and ledger.finished:
            able &= ledger.owed * budget.price(ledger.cost.values) <= budget.seconds_left
        able[list(self._running)] = False
        return np.flatnonzero(able)

    @property
    def _may_add(self) -> bool:
        """Whether one more arm could be tried and finished."""
        ledger, budget = self._ledger, self.budget
        has_time = not ledger.n_fits or ledger.n_folds * budget.step_seconds <= budget.seconds_left
        # A run may be lost, so a whole training is kept back until some arm is finished.
        needed = ledger.n_folds + self._outlook.looks[0] * (
            len(ledger.points) > 0 and not ledger.finished
        )
        has_room = self._steps_left >= needed or (not self._running and not ledger.is_open.any())
        return bool(self._fertile and budget.allows_new_arm and has_time and has_room)

    def _leader(self) -> int | None:
        """Return the paused arm that is expected to add most to the best finished score."""
        if not (len(arms := self._able()) and self._update()):
            return None
        outlook = self._outlook
        worth = (
            outlook.gains(arms, outlook.finished) if self._ledger.finished else outlook.mean[arms]
        )
        return int(arms[worth.argmax()])

    def _is_urgent(self) -> bool:
        """Whether the rest of the budget is needed to finish the leader, and one more arm."""
        ledger, budget = self._ledger, self.budget
        steps = min(
            self._steps_left, budget.seconds_left / budget.step_seconds / budget.settings.slack
        )
        if steps >= 2 * ledger.n_folds or (leader := self._leader()) is None:
            return False
        # A small budget spares the steps for a second arm only if the first might well fail.
        spare = min(budget.fits / ledger.n_folds / self.pace.ample_trainings, 1) ** 2
        spare = 1 if ledger.failed.values.any() and not ledger.finished else spare
        return bool(
            steps < ledger.n_folds + max(spare * ledger.owed[leader], self._outlook.looks[0])
        )

    def _hopeful(self, arms: np.ndarray) -> np.ndarray:
        outlook = self._outlook
        hope = outlook.mean[arms] - ndtri(self.pace.chance) * outlook.spread[arms]
        return arms[(hope > outlook.finished) | self.exhaustive]

    @property
    def rescued(self) -> int | None:
        """The arm that `rescue` finishes: the best of those that are nearest their end."""
        ledger = self._ledger
        left = self.budget.fits - ledger.n_fits
        arms = np.flatnonzero(ledger.is_open & (ledger.owed <= left))
        order = np.lexsort((-ledger.belief.mean[arms], ledger.owed[arms]))
        return int(arms[order[0]]) if len(arms) else None

    def rescue(self) -> Pull | None:
        """Return the next step towards a first finished arm, whatever time it takes."""
        ledger = self._ledger
        if ledger.n_in_flight:
            return None
        if pull := self._retry():
            return pull
        if ledger.finished:
            return None
        if (arm := self.rescued) is not None:
            return self.finish(arm)
        for branch in list(self._fertile) if self.budget.allows_new_arm else ():
            if new := self._untried(branch, self._outlook.novelty):
                return self.finish(ledger.arm(branch, new.point))
        # All were cut short. Each attempt gets more time than the last.
        cut = np.flatnonzero(~ledger.failed.values)
        if len(cut) and self.budget.fits_left >= ledger.n_folds:
            ledger.dropped.values[cut[0]] = False
            return self.finish(int(cut[0]))
        return None

    def finish(self, arm: int) -> Pull | None:
        """Return an arm's next step, outside the plan."""
        held = self._ledger.held.values
        if self._ledger.clash:
            held[np.arange(len(held)) != arm] = 0
        return self._step(arm, "rescue")

    def stop_reason(self) -> str:
        """Say why `next` has nothing more to give."""
        ledger, budget = self._ledger, self.budget
        if not (self._fertile or ledger.is_open.any() or ledger.dropped.values.any()):
            return "exhausted"
        is_short = budget.fits_left < ledger.n_folds
        is_late = budget.seconds_left < ledger.n_folds * budget.step_seconds
        if len(ledger.points) >= budget.arms and not (is_short or is_late):
            return "n_iter"
        if is_short or is_late:
            return "max_fits" if is_short else "time_budget"
        return "patience" if budget.is_stalled else "settled"

    def ahead(self) -> Iterator[Pull]:
        """A step changes its run, so none is taken on a guess."""
        return iter(())

    def restart(self, ticket: int) -> None:
        """Decisions are never retraced, since a resumed search has lost its runs."""

    def learn(self, rewards: list[tuple[int, float]]) -> None:
        """The policy learns as it picks."""
