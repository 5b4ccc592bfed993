"""Trial fits on a few of the rows, which show on large data what a branch would cost."""

import math

import numpy as np

from banditune.scheduling.allocation import typical_gap
from banditune.scheduling.ledger import Ledger
from banditune.space.dimensions import Floats

# With fewer training rows, even a quadratic model is quick enough to simply try.
MIN_ROWS = 6000
# The first probe takes a sixteenth of the rows, up to this many; the second four times as many.
MAX_FIRST_PROBE, STEP = 2500, 4
# No common model's time grows faster than this power of the rows.
MAX_POWER = 2.3
# Learning curves cross, so a poor probe can only delay a branch by this factor.
MIN_PROMISE = 0.25


class Probes:
    """Reads the ledger's probes, given the number of rows in a training fold."""

    def __init__(self, ledger: Ledger, rows: int) -> None:
        self._ledger, self._rows = ledger, rows
        first = min(rows // STEP**2, MAX_FIRST_PROBE)
        self._rungs = [first, first * STEP]

    def next_rows(self, branch: int) -> int | None:
        """Return the size of a branch's next probe, or None if it has had them all."""
        done = len(self._ledger.probes.get(branch, ()))
        return self._rungs[done] if done < len(self._rungs) else None

    def forecast(self, branch: int, rows: int | None = None) -> float:
        """Return the seconds that a fit on `rows`, or on all, should take.

        After one probe, this is only the least that it can take.
        """
        rows = rows or self._rows
        seconds = [outcome.seconds for _, outcome in self._ledger.probes.get(branch, [])[:2]]
        if len(seconds) < 2:
            return sum(seconds)
        (few, more), (quick, slow) = self._rungs, seconds
        if slow > STEP * quick:
            power = min(math.log(slow / max(quick, 1e-9), STEP), MAX_POWER)
            return slow * (rows / more) ** power
        return slow + max(slow - quick, 0) * (rows - more) / (more - few)

    def promise(self) -> Floats:
        """Rate each branch from 0 to 1 by its larger probe; 1 where that gave no score."""
        scores = np.full(len(self._ledger.regions), np.nan)
        for branch, probes in self._ledger.probes.items():
            if len(probes) > 1 and probes[1][1].scores:
                scores[branch] = probes[1][1].scores[-1].value
        gaps = np.nan_to_num(np.fmax.reduce(scores) - scores)
        return np.maximum(1 / (1 + (gaps / (typical_gap(gaps) or 1)) ** 2), MIN_PROMISE)
