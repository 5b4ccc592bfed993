"""Tells which ranges to widen, because the winner lies at an end of them."""

import math
import re
from numbers import Integral
from typing import Any

import numpy as np

from banditune.reports.naming import as_code
from banditune.reports.standings import Standings
from banditune.space.dimensions import Choice, Dimension, Quantiles, Range, is_number

# The outermost share of a range that counts as its edge. A search seldom draws the very end.
EDGE = 0.05
# An end within this share of a limit, as 0.99 is of 1, leaves nothing to gain.
AT_LIMIT = 0.011
# Numbers with no better or worse direction.
LABELS = re.compile(r"random_state|seed|n_jobs|verbos")
# At most the columns of the data.
COLUMNS = ("max_features", "n_components", "n_features_to_select", "k")
# The limits of parameters whose estimator does not declare any. The first that matches the
# name and holds the whole range counts.
LIMITS = [
    (r"subsample|colsample|fraction|(^|_)ratio|rsm|drop|momentum|beta_?\d|prob", (0, 1)),
    (r"leaves", (2, math.inf)),
    (r"^n_|^num_|depth|leaf$|samples|layers|iter|epochs|size|units", (1, math.inf)),
]


def edge_hints(standings: Standings) -> list[str]:
    """Return a sentence for each of the winner's parameters that might do better out of range."""
    winner = standings.ranked[0]
    branch, point = standings.source.arms[winner]
    params, hints = standings.params[winner], []
    for (name, dimension), code in zip(branch.dimensions.items(), point, strict=True):
        value, (owner, _, leaf) = params[name], name.rpartition("__")
        ends = _ends(dimension)
        if ends is None or not is_number(value) or LABELS.search(leaf):
            continue
        side = _side(dimension, code, ends)
        if not side or not _gains_outwards(standings, name, side):
            continue
        model = None if branch.estimator is None else branch.build(point)
        step = model.get_params().get(owner) if owner and model is not None else model
        low, high = _limits(step, leaf, value, ends)
        if leaf in COLUMNS and not isinstance(value, float):
            high = min(high, standings.source.n_features or math.inf)
        if ends[1] < high * (1 - AT_LIMIT) if side > 0 else ends[0] > low:
            way, edge = ("upwards", "top") if side > 0 else ("downwards", "bottom")
            hints.append(
                f"Widen the range of {name} {way}: the winner's {as_code(value)} is at its {edge}."
            )
    return hints


def _ends(dimension: Dimension) -> tuple[float, float] | None:
    """Return a dimension's least and greatest number, if they differ. None means no limit."""
    numbers: Any = []
    if isinstance(dimension, Choice):
        numbers = [value for value in dimension.values if is_number(value)]
        if len(set(numbers)) > 1 and any(value is None for value in dimension.values):
            numbers.append(math.inf)
    elif isinstance(dimension, Range):
        numbers = dimension.low, dimension.high
    elif isinstance(dimension, Quantiles):
        # An endless tail is drawn from so seldom that it ends in practice.
        numbers = dimension.code_at(np.array([0.0, 1.0])).tolist()
        numbers = np.where(np.isinf(ends := dimension.distribution.support()), numbers, ends)
    return (min(numbers), max(numbers)) if len(set(numbers)) > 1 else None


def _side(dimension: Dimension, code: float, ends: tuple[float, float]) -> int:
    """Return 1 for a code at the top of its dimension, −1 at the bottom, and else 0."""
    value = dimension.value(code)
    position = 0.5 if isinstance(dimension, Choice) else dimension.position(np.array([code]))[0]
    # A wide range is searched on logs even if it was given as linear, so both views must agree.
    linear = isinstance(dimension, Range) and not dimension.log
    share = (value - ends[0]) / (ends[1] - ends[0]) if linear else position
    top, bottom = min(position, share) > 1 - EDGE, max(position, share) < EDGE
    return 1 if top or value == ends[1] else -1 if bottom or value == ends[0] else 0


def _gains_outwards(standings: Standings, name: str, side: int) -> bool:
    """Whether no arm further in did as well, and no other dict of the space went further out."""
    winner, arms = standings.ranked[0], standings.source.arms
    params = standings.params[winner]
    kind = {key: repr(value) for key, value in params.items() if not is_number(value)}
    as_good = standings.finished & (standings.mean >= standings.mean[winner])
    for arm in standings.ranked[standings.families[standings.ranked] == standings.families[winner]]:
        other = standings.params[arm]
        if not is_number(other.get(name)):
            continue
        beyond = side * (float(other[name]) - params[name])
        if beyond < 0 and as_good[arm]:
            return False
        elsewhere = beyond > 0 and arms[arm][0] is not arms[winner][0]
        if elsewhere and all(repr(other.get(key)) == value for key, value in kind.items()):
            return False
    return True


def _limits(owner: Any, name: str, value: Any, ends: tuple[float, float]) -> tuple[float, float]:
    """Return the least and the greatest value that a parameter can take."""
    # scikit-learn has no public way to ask for these. Shares and counts have an interval each.
    for rule in getattr(owner, "_parameter_constraints", {}).get(name, ()):
        if hasattr(rule, "left") and rule.is_satisfied_by(value):
            # A count may be allowed to be 0, as a degree is, but that is no setting to try.
            least = 1 if rule.left == 0 and rule.type is Integral else rule.left
            return (
                -math.inf if least is None else least,
                math.inf if rule.right is None else rule.right,
            )
    # Boosting libraries spell "no limit" as −1 or 0, and nothing lies beyond that.
    if re.search("depth|leaves", name) and ends[0] <= 0:
        return ends[0], 0
    for pattern, (low, high) in LIMITS:
        if re.search(pattern, name) and low <= ends[0] and ends[1] <= high:
            return low, high
    return 0 if ends[0] >= 0 else -math.inf, math.inf
