"""Picks leading arms that really differ from each other."""

from collections import defaultdict
from functools import cache

import numpy as np

from banditune.estimators.registry import find
from banditune.reports.standings import Standings
from banditune.space.dimensions import Choice
from banditune.space.families import Branch
from banditune.support.arrays import Floats, Ints

# Two values within this share of their range are much the same setting.
NEAR = 0.05


def varied_rows(standings: Standings, top: int) -> Ints:
    """Return up to `top` positions in `standings.ranked`, in order.

    Of the sizes of one ensemble only the best is taken, unless there is no other model. An arm
    that is much like a better one is taken only if there is room left.
    """
    size_axes = cache(_size_axes)
    arms = [standings.source.arms[arm] for arm in standings.ranked]
    curves: dict[object, int] = {}
    for row, (branch, point) in enumerate(arms):
        rest = tuple(code for axis, code in enumerate(point) if axis not in size_axes(branch))
        curves.setdefault((branch, rest), row)
    rows = list(curves.values()) if len(curves) > 1 else list(range(len(arms)))
    if len(rows) <= top:
        return np.array(rows, np.intp)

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
                code if isinstance(d, Choice) else d.position(np.array([code]))[0]
                for axis, (d, code) in enumerate(zip(branch.axes, point, strict=True))
                if axis not in size_axes(branch)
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


def _size_axes(branch: Branch) -> set[int]:
    """Return the axes of the parameters that count an ensemble's members or rounds."""
    axes = set()
    for model in branch.variants() if branch.dimensions and branch.estimator is not None else ():
        parts = model.get_params() | {"": model}
        for axis, name in enumerate(branch.dimensions):
            owner, _, leaf = name.rpartition("__")
            if leaf in ("n_estimators", *find(parts.get(owner))[0].size_names):
                axes.add(axis)
    return axes
