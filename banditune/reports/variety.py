"""Picks leading arms that really differ from each other."""

from collections import defaultdict
from functools import cache

import numpy as np

from banditune.estimators.registry import find
from banditune.reports.standings import Standings
from banditune.space.dimensions import Choice, Dimension
from banditune.space.families import Branch
from banditune.support.arrays import Floats, Ints

# Two values within this share of their range are much the same setting.
NEAR = 0.05


def varied_rows(standings: Standings, top: int) -> Ints:
    """Return up to `top` positions in `standings.ranked`, in order.

    Of the sizes of one ensemble only the best is taken, unless there is no other model. An arm
    that is much like a better one is taken only if there is room left.
    """
    kept_axes = cache(_axes_but_sizes)
    arms = [standings.source.arms[arm] for arm in standings.ranked]
    best_sizes: dict[object, int] = {}
    for row, (branch, point) in enumerate(arms):
        best_sizes.setdefault((branch, *(point[axis] for axis in kept_axes(branch))), row)
    rows = best_sizes.values() if len(best_sizes) > 1 else range(len(arms))

    picked: list[int] = []
    spare: list[int] = []
    seen_scores: set[tuple[str, bytes]] = set()
    seen_places: dict[Branch, list[Floats]] = defaultdict(list)
    for row in rows:
        arm, (branch, point) = standings.ranked[row], arms[row]
        # A parameter with no effect gives the same score on every fold. On one, it may be chance.
        scores = standings.families[arm], standings.scores[arm].tobytes()
        twin = standings.n_folds[arm] > 1 and scores in seen_scores
        place = np.array(
            [
                point[axis] if isinstance(d, Choice) else d.position(np.array([point[axis]]))[0]
                for axis, d in kept_axes(branch).items()
            ]
        )
        others = seen_places[branch]
        if twin or (others and (abs(place - others) < NEAR).all(axis=1).any()):
            spare.append(row)
            continue
        picked.append(row)
        seen_scores.add(scores)
        others.append(place)
        if len(picked) == top:
            break
    return np.sort((picked + spare)[:top])


def _axes_but_sizes(branch: Branch) -> dict[int, Dimension]:
    """Return each axis's dimension, except those that count an ensemble's members or rounds."""
    axes = dict(enumerate(branch.axes))
    for model in branch.variants() if axes and branch.estimator is not None else ():
        parts = model.get_params() | {"": model}
        for axis, name in enumerate(branch.dimensions):
            owner, _, leaf = name.rpartition("__")
            if leaf in ("n_estimators", *find(parts.get(owner))[0].size_names):
                axes.pop(axis, None)
    return axes
