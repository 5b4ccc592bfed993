"""Finds the rows that are copies of one another, and tells them from rows equal by chance."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from banditune.support.arrays import Floats, Ints
from banditune.tables.evidence import MANY_VALUES

# Rows are copies if they recur this many times as often as by chance, plus as many standard
# deviations. Chance is only estimated, so it needs room.
EXCESS = 2
# Equal rows share their target if it varies among them by under this share of its usual variation.
DISAGREEMENT = 0.2
# Repeated measurements come in sets of up to this many rows. Larger sets are different people.
FEW_ROWS = 5


def find_copies(values: Floats, y: Any, *, classify: bool) -> Ints | None:
    """Return the first row of which each row is a copy, or None if there are no copies."""
    if not values.size:
        return None
    kinds = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(values), index=False))[0]
    pairs, n_kinds = _refine(kinds, y), kinds.max() + 1
    if n_kinds == len(y):
        return None
    copies = _beyond_chance(values, kinds, y)
    if copies is None and not classify and n_kinds <= pairs.max() < EXCESS * len(np.unique(y)):
        # A quantity that seldom recurs shows copies even among a few discrete columns.
        return _beyond_chance(np.column_stack([values, y]), pairs, y)
    return copies


def join_groups(groups: Ints | None, copies: Ints | None) -> Ints | None:
    """Return the sets of rows that must stay together: groups, merged where they share a copy.

    The groups stay as they are if most rows would end in one set, which leaves nothing to split.
    """
    if groups is None or copies is None:
        return copies if groups is None else groups
    links = coo_array((np.ones(len(groups)), (groups, groups[copies])), (groups.max() + 1,) * 2)
    joined = connected_components(links, directed=False)[1][groups]
    return joined if np.bincount(joined).max() <= len(groups) / 2 else groups


def _refine(kinds: Ints, values: Any) -> Ints:
    """Number the pairs of a kind and a value."""
    return pd.factorize(kinds * len(kinds) + pd.factorize(values, use_na_sentinel=False)[0])[0]


def _mates(kinds: Ints) -> Ints:
    """Count, for each row, the other rows of its kind."""
    return np.bincount(kinds)[kinds] - 1


def _beyond_chance(values: Floats, kinds: Ints, y: Any) -> Ints | None:
    """Return each row's first copy, if rare kinds of rows recur far more often than by chance."""
    _, firsts, sizes = np.unique(kinds, return_index=True, return_counts=True)
    chances = _chances(values[firsts], sizes)
    # A kind that is likely to turn up again among as many new rows is too common to be a copy.
    is_rare = EXCESS * len(sizes) * chances < 1
    # A kind's count is Poisson, given that it has occurred.
    rates = np.maximum(len(kinds) * chances[is_rare], np.finfo(float).tiny)
    by_chance = (rates / -np.expm1(-rates) - 1).sum()
    if (sizes[is_rare] - 1).sum() <= EXCESS * (by_chance + np.sqrt(by_chance)):
        return None
    mates = _mates(kinds)
    repeated = is_rare[kinds] & (mates > 0)
    unlike = 1 - np.mean(_mates(_refine(kinds, y))[repeated] / mates[repeated])
    usually_unlike = 1 - _mates(pd.factorize(y)[0]).mean() / len(y)
    if unlike > DISAGREEMENT * usually_unlike and not 0 < np.median(mates * repeated) < FEW_ROWS:
        return None
    return np.where(is_rare[kinds], firsts[kinds], np.arange(len(kinds)))


def _chances(distinct: Floats, sizes: Ints) -> Floats:
    """Return the chance of drawing each distinct row, column by column, from coarse to fine.

    A column counts less the more it follows from those before it, as a name does from its code.
    """
    chances, alike = np.ones(len(sizes)), np.zeros(len(sizes), np.intp)
    columns = _join_dummies(distinct).T
    # A measurement comes before an identifier, which would hide it.
    for column in sorted(columns, key=lambda c: (len(pd.unique(c)), (c % 1 == 0).all())):
        codes, values = pd.factorize(column, use_na_sentinel=False)
        shares = np.bincount(codes)[codes] / len(codes)
        # These are the pairs of distinct rows that match in the columns so far.
        if not (n_pairs := _mates(alike).sum()):
            break
        alike = _refine(alike, codes)
        dependence = max(_mates(alike).sum() / n_pairs / shares.mean(), 1)
        # A row's own copies must not make its values look common.
        shares = np.maximum(shares, (np.bincount(codes, sizes)[codes] - sizes) / sizes.sum())
        chances *= np.minimum(dependence * shares, 1)
        if len(values) > MANY_VALUES:
            # A measurement could have fallen between the values seen.
            gaps = np.diff(np.sort(values[~np.isnan(values)]))
            chances[_mates(codes) == 0] *= gaps.min() / np.median(gaps)
    return chances


def _join_dummies(values: Floats) -> Floats:
    """Put each run of one-hot columns into its first, as codes, and leave zeros in the others."""
    values, first = np.array(values, order="F"), None
    for index in np.flatnonzero(((values == 0) | (values == 1)).all(axis=0)):
        is_set = values[:, index] == 1
        if first is None or values[is_set, first].any():
            first = index
        else:
            values[is_set, first], values[:, index] = index - first + 1, 0
    return values
