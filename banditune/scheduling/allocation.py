"""The bandit over branches: which one gets to try a new arm."""

import numpy as np

from banditune.scheduling.ledger import Ledger
from banditune.space.dimensions import Floats

# A branch is expected to gain this share of the typical gap between branches by being tuned.
ROOM = 0.5
# A branch's share halves after this many ladders a parameter without a new best.
STALE_AFTER = 2.5
# The leading branch gets this many times the share of one that is level with it.
LEADER_PROMISE = 2.0
# However far behind, a branch keeps this much of its share, so that none is starved.
MIN_PROMISE = 0.02


def shares(ledger: Ledger, stand_ins: Floats) -> Floats:
    """Return the relative share of the budget that each branch deserves.

    ``share = parameters × promise × freshness``. Promise falls with the branch's gap to the
    leader, measured against the room that it has left; freshness falls with the ladders tried
    since its best. A branch with no score yet has the promise given in `stand_ins`.
    """
    n_branches = len(ledger.regions)
    branch, ladder, mean = ledger.branch.values, ledger.ladder.values, ledger.belief.mean
    best = np.full(n_branches, -np.inf)
    np.maximum.at(best, branch, mean)
    best_ladder = np.full(n_branches, len(mean))
    leading = mean == best[branch]
    np.minimum.at(best_ladder, branch[leading], ladder[leading])
    firsts = np.flatnonzero(ladder == np.arange(len(ladder)))
    tried = np.bincount(branch[firsts], minlength=n_branches)
    since_best = np.bincount(branch[firsts], firsts > best_ladder[branch[firsts]], n_branches)
    parameters = 1 + np.array([region.n_parameters for region in ledger.regions])
    failing = (best == -np.inf) & (tried > 0)
    promise = np.where(failing, 1 / (1 + tried), stand_ins)
    scored = best > -np.inf
    if scored.any():
        gaps = best.max() - best[scored]
        room = ROOM * typical_gap(gaps) / np.sqrt(1 + tried / parameters)[scored]
        promise[scored] = (
            np.hypot(
                1, gaps / np.maximum(room + ledger.belief.noise / 2, 1e-100 * gaps.max() or 1e-300)
            )
            ** -2
        )
        promise[best.argmax()] = LEADER_PROMISE
    freshness = 1 / (1 + (since_best / (STALE_AFTER * parameters)) ** 2)
    return parameters * np.maximum(promise, MIN_PROMISE) * freshness


def typical_gap(gaps: Floats) -> float:
    """Return the lower median of the gaps to the leader, which hopeless branches cannot inflate."""
    behind = np.sort(gaps[gaps > 0])
    return float(behind[(len(behind) - 1) // 2]) if len(behind) else 0.0
