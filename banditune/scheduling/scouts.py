"""A first search of a branch on a sample of the rows, if its fits are far cheaper there."""

from collections import Counter
from dataclasses import replace

import numpy as np

from banditune.scheduling.budget import Budget
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.probes import Probes
from banditune.scheduling.proposals import Proposer
from banditune.scheduling.records import Fit
from banditune.space.region import Region

# A scout trains on one row in this many, up to a limit.
THINNING, MAX_ROWS = 8, 10_000
# A sample's best arm is not that of all rows, so scouts pay only if this many times as quick.
MIN_SAVING = 12
# A branch gets this many scouts a parameter, and all branches together this share of the time.
SCOUTS_PER_PARAMETER, TIME_SHARE = 6, 0.1
# Fewer arms than this are as soon tried on all rows.
MIN_ARMS = 4


def can_be_scouted(region: Region) -> bool:
    """Whether a sample could say something of use about a region."""
    # The best ensemble grows with the rows, which its known starts allow for and a sample hides.
    return region.size >= MIN_ARMS and region.size_axis is None and not region.hints.is_boosting


class Scouts:
    """Proposes fits on a sample of a training fold's `rows`, and keeps their scores apart."""

    def __init__(self, budget: Budget, branches: list[int], rows: int, probes: Probes) -> None:
        self._probes = probes
        self._main = main = budget.ledger
        self._ledger = Ledger(main.regions, main.order[:1])
        self._rows = min(rows // THINNING, MAX_ROWS)
        self._seconds = TIME_SHARE * budget.seconds * budget.workers / len(branches)
        self._proposers = {
            branch: Proposer(self._ledger, branch, ladders=False, timed=True)
            for branch in branches
            if can_be_scouted(main.regions[branch])
        }
        self._ordered: set[Fit] = set()
        self._read: Counter[int] = Counter()

    def ledger_for(self, branch: int) -> Ledger | None:
        """Return the ledger of the scouts, if a branch can have any."""
        return self._ledger if branch in self._proposers else None

    def next(self, branch: int, rng: np.random.Generator, dearest: float) -> Fit | None:
        """Return a scout whose arm should take at most `dearest` seconds on all rows, if due."""
        forecast = self._probes.forecast
        saving = forecast(branch) / max(forecast(branch, self._rows), 1e-9)
        if branch not in self._proposers or saving < MIN_SAVING:
            return None
        self._catch_up(branch)
        ledger = self._ledger
        wanted = SCOUTS_PER_PARAMETER * ledger.regions[branch].n_parameters
        sent = (ledger.branch.values == branch).sum()
        if sent >= wanted or ledger.spent_seconds[branch] >= self._seconds:
            return None
        fit = self._proposers[branch].propose(rng, dearest / saving)
        if fit is None:
            return None
        ledger.open(fit)
        self._ordered.add(fit)
        return replace(fit, rows=self._rows)

    def _catch_up(self, branch: int) -> None:
        """Enter the scouts that have come back, in this run or in one that it resumes."""
        for sampled, outcome in self._main.probes.get(branch, [])[self._read[branch] :]:
            self._read[branch] += 1
            if sampled.rows == self._rows:
                fit = replace(sampled, rows=None)
                if fit not in self._ordered:
                    self._ledger.open(fit)
                self._ordered.discard(fit)
                self._ledger.close(fit, outcome, 0.0)
