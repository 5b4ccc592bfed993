"""What the ledger says about one branch, in the form that a proposal needs."""

from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from banditune.scheduling.ledger import Ledger
from banditune.space.dimensions import Floats

# Only the best and the latest ladders are modelled, so a proposal costs the same after 2,000.
BEST_KEPT, LATEST_KEPT = 35, 15
# The rest of an estimate's spread is doubt about the folds, which all arms share.
OWN_SPREAD = 0.8


@dataclass(frozen=True)
class Evidence:
    """One entry for each ladder tried, best first. Without ladders, one for each arm.

    Attributes
    ----------
    best, top : ndarray of int
        The ladder's best arm, and its largest.
    codes : ndarray of shape (n_entries, n_axes)
        The point of `top`.
    seconds : ndarray
        What a fit of `top` takes; NaN if unknown.
    score : ndarray
        The best arm's estimate, plus `gain`; −∞ if there is none.
    gain : ndarray
        What growing the ladder is expected to add.
    errors : ndarray of shape (n_entries, n_folds)
        How each fold's luck enters the estimate, so that ``errors @ errors.T`` is their covariance.
    pending : ndarray of bool
        Whether the ladder has a fit in flight.
    sampled : ndarray of bool
        Whether the entry is a scout's, from a sample of the rows.
    total : int
        The number of ladders, those left out included.
    """

    best: NDArray[np.intp]
    top: NDArray[np.intp]
    codes: Floats
    seconds: Floats
    score: Floats
    gain: Floats
    errors: Floats
    pending: NDArray[np.bool_]
    sampled: NDArray[np.bool_]
    total: int


def gather(ledger: Ledger, branch: int, largest: int | None) -> Evidence:
    """Summarise a branch; by ladder if the `largest` size in its space is given."""
    arms = np.flatnonzero((ledger.branch.values == branch) & ledger.tried)
    mean = ledger.belief.mean
    if largest is not None:
        # A dropped rung's estimate is out of date; all that is known is that it is not the best.
        mean = np.where(ledger.dropped.values, -np.inf, mean)
    best = top = arms
    gain = np.zeros(len(arms))
    if largest is not None:
        size, ladder = ledger.size.values, ledger.ladder.values
        by_size = arms[np.lexsort((size[arms], ladder[arms]))]
        ends = np.flatnonzero(np.diff(ladder[by_size], append=-1))
        top, below = by_size[ends], by_size[ends - 1]
        best = by_size[np.lexsort((mean[by_size], ladder[by_size]))][ends]
        gain = np.zeros(len(best))
        # A ladder still rising at its top would gain about as much again from growing.
        rising = (best == top) & (ladder[below] == ladder[top]) & (mean[below] > -np.inf)
        last_gain = mean[top[rising]] - mean[below[rising]]
        gain[rising] = last_gain * (1 - size[top[rising]] / largest)
    score = mean[best] + gain
    order = np.argsort(-score, kind="stable")
    kept = order[(np.arange(len(order)) < BEST_KEPT) | (order >= len(order) - LATEST_KEPT)]
    best, top = best[kept], top[kept]
    alive, seconds = ~ledger.failed.values[top], ledger.cost.values[top]
    return Evidence(
        best,
        top,
        codes=np.array([ledger.points[arm] for arm in top.tolist()]),
        # A quick failure says nothing about the cost of a fit.
        seconds=np.where(alive & (seconds > 0), seconds, np.nan),
        score=score[kept],
        gain=gain[kept],
        errors=_errors(ledger, best),
        pending=alive & (ledger.claimed.values[top] > ledger.played.values[top]),
        sampled=np.zeros(len(top), bool),
        total=len(order),
    )


def with_scouts(full: Evidence, scouts: Evidence) -> Evidence:
    """Add the entries from a sample, levelled by the arms that were scored both ways.

    A scout that failed is left out, since the sample may have been the cause.
    """
    scored = scouts.score > -np.inf
    if not (full.total and scored.any()):
        return full
    same = (full.codes[:, None] == scouts.codes).all(axis=2)
    here, there = np.nonzero(same & (full.score > -np.inf)[:, None] & scored)
    if not len(here):
        return full
    levelled = replace(
        scouts,
        seconds=scouts.seconds * np.median(full.seconds[here] / scouts.seconds[there]),
        score=scouts.score + (full.score[here] - scouts.score[there])[there.argmin()],
        errors=np.zeros((len(scored), full.errors.shape[1])),
        sampled=scored,
    )
    joined = {
        field.name: np.concatenate(
            [getattr(full, field.name), getattr(levelled, field.name)[scored]]
        )
        for field in fields(Evidence)
        if field.name != "total"
    }
    order = np.argsort(-joined["score"], kind="stable")
    total = full.total + int(scored.sum())
    return Evidence(**{name: column[order] for name, column in joined.items()}, total=total)


def _errors(ledger: Ledger, arms: NDArray[np.intp]) -> Floats:
    played = ~np.isnan(ledger.belief.scores.values[arms])
    weights = played / np.maximum(played.sum(axis=1, keepdims=True), 1) - 1 / ledger.n_folds
    lengths = np.maximum(np.linalg.norm(weights, axis=1), 1e-9)
    return weights * (OWN_SPREAD * ledger.belief.spread[arms] / lengths)[:, None]
