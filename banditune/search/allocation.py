"""What each family spent, where one branch may hold several last steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from banditune.reports.naming import arm_name
from banditune.scheduling.ledger import Ledger
from banditune.space.families import Branch
from banditune.support.arrays import Floats


def spending(
    ledger: Ledger, branches: Sequence[Branch], names: dict[int, str]
) -> dict[str, dict[str, Any]]:
    """Return the fits and seconds that went to each name, given the name of each arm.

    The ledger counts by branch, and includes pulls that scored no arm. A branch's totals are
    divided among its names in proportion to their scores and fit times.
    """
    used: list[dict[str, Floats]] = [{} for _ in branches]
    for arm, name in names.items():
        own, scores = used[ledger.branch.values[arm]], ledger.scores[arm].values()
        seconds = sum(score.fit_time for score in scores if score.fit_time > 0)
        own[name] = own.get(name, 0) + np.array([len(scores), seconds])
    spent: dict[str, dict[str, Any]] = {}
    for index, (branch, own) in enumerate(zip(branches, used, strict=True)):
        if not own:
            example = {name: dimension.example() for name, dimension in branch.dimensions.items()}
            own[arm_name(branch, example)] = np.ones(2)
        # The tiny weight divides a total evenly if nothing was scored.
        so_far = np.cumsum(np.array(list(own.values())) + 1e-12, axis=0)
        totals = so_far / so_far[-1] * [ledger.spent_fits[index], ledger.spent_seconds[index]]
        fits, times = np.diff([totals[:, 0].round(), totals[:, 1]], prepend=0)
        for name, n_fits, time in zip(own, fits, times, strict=True):
            entry = spent.setdefault(name, {"arms": 0, "fits": 0, "seconds": 0.0})
            entry["fits"] += int(n_fits)
            entry["seconds"] += float(time)
    return spent
