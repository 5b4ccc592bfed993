"""Picks the saved fits that a check runs again."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

from banditune.journal.rerunning import scored_pulls
from banditune.scheduling.pulls import Pull, Record, Score, Status

# A fit is cheap if it took at most twice as long as the quickest, plus these seconds, within which
# timings are mostly noise.
CHEAP_SECONDS = 0.05


class SavedFit(NamedTuple):
    """A saved score, with the pull that must give it again, and what that costs."""

    pull: Pull
    score: Score
    seconds: float
    fold: int
    step: int


def saved_arms(records: list[Record], n_steps: int | None = None) -> list[list[SavedFit]]:
    """List the arms that have not failed, the winner first, with the last step of each fold."""
    folds: dict[Any, dict[int, SavedFit]] = defaultdict(dict)
    failed = set()
    for record in records:
        for pull, score in zip(scored_pulls(record), record.outcome.scores, strict=True):
            # A run that ended by itself is finished, and is checked to whatever end it now has.
            if n_steps and score.status is Status.ENDED:
                pull = replace(pull, step=n_steps - 1)
            arm, fold, step = (pull.branch, pull.point, pull.rows), pull.fold, pull.step or 0
            earlier = folds[arm].get(fold)
            if score.error is not None:
                failed.add(arm)
            elif score.status is Status.ENDED:
                folds[arm] |= {fold: earlier._replace(pull=pull, step=step)} if earlier else {}
            elif earlier is None or step > earlier.step:
                seconds = record.outcome.seconds * (step + 1)
                folds[arm][fold] = SavedFit(pull, score, seconds, fold, step)

    def rank(fits: list[SavedFit]) -> tuple[bool, int, int, float]:
        mean = fmean(fit.score.value for fit in fits)
        return fits[0].pull.rows is None, len(fits), fits[0].step, mean

    arms = [list(fits.values()) for arm, fits in folds.items() if fits and arm not in failed]
    return sorted(arms, key=rank, reverse=True)


def cheap_fit(arms: list[list[SavedFit]], suspects: Collection[int]) -> SavedFit | None:
    """Return the cheap fit that is least like the winner, from the `suspects` branches if any.

    Among equals it is the better, since a poor model may score the same whatever is edited.
    """
    winner, fits = arms[0][0].pull, [fit for arm in arms[1:] for fit in arm]
    fits = [fit for fit in fits if fit.pull.branch in suspects] or fits
    fits = [fit for fit in fits if fit.pull.rows is None] or fits
    most = 2 * min((fit.seconds for fit in fits), default=0) + CHEAP_SECONDS

    def distance(fit: SavedFit) -> float:
        is_kin = fit.pull.branch == winner.branch
        return math.dist(fit.pull.point, winner.point) if is_kin else math.inf

    return max((fit for fit in fits if fit.seconds <= most), key=distance, default=None)


def median_peer(arms: list[list[SavedFit]], own: SavedFit) -> SavedFit | None:
    """Return the median fit of the arms behind the winner, on the fold and step of its `own`."""
    peers = [f for arm in arms[1:] for f in arm if (f.fold, f.step) == (own.fold, own.step)]
    return sorted(peers, key=lambda fit: fit.score.value)[len(peers) // 2] if peers else None
