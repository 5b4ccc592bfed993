"""The progress bar of a verbose search."""

from typing import Any, Self

import numpy as np
from tqdm.auto import tqdm

from banditune.scheduling.planner import Planner

# A race with no cap usually settles at about this many fits an arm.
FITS_PER_ARM = 1.6
BAR = "{percentage:3.0f}% of budget |{bar}| {elapsed} spent, {remaining} left{postfix}"


class Progress:
    """Shows the budget used, the time left and the leader; with `every_pull`, a line a pull."""

    def __init__(self, planner: Planner, families: list[str], every_pull: bool) -> None:
        budget, exhaustive = planner.budget, planner.exhaustive
        self._budget, self._ledger, self._families = budget, budget.ledger, families
        self._every_pull = every_pull
        ledger = self._ledger
        arms = budget.most_arms
        raced = FITS_PER_ARM * arms + 2 * ledger.n_folds
        self._expected_fits = min(
            budget.fits, arms * ledger.n_folds, float("inf") if exhaustive else raced
        )
        self._bar = tqdm(total=1.0, smoothing=0, miniters=0, bar_format=BAR)

    def on_pull(self, row: dict[str, Any]) -> None:
        """Report a new row of the history."""
        if self._every_pull:
            self._bar.write("arm {arm}, fold {fold}: {score:.6g} in {fit_time:.2f} s".format(**row))
        self.refresh()

    def refresh(self) -> None:
        """Bring the bar up to date; tqdm decides whether it is time to draw it."""
        ledger, budget = self._ledger, self._budget
        used = max(ledger.n_fits / self._expected_fits, budget.clock() / budget.seconds)
        status = f"{ledger.n_fits} fits"
        # Until an arm is finished, which on a grid is late, the best estimate stands in.
        arms = ledger.finished or np.flatnonzero(ledger.belief.mean > -np.inf)
        if len(arms):
            means = ledger.belief.mean[arms]
            family = self._families[ledger.branch.values[arms[means.argmax()]]]
            status += f", leader {family} {means.max():.5g}"
        self._bar.set_postfix_str(status, refresh=False)
        self._bar.update(min(used, 0.99) - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *details: object) -> None:
        self.refresh()
        if error_type is None:
            self._bar.n = 1.0
        self._bar.close()
