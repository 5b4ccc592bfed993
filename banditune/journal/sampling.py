"""Picks the saved fits that a check runs again."""

import math
from collections import defaultdict
from collections.abc import Collection
from statistics import fmean
from typing import Any, NamedTuple

from banditune.scheduling.pulls import Pull, Record, Score

# A fit is cheap if it took at most twice as long as the quickest, plus these seconds.
CHEAP_SECONDS = 0.05


class Saved(NamedTuple):
    """A saved score, with the pull whose last point must give it again, and what that costs."""

    pull: Pull
    score: Score
    seconds: float


# What is saved of one arm: a score for each fold that it played, or that of its latest step.
SavedArm = list[Saved]


def pull_up_to(pull: Pull, count: int, *, lazy: bool = False) -> Pull:
    """Return the pull of the first `count` points.

    The last alone would not do: a model that grows in stages depends on the sizes before it.
    """
    return Pull.of(pull.branch, pull.points[:count], pull.fold, pull.rows, lazy)


def arms_by_folds(records: list[Record]) -> list[SavedArm]:
    """List the arms that have not failed, the winner first."""
    arms: dict[Any, dict[int, Saved]] = defaultdict(dict)
    for record in records:
        pull, outcome = record.pull, record.outcome
        reached = len(pull.points) - outcome.unreached
        for count, score in enumerate(outcome.scores, reached - len(outcome.scores) + 1):
            own = pull_up_to(pull, count, lazy=True)
            saved = Saved(own, score, outcome.seconds)
            arms[pull.branch, own.point, pull.rows].setdefault(pull.fold, saved)

    def rank(arm: SavedArm) -> tuple[bool, int, float]:
        return arm[0].pull.rows is None, len(arm), fmean(saved.score.value for saved in arm)

    return sorted(filter(_is_sound, (list(a.values()) for a in arms.values())), key=rank)[::-1]


def arms_by_steps(records: list[Record], n_steps: int) -> list[SavedArm]:
    """The same for generators. An arm that has finished is run to whatever end it now has."""
    paths: dict[Any, dict[int, Saved]] = defaultdict(dict)
    for record in records:
        pull, [score] = record.pull, record.outcome.scores
        path = paths[pull.branch, pull.point]
        if score.rounds is None:
            path[pull.fold] = Saved(pull, score, record.outcome.seconds * (pull.fold + 1))
        elif last := path.get(pull.fold - 1):
            path[n_steps - 1] = last._replace(pull=Pull(pull.branch, pull.point, n_steps - 1))
    arms = [[path[max(path)]] for path in paths.values() if path and _is_sound(path.values())]
    return sorted(arms, key=lambda arm: (arm[0].pull.fold, arm[0].score.value), reverse=True)


def _is_sound(arm: Collection[Saved]) -> bool:
    return all(saved.score.error is None for saved in arm)


def cheap_fits(arms: list[SavedArm], suspects: Collection[int]) -> list[Saved]:
    """List the cheap fits of the arms behind the winner, those least like it first.

    Among equals the better comes first, since a poor model may score the same whatever is edited.
    Only the `suspects` count, if any of those branches has a fit.
    """
    winner, fits = arms[0][0].pull, [saved for arm in arms[1:] for saved in arm]
    fits = [saved for saved in fits if saved.pull.branch in suspects] or fits
    fits = [saved for saved in fits if saved.pull.rows is None] or fits
    most = 2 * min((saved.seconds for saved in fits), default=0) + CHEAP_SECONDS

    def distance(saved: Saved) -> float:
        if saved.pull.branch != winner.branch:
            return math.inf
        return math.dist(saved.pull.point, winner.point)

    return sorted((saved for saved in fits if saved.seconds <= most), key=distance, reverse=True)


def middling_peer(arms: list[SavedArm], fold: int) -> Saved | None:
    """Return the median score of the other arms on a fold or at a step, if they have one."""
    peers = [saved for arm in arms[1:] for saved in arm if saved.pull.fold == fold]
    return sorted(peers, key=lambda saved: saved.score.value)[len(peers) // 2] if peers else None
