"""Finds the rows that are copies of one another, and tells them from rows equal by chance."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from banditune.support.arrays import Floats, Ints
from banditune.tables.reading import Table

# Equal rows with one target are copies if they are this many times what chance would give.
EXCESS = 2
# They have one target if they differ in it under this share as often as any two rows do.
DISAGREEMENT = 0.2
# Equal rows whose targets differ are different people, unless chance is out of the question and
# this share of all rows come in sets of a few, as repeated measurements do.
CLEAR_EXCESS, MEASURED, FEW_ROWS = 100, 1 / 3, 5
# A row that would turn up with this chance among as many new rows is too common to be a copy.
COMMON = 0.5
# Numbers with more values than this are measurements, which could have fallen between those seen.
FEW_VALUES = 20


def find_copies(table: Table, y: Any, *, classify: bool) -> Ints | None:
    """Return the first row of which each row is a copy, or None if there are no copies."""
    kinds = _kinds(table.values)
    if kinds.max() + 1 == len(y):
        return None
    targets = pd.factorize(y)[0]
    pairs = _refine(kinds, targets)
    is_number = table.levels == 0
    copies = _beyond_chance(table.values, is_number, kinds, pairs, targets)
    if copies is None and not classify and 2 * targets.max() > pairs.max() > kinds.max():
        # A quantity that seldom recurs shows copies even among a few discrete columns.
        values, is_number = np.column_stack([table.values, y]), np.append(is_number, True)
        copies = _beyond_chance(values, is_number, pairs, pairs, targets)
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
    """Number the pairs of a kind and a value, in the order in which they first occur."""
    return pd.factorize(kinds * len(kinds) + pd.factorize(values, use_na_sentinel=False)[0])[0]


def _kinds(values: Floats) -> Ints:
    """Give equal rows one number."""
    kinds, tied = np.arange(len(values)), np.arange(len(values))
    among = np.zeros(len(values), np.intp)
    for column in values.T:
        among = _refine(among, column[tied])
        is_tied = np.bincount(among)[among] > 1
        tied, among = tied[is_tied], among[is_tied]
        if not len(tied):
            return kinds
    kinds[tied] = len(values) + among
    return pd.factorize(kinds)[0]


def _beyond_chance(
    values: Floats, is_number: Any, kinds: Ints, pairs: Ints, targets: Ints
) -> Ints | None:
    """Return each row's first copy, if rare rows recur far more often than chance would have it.

    Rows of one of the `kinds` are equal, and those of one of the `pairs` also share their target.
    """
    _, firsts, sizes = np.unique(kinds, return_index=True, return_counts=True)
    if sizes.max() == 1:
        return None
    chances = _chances(values[firsts], is_number, sizes)
    is_rare = len(sizes) * chances < COMMON
    is_repeated = is_rare & (sizes > 1)
    if not is_repeated.any():
        return None
    # A kind's count is Poisson, given that it has occurred.
    rates = np.maximum(len(kinds) * chances[is_rare], np.finfo(float).tiny)
    by_chance = (rates / -np.expm1(-rates) - 1).sum()
    repeats = sizes[is_repeated]
    unlike = np.bincount(kinds, sizes[kinds] - np.bincount(pairs)[pairs])[is_repeated]
    usually_unlike = 1 - ((np.bincount(targets) / len(targets)) ** 2).sum()
    if np.mean(unlike / repeats / (repeats - 1)) <= DISAGREEMENT * usually_unlike:
        needed = EXCESS
    elif repeats[repeats <= FEW_ROWS].sum() > MEASURED * len(kinds):
        needed = CLEAR_EXCESS
    else:
        return None
    # Counts are noisy, so chance gets two standard deviations on top.
    if (repeats - 1).sum() <= needed * by_chance + 2 * by_chance**0.5:
        return None
    return np.where(is_rare[kinds], firsts[kinds], np.arange(len(kinds)))


def _join_dummies(values: Floats) -> Floats:
    """Put each run of one-hot columns into its first, as codes, and leave zeros in the others."""
    values, first = np.array(values, order="F"), None
    for index in np.flatnonzero(((values == 0) | (values == 1)).all(axis=0)):
        is_set = values[:, index] == 1
        if first is None or values[is_set, first].any():
            first = index
        else:
            values[is_set, first], values[:, index] = 1 + index - first, 0
    return values


def _chances(distinct: Floats, is_number: Any, sizes: Ints) -> Floats:
    """Return the chance of drawing each distinct row, column by column.

    A column counts less the more it follows from those before it, as a name does from its code.
    """
    chances, seen = np.ones(len(sizes)), np.zeros(len(sizes), np.intp)
    distinct = _join_dummies(distinct)
    ordered = np.sort(np.nan_to_num(distinct[:: len(sizes) // 1000 + 1]), axis=0)
    # Coarse columns come first, and a measurement before an identifier, which would hide it.
    is_whole = (ordered % 1 == 0).all(axis=0)
    for index in np.lexsort((is_whole, (ordered[1:] != ordered[:-1]).sum(axis=0))):
        codes, values = pd.factorize(distinct[:, index], use_na_sentinel=False)
        counts = np.bincount(codes)[codes]
        # A row's own copies must not make its values look common.
        others = np.bincount(codes, sizes)[codes] - sizes
        shares = np.maximum(others / sizes.sum(), counts / len(codes))
        # These count the pairs of distinct rows that match in the columns so far.
        before, seen = (np.bincount(seen)[seen] - 1).sum(), _refine(seen, codes)
        after = (np.bincount(seen)[seen] - 1).sum()
        dependence = max(after / max(before, 1) / (counts / len(codes)).mean(), 1)
        chances *= np.minimum(dependence * shares, 1)
        if is_number[index] and len(values) > FEW_VALUES:
            gaps = np.diff(np.sort(values[~np.isnan(values)]))
            chances[counts == 1] *= gaps.min() / np.median(gaps)
        if seen.max() + 1 == len(sizes):
            break
    return chances
