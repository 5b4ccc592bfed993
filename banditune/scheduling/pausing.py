"""Turns the planner's choice of an arm into the steps of its run, and bounds the paused runs."""

from collections.abc import Iterator

import numpy as np

from banditune.scheduling.budget import Budget
from banditune.scheduling.forecast import CurveForecast
from banditune.scheduling.interference import CHECK, RETRY
from banditune.scheduling.pulls import WAIT, Pull
from banditune.scheduling.steps import StepLedger
from banditune.scheduling.surrogate import expected_excess


class Runs:
    """The live runs of a search, of which at most `max_paused` are left waiting.

    `processes` is how many runs the workers can keep wholly apart.

    Attributes
    ----------
    is_checking : bool
        Whether the test for interference is under way, whose steps must share one worker.
    """

    def __init__(
        self, budget: Budget, forecast: CurveForecast, max_paused: int, processes: int
    ) -> None:
        assert isinstance(budget.ledger, StepLedger)
        self._budget, self._ledger, self.forecast = budget, budget.ledger, forecast
        self._interference, self._max_paused = self._ledger.interference, max_paused
        # A repeatable search runs the same arms side by side on any number of workers.
        window = max(budget.settings.least_window, max_paused // 2)
        self._window, self._apart = window, 1
        if not budget.repeatable:
            self._window, self._apart = max(budget.workers, 2 * processes - 1), processes
        self._reasons: dict[int, str] = {}
        self._check, self.is_checking, self._is_cleared = self._checking_steps(), False, False

    def resume(self, *, is_ending: bool) -> Pull | None:
        """Return a step that needs no decision, `WAIT`, or None if a further arm may be chosen.

        Once the search `is_ending`, only a run that is being rescued goes on.
        """
        ledger, cause = self._ledger, self._interference.cause
        self.is_checking &= not is_ending
        is_serial = self.is_checking or self._interference.suspects
        if ledger.n_in_flight and (is_serial or (cause and not self._is_cleared)):
            return WAIT
        if pull := self._retry() or (None if is_ending else next(self._check, None)):
            return pull
        if self.is_checking:
            return None
        if cause and not self._is_cleared:
            self._is_cleared = True
            if np.count_nonzero(ledger.held.values) > 1:
                # Each of them may have been disturbed.
                ledger.release(slice(None))
        for arm in np.flatnonzero(ledger.running & ~ledger.busy).tolist():
            reason = self._reasons.get(arm, "replay")
            needed = (ledger.length - ledger.held.values[arm]) * ledger.cost.values[arm]
            has_time = needed <= self._budget.seconds_left or not ledger.finished
            if (reason == "rescue" and not ledger.finished) or (has_time and not is_ending):
                return ledger.next_step(arm, reason)
            ledger.pause(arm)
        return WAIT if ledger.n_in_flight >= (self._apart if cause else self._window) else None

    def begin(self, pull: Pull) -> Pull:
        """Return the first step on the way to the next look of an arm that has been chosen."""
        ledger = self._ledger
        arm = ledger.arm(pull.branch, pull.point)
        # The first of the user's own settings is the yardstick for all the others.
        is_first = pull.reason == "start" and not ledger.tried.any()
        ledger.send(arm, to_end=is_first or pull.reason == "rescue")
        self._reasons[arm] = pull.reason
        paused = np.setdiff1d(np.flatnonzero(ledger.idle & (ledger.held.values > 0)), arm)
        if self._interference.cause:
            ledger.release(paused)
        elif len(paused) > self._max_paused:
            forecast = self.forecast
            forecast.refresh()
            gains = expected_excess(forecast.mean[paused] - forecast.bar, forecast.spread[paused])
            worth = gains * ledger.held.values[paused]
            ledger.release(paused[np.argsort(-worth, kind="stable")[self._max_paused :]])
        return ledger.next_step(arm, pull.reason)

    def _checking_steps(self) -> Iterator[Pull | None]:
        """Take a run's first two steps alone, and then again with another run's step in between.

        That shows state which the runs share and no thread keeps apart, such as one global model.
        At each None, the planner chooses an arm as usual.
        """
        ledger, budget, held = self._ledger, self._budget, self._ledger.held
        has_room = budget.fits_left >= ledger.length + 2 * ledger.looks[0] + 2
        is_done = self._interference.is_checked or self._interference.cause
        if is_done or not has_room or min(len(ledger.looks), budget.most_arms) < 2:
            return
        self.is_checking = True
        yield None
        arm = int(held.values.argmax()) if len(held.values) else None
        if arm is not None and held.values[arm] == 1 and not self._interference.cause:
            yield ledger.next_step(arm, self._reasons[arm])
            if held.values[arm] == 2:
                ledger.release(arm)
                ledger.send(arm, to_end=ledger.next_looks[arm] == ledger.length)
                yield ledger.next_step(arm, CHECK)
                yield None
                if held.values[arm] == 1:
                    yield ledger.next_step(arm, CHECK)
        self.is_checking = False

    def _retry(self) -> Pull | None:
        """Take an arm that raised to the same step again, with every other run closed."""
        ledger, budget = self._ledger, self._budget
        for arm, (failed, _) in list(self._interference.suspects.items()):
            ledger.release(np.arange(len(ledger.points)) != arm)
            is_late = ledger.finished and budget.seconds_left <= 0
            if is_late or ledger.held.values[arm] + budget.fits - ledger.n_fits <= (
                failed.step or 0
            ):
                ledger.release(arm)
                ledger.blame(arm)
            else:
                return ledger.next_step(arm, RETRY)
        return None
