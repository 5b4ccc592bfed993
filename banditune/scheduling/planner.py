"""Chooses the next pull, by the first of a short list of rules that applies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from banditune.policies import Policy
from banditune.scheduling.budget import Budget
from banditune.scheduling.choices import Chooser
from banditune.scheduling.explorer import Explorer
from banditune.scheduling.goals import Goal
from banditune.scheduling.pausing import Runs
from banditune.scheduling.pulls import WAIT, Pull, Start
from banditune.scheduling.race import Race

# The rules, in order. Each is a method below, and its name is the reason that a pull is given.
RULES = ("start", "sweep", "wait", "refine", "finish", "open", "race", "propose", "settle")
# Every so many decisions the planner starts afresh from the ledger and a new seed, so that a
# resumed search need only think again from the last such point.
CHECKPOINT = 256
# The reason of a pull that no rule ordered, which a worker ran because it was idle.
AHEAD = "ahead"


class Planner:
    """Takes every decision of a search, from the ledger, the budget and a seed alone.

    Parameters
    ----------
    goal : Goal
        Says what arms and families are worth.
    runs : Runs or None
        If the arms are training loops, turns the choice of an arm into steps.
    """

    def __init__(
        self,
        budget: Budget,
        goal: Goal,
        policy: Policy,
        seed: int,
        starts: Sequence[Start] = (),
        runs: Runs | None = None,
    ) -> None:
        self.budget, self._ledger, self._settings = budget, budget.ledger, budget.settings
        self.goal, self._seed, self._runs = goal, seed, runs
        self.exhaustive = getattr(policy, "exhaustive", False) and goal.races
        listed, unlisted = budget.divide(exhaustive=self.exhaustive)
        for branch in listed:
            self._ledger.enlist(branch)
        self._n_listed, self._default_fits = len(self._ledger.points), 0
        if not unlisted:
            budget.reserve = 0
        elif not budget.has_cap:
            self._default_fits = budget.default_fits(self._n_listed, exhaustive=self.exhaustive)
            budget.fits, budget.is_default = self._default_fits, True
        self._chooser = Chooser(budget, policy)
        self._explorer = Explorer(
            budget,
            goal,
            unlisted,
            starts,
            runs.forecast if runs else None,
            exhaustive=self.exhaustive,
        )
        self._rules = [name for name in RULES if name not in self._settings.without]
        self._cursor = self._setbacks = 0
        self.restart(0)

    def renew(self) -> None:
        """In a changed space, begin the patience and the default budget anew."""
        self.budget.excused = len(self._ledger.curves)
        if self._default_fits:
            self.budget.fits = self._ledger.n_fits + self._default_fits

    def restart(self, ticket: int) -> None:
        """Forget all that cannot be read from the ledger."""
        self._rng = np.random.default_rng([self._seed, ticket])
        self._explorer.forget()
        self._rescued: int | None = None

    def next(self) -> Pull | None:
        """Return the next pull, or None if that takes more results, or the search is over."""
        return self._as_step(self._by_rule)

    def rescue(self) -> Pull | None:
        """Return the next pull towards a first finished arm, whatever time it takes."""
        return None if self._ledger.finished else self._as_step(self._rescue)

    def _as_step(self, decide: Callable[[], Pull | None]) -> Pull | None:
        """Let live runs go on to their next look before anything is decided."""
        if not (runs := self._runs):
            return decide()
        if step := runs.resume(is_ending=decide == self._rescue or self.budget.seconds_left <= 0):
            return None if step is WAIT else step
        if pull := decide():
            return runs.begin(pull)
        # The test for interference goes on without the arm that it asked for.
        return self._as_step(decide) if runs.is_checking else None

    def _by_rule(self) -> Pull | None:
        budget = self.budget
        self._standing: Race | None = None
        budget.closing_seconds = self.goal.closing_seconds()
        if budget.seconds_left <= 0 or budget.fits_left <= 0:
            return self._rescue()
        self._explores = budget.allows_new_arm and self._explorer.has_more
        for name in self._rules:
            if pull := getattr(self, f"_{name}")():
                return None if pull is WAIT else replace(pull, reason=pull.reason or name)
        return None if self._ledger.n_in_flight else self._rescue()

    def _start(self) -> Pull | None:
        """Try the user's own settings first, while there is room to finish the best so far."""
        ledger = self._ledger
        if not self._explorer.has_starts or ledger.n_in_flight >= self.budget.MOST_IN_FLIGHT:
            return None
        leader = self._now.leader
        has_room = leader is None or not self.budget.is_urgent(leader)
        return self._explorer.start(may_add=self._explores and has_room)

    def _sweep(self) -> Pull | None:
        """Give each listed arm its first fold; or, for an exhaustive policy, each arm all."""
        ledger = self._ledger
        if ledger.n_setbacks > self._setbacks:
            # A shared pull went wrong, and the lower levels on it need one of their own.
            self._cursor, self._setbacks = 0, ledger.n_setbacks
        end, depth = self._n_listed, 1
        if self.exhaustive:
            end, depth = len(ledger.points), ledger.length
        while self._cursor < end and ledger.n_in_flight < self.budget.MOST_IN_FLIGHT:
            arm = self._cursor
            was_cut = ledger.cost.values[arm] > 0 and not ledger.scores[arm]
            if ledger.claimed.values[arm] < depth and not was_cut:
                curve = ledger.curves[ledger.curve.values[arm]]
                others = [a for a in curve if ledger.scores[a] or not ledger.cost.values[a]]
                if pull := ledger.next_pull(arm, others):
                    return pull
            self._cursor += 1
        return None

    def _wait(self) -> Pull | None:
        """Keep the later rules, which all depend on scores, from running too far ahead of them."""
        return WAIT if self.budget.is_saturated(exploring=self._explores) else None

    def _refine(self) -> Pull | None:
        """On many rows, draft a booster's arms at a high rate, then fit the best at a low one."""
        return self._explorer.draft_or_refine(self._rng) if self._explores else None

    def _finish(self) -> Pull | None:
        """Advance an arm that the goal needs finished."""
        ledger, race = self._ledger, self._now
        # Some arms may have scores although none could be finished within the budget.
        if race.leader is None and ledger.played.values.any() and not ledger.finished:
            return self._rescue() or WAIT
        return self.goal.due(race)

    def _open(self) -> Pull | None:
        """Give each branch its first pull. Against the clock, first finish the best so far."""
        race, explorer = self._now, self._explorer
        if not (self._explores and explorer.has_unopened):
            return None
        is_hurried = self.budget.is_timed and self.goal.races and not explorer.is_opening
        if is_hurried and race.leader is not None and (pull := race.pull(race.leader)):
            return replace(pull, reason="finish")
        return explorer.opener(self._rng)

    def _race(self) -> Pull | None:
        """Advance the contender that the policy picks, if it prefers that to a new arm."""
        race = self._now
        is_due = self.goal.races and self._explores and not self._explorer.is_opening
        if not (is_due and len(arms := race.contenders())):
            return None
        arm = self._chooser.arm(race, arms, self._rng)
        new, new_gain = None, self._settings.novelty * self._ledger.belief.noise
        if race.is_by_gain:
            # The forecast puts old and new arms on one scale, so the very proposal competes.
            if not (new := self._propose()):
                return None
            new, new_gain = replace(new, reason="propose"), self._explorer.gain_of(new)
        return race.pull(arm) if self._chooser.prefers_old(race, arm, new_gain, self._rng) else new

    def _propose(self) -> Pull | None:
        """Try a new arm, of the family that the policy picks."""
        return self._explorer.propose(self._chooser, self._rng) if self._explores else None

    def _settle(self) -> Pull | None:
        """With no new arm to try, race until every other arm is paused on good grounds."""
        race = self._now
        if not len(arms := race.contenders()):
            arms = race.unjudged()
        is_due = self.goal.races and len(arms)
        return race.pull(self._chooser.arm(race, arms, self._rng)) if is_due else None

    def ahead(self) -> Iterator[Pull]:
        """Yield the pulls that the race may yet ask for, likeliest first. This decides nothing."""
        race = self.goal.standing(self._in_play())
        return (replace(pull, reason=AHEAD) for pull in race.prospects(self.budget.workers))

    def _rescue(self) -> Pull | None:
        pull = self._towards_first_winner()
        return pull and replace(pull, reason="rescue")

    def _towards_first_winner(self) -> Pull | None:
        ledger, budget = self._ledger, self.budget
        if ledger.finished:
            return None
        if (arm := self.rescued) is not None:
            return ledger.next_pull(arm)
        if ledger.n_in_flight or budget.fits_left + budget.reserve < ledger.length:
            return None
        if len(untried := np.flatnonzero(~ledger.tried[: self._n_listed])):
            return ledger.next_pull(untried[0])
        if budget.allows_new_arm and (pull := self._explorer.last_resort(self._rng)):
            return pull
        cut = np.flatnonzero(ledger.tried & ~ledger.failed.values)
        return ledger.next_pull(cut[ledger.cost.values[cut].argmin()]) if len(cut) else None

    @property
    def rescued(self) -> int | None:
        """The arm that `rescue` finishes: the leader or, when time is up, the quickest."""
        ledger, budget = self._ledger, self.budget
        able = (ledger.played.values > 0) & ~ledger.failed.values
        able &= ledger.owed <= budget.fits_left + budget.reserve
        if self._rescued is None or not able[self._rescued] or budget.is_timed:
            self._rescued = self.goal.standing(able & budget.affordable()).leader
            if self._rescued is None and able.any():
                waits = (ledger.length - ledger.played.values) * ledger.cost.values
                self._rescued = int(np.where(able, waits, np.inf).argmin())
        return self._rescued

    def finish(self, arm: int) -> Pull | None:
        """Return the next pull of an arm that the user has picked."""
        pull = self._ledger.next_pull(arm)
        return pull and replace(pull, reason="refit")

    def learn(self, rewards: list[tuple[int, float]]) -> None:
        """Pass the scores that the ledger has just entered to a policy that keeps state."""
        if rewards and self._chooser.learns:
            self._chooser.learn(self.goal.standing(~self._ledger.failed.values), rewards)

    def stop_reason(self) -> str:
        """Say why `next` has nothing more to give."""
        ledger, budget = self._ledger, self.budget
        unfinished = ~ledger.failed.values & (ledger.owed > 0)
        more = self._explorer.has_more or self._explorer.priced_out
        if not (more or unfinished.any()):
            return "exhausted"
        race = self.goal.standing(self._in_play())
        unknown = (ledger.played.values == 0) & (ledger.tried | (self._n_listed > 0))
        doubtful = unfinished & (race.hopeful | unknown | self.exhaustive)
        is_open = doubtful.any() or len(race.contenders()) or len(race.unjudged())
        if not (self.goal.races and is_open):
            if not more:
                return "settled" if self.goal.races else "exhausted"
            if len(ledger.points) >= budget.arms:
                return "n_iter"
            if budget.is_stalled:
                return "patience"
        return "max_fits" if budget.fits_left < ledger.length else "time_budget"

    @property
    def _now(self) -> Race:
        """The race among the arms that can still be finished, worked out once a decision."""
        if self._standing is None:
            eligible = self.budget.affordable() & self._in_play()
            self._standing = self.goal.standing(eligible)
        return self._standing

    def _in_play(self) -> np.ndarray:
        """Mark all arms but those that their curve has left behind, unless they were listed.

        Drafts that a refined arm has beaten are out too.
        """
        in_play = ~self._ledger.dropped.values
        in_play[: self._explorer.n_stale] = False
        in_play[: self._n_listed] = True
        return in_play
