"""The progress of a verbose search: a bar on a screen, and a few lines in a log."""

import sys
from collections.abc import Sequence
from time import monotonic
from typing import Any, Self

import numpy as np
from tqdm.auto import tqdm

from banditune.reports.naming import arm_name, as_keywords
from banditune.scheduling.planner import Planner
from banditune.space.families import Branch

# A race with no cap usually settles at about this many fits an arm.
FITS_PER_ARM = 1.6
BAR = "{percentage:3.0f}% of budget |{bar}| {elapsed} spent, {remaining} left{postfix}"
LINE = BAR.replace(" |{bar}|", ",")
# Seconds between two drawings of the bar.
BAR_PAUSE = 0.1
# A log gets its next line after so many seconds, or this share of the time so far if that is
# more. That comes to 25 lines in an hour, and 39 in a day.
LINE_PAUSE, LINE_SHARE = 10, 0.25


class ProgressBar:
    """Shows the budget used, the time left and the leader; with `every_pull`, a line a pull.

    Scores are shown times `sign`, which is −1 if they are the user's own, negated.
    """

    def __init__(
        self, planner: Planner, branches: Sequence[Branch], every_pull: bool, sign: int = 1
    ) -> None:
        budget, exhaustive = planner.budget, planner.exhaustive
        self._budget, self._ledger, self._branches = budget, budget.ledger, branches
        self._every_pull, self._sign = every_pull, sign
        ledger = self._ledger
        arms = budget.most_arms
        raced = FITS_PER_ARM * arms + 2 * ledger.length
        self._expected_fits = min(
            budget.fits, arms * ledger.length, float("inf") if exhaustive else raced
        )
        # With disable=None, tqdm draws only in a terminal or a notebook.
        self._bar = tqdm(
            total=1.0, smoothing=0, miniters=0, mininterval=0, bar_format=BAR, disable=None
        )
        self._began = monotonic()
        self._due: float = LINE_PAUSE if self._bar.disable else 0

    def on_pull(self, row: dict[str, Any]) -> None:
        """Report a new row of the history."""
        if self._every_pull:
            name, params = self._identify(self._ledger.by_row[row["arm"]])
            result = "failed"
            if row["error"] is None:
                result = f"{self._sign * row['score']:.6g} in {row['fit_time']:.2f} s"
            keywords = ", ".join(as_keywords(params, exact=True))
            self._bar.write(f"arm {row['arm']}, fold {row['fold']}: {result}, {name}({keywords})")
        self.refresh()

    def refresh(self) -> None:
        """Show the progress, if it is time to."""
        if monotonic() - self._began >= self._due:
            self._show(self._used())

    def _used(self) -> float:
        fits, budget = self._ledger.n_fits, self._budget
        return min(max(fits / self._expected_fits, budget.clock() / budget.seconds), 0.99)

    def _show(self, used: float) -> None:
        ledger, elapsed = self._ledger, monotonic() - self._began
        status = f"{ledger.n_fits} fits"
        # Until an arm is finished, which on a grid is late, the best estimate stands in.
        arms = ledger.finished or np.flatnonzero(ledger.belief.mean > -np.inf)
        if len(arms):
            means = ledger.belief.mean[arms]
            name, _ = self._identify(arms[means.argmax()])
            status += f", leader {name} {self._sign * means.max():.5g}"
        if self._bar.disable:
            line = tqdm.format_meter(used, 1.0, elapsed, bar_format=LINE, postfix=status)
            print(line, file=sys.stderr, flush=True)
            self._due = elapsed + max(LINE_PAUSE, LINE_SHARE * elapsed)
        else:
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update(used - self._bar.n)
            self._due = elapsed + BAR_PAUSE

    def _identify(self, arm: int) -> tuple[str, dict[str, Any]]:
        branch = self._branches[self._ledger.branch.values[arm]]
        params = branch.params(self._ledger.points[arm])
        return arm_name(branch, params), params

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *details: object) -> None:
        self._show(1.0 if error_type is None else self._used())
        self._bar.close()
