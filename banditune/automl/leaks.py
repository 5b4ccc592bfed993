"""Warns where the folds' score may not hold for the rows that the user means to predict.

Each check first looks for a suspect column with a simple statistic. It warns only if a small
forest, on a sample of the rows, does much worse without the help that is in doubt.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.utils import _safe_indexing

from banditune.objectives.cv.folds import Folds
from banditune.support.arrays import Floats, Ints, Mask
from banditune.support.warning import warn
from banditune.tables.frames import read_columns
from banditune.tables.reading import DROPPED, TEXT, Table

# Fewer rows than this show nothing for certain.
LEAST_ROWS = 50
# A sample has at most this many rows and cells, which keeps each check to hundredths of a second.
SAMPLE_ROWS, SAMPLE_CELLS = 1500, 400_000
# The forest's trees, and the most features and classes that it gets.
TREES, FEATURES, CLASSES = 12, 12, 8
# The score is at stake if the squared error grows by this factor, by this share of the target's
# variance, and by this many standard errors.
WORSE, NOTABLE, CERTAIN = 1.25, 0.03, 3
# A column with more values than this may be a measurement, or name customers.
MANY = 20
# The folds part a customer's rows, or a stretch of time, if they do for this share of test rows.
CROSSING = 0.2
# A column is in order if this share of its steps go one way.
IN_ORDER = 0.9
# A series wanders if its steps have under this share of its variance.
SMOOTH = 0.1
# The share of the target's variance that a give-away leaves, as a number and as a level.
LEFT_BY_NUMBER, LEFT_BY_LEVEL = 0.03, 0.1
# Gaps give the target away if it leaves this share of their variance, or this share of that of a
# column that only one class has filled.
LEFT_OF_GAPS, LEFT_OF_PART = 0.25, 0.8
# A column names customers, and is no mere category, if its values have this few rows each, or
# explain this share of the target's variance, or if it has such a name.
CUSTOMER_ROWS, CUSTOMER_SHARE = 10, 2 / 3
_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(u?u?id|key)($|[\W_])|(customer|user|patient|subject)(id)?$)|[a-z]I[dD]$"
)


def warn_of_leaks(
    X: Any, table: Table, columns: dict[Any, str], folds: Folds, copies: Ints | None
) -> None:
    """Check the raw rows `X`, which were read as `table`, and their `folds`."""
    rows = np.arange(folds.n_rows) if copies is None else np.unique(copies)
    if copies is not None and not folds.follow_time:
        _warn_of_copies(copies, folds)
    if len(rows) < LEAST_ROWS or not table.shape[1] or not np.ptp(folds.y[rows]):
        return
    probe, groups = _Probe(table, columns, folds, rows), folds.group_numbers
    if not folds.follow_time:
        customers = _check_customers(probe, X)
        groups = groups if customers is None else customers
        _check_drift(probe)
    _check_give_aways(probe, groups)


def _warn_of_copies(copies: Ints, folds: Folds) -> None:
    train, test = folds.splits[0]
    if (share := np.isin(copies[test], copies[train]).mean()) > NOTABLE:
        warn(
            f"{share:.0%} of the rows that cv tests on have a copy among its training rows, so "
            "expected_score_ is too good for new rows. Drop the repeated rows, or give each the "
            "group of its original and pass cv='auto' or a number of folds."
        )


class _Probe:
    """Measures what the features tell of the target, on samples of the `rows`.

    Attributes
    ----------
    owners : list
        The column that each feature comes from.
    sample : ndarray
        Some of the rows, shuffled.
    left : ndarray of shape (n_features,)
        The share of the target's variance that each feature leaves.
    """

    def __init__(self, table: Table, columns: dict[Any, str], folds: Folds, rows: Ints) -> None:
        self.table, self.columns, self.folds, self.rows = table, columns, folds, rows
        self.rng = np.random.default_rng(0)
        self.owners = _owners(table, columns)
        size = np.clip(SAMPLE_CELLS // table.shape[1], 4 * LEAST_ROWS, SAMPLE_ROWS)
        self.sample = self.draw(rows, size)
        self.values = table.values[self.sample]
        self.order = np.argsort(self.values.T)
        self.left = self.unexplained(np.arange(folds.n_rows))

    def draw(self, rows: Ints, size: int = SAMPLE_ROWS) -> Ints:
        """Return about `size` of the rows, shuffled, with enough of a rare class to judge it."""
        shares = np.full(len(rows), size / len(rows))
        if self.folds.classify:
            counts = np.bincount(self.folds.y[rows])
            least = min(LEAST_ROWS, size / len(counts))
            shares = np.maximum(shares, least / counts[self.folds.y[rows]])
        return self.rng.permutation(rows[self.rng.random(len(rows)) < shares])

    def targets(self, rows: Ints) -> Floats:
        """Return centred columns of total variance 1: the quantity's ranks, or common classes."""
        y = self.folds.y[rows]
        if self.folds.classify:
            targets = y[:, None] == np.argsort(-np.bincount(y), kind="stable")[:CLASSES]
        else:
            targets = rankdata(y)[:, None]
        return (targets - targets.mean(axis=0)) / (targets.var(axis=0).sum() or 1) ** 0.5

    def unexplained(self, groups: Ints) -> Floats:
        """Compare the targets of rows of different groups that are neighbours in each feature."""
        y, group = self.folds.y[self.sample], groups[self.sample][self.order]
        apart = group[:, 1:] != group[:, :-1]
        if self.folds.classify:
            steps = np.diff(y[self.order]) != 0
            usual = 1 - ((np.bincount(y) / len(y)) ** 2).sum()
            # Even a perfect feature has a step from each class to the next.
            total = (steps & apart).sum(axis=1) - (len(np.unique(y)) - 1)
        else:
            total = (np.diff(self.targets(self.sample)[self.order, 0]) ** 2 * apart).sum(axis=1)
            usual = 2
        pairs = apart.sum(axis=1)
        return np.where(pairs > MANY, total / np.maximum(pairs * usual, 1), 1)

    def features(self, without: Any = ()) -> Ints:
        """Return the most telling features, but none of the columns `without`."""
        ranked = np.argsort(self.left, kind="stable")
        return np.array([n for n in ranked if self.owners[n] not in without][:FEATURES], np.intp)

    def errors(self, rows: Ints, train: Mask, features: Any) -> Floats:
        """Return the residuals on all `rows` of a forest that learns from those in `train`."""
        targets = self.targets(rows)
        if not len(features):
            return targets
        # Ranks suit single precision, whatever the unit. Gaps come first.
        values = self.table.values[np.ix_(rows, features)]
        values = rankdata(np.where(np.isnan(values), -np.inf, values), axis=0)
        forest = ExtraTreesRegressor(TREES, min_samples_split=3, random_state=0)
        forest.fit(values[train], targets[train].squeeze())
        return targets - forest.predict(values).reshape(targets.shape)

    def deal(self, held: Mask) -> tuple[Mask, Mask]:
        """Return half of the `held` rows to test on, and as many rows as are not held to train on.

        The training rows take in the other half, as shuffled folds would.
        """
        test = held & (self.rng.random(len(held)) < 0.5)
        return test, ~test & (held | (np.cumsum(~held) > (held & ~test).sum()))


def _owners(table: Table, columns: dict[Any, str]) -> list[Any]:
    """Return each feature's column. A feature has its name, with or without a suffix."""
    labels = {f"x{n}" if isinstance(c, int) else str(c): c for n, c in enumerate(columns)}
    owners = []
    for name in table.names:
        while name not in labels and "_" in name:
            name = name.rpartition("_")[0]
        owners.append(labels.get(name, name))
    return owners


def _growth(helped: Floats, unhelped: Floats) -> str | None:
    """Say how much of the target is explained with and without help, if the score is at stake."""
    low, high = (helped**2).sum(axis=1), (unhelped**2).sum(axis=1)
    if len(low) < MANY / 2:
        return None
    doubt = CERTAIN * (high - low).std() / len(low) ** 0.5
    if (high - low).mean() <= max(doubt, NOTABLE, (WORSE - 1) * low.mean()):
        return None
    ratio = high.mean() / max(low.mean(), np.finfo(float).eps)
    return f"{ratio:.1f} times" if ratio < 100 else "over 100 times"


def _check_customers(probe: _Probe, X: Any) -> Ints | None:
    """Warn of a column whose rows tell of each other across the folds, and return its codes."""
    for name, codes in _customer_columns(probe, X):
        sizes = np.bincount(codes[probe.rows], minlength=codes.max() + 1)
        # Whole customers are sampled, since a sample of rows would seldom hold two of one.
        shuffled = probe.rng.permutation(len(sizes))
        enough = np.searchsorted(np.cumsum(sizes[shuffled]), SAMPLE_ROWS)
        chosen = shuffled[: max(enough, LEAST_ROWS)]
        rows = probe.draw(probe.rows[np.isin(codes[probe.rows], chosen)])
        held = np.isin(codes[rows], chosen[::2])
        if min(held.sum(), (~held).sum()) < MANY:
            continue
        test, train = probe.deal(held)
        # Any category helps with its own levels. It counts only where it looks like an identifier.
        is_customer = _is_like_identifier(name, sizes)
        features = probe.features(without=() if is_customer else [name])
        strangers, known = (probe.errors(rows, side, features) for side in (~held, train))
        # A few customers differ from the rest on average, by luck.
        strangers -= strangers[held].mean(axis=0)
        growth = _growth(known[test], strangers[test])
        is_looked_up = probe.columns[name] == "category" or _IDENTIFIER.search(str(name))
        if not growth and is_customer and is_looked_up and name in probe.owners:
            # The families can learn each value's mean target, which so small a forest cannot.
            mates = codes[rows[held & train]]
            sums = [np.bincount(mates, e, len(sizes)) for e in strangers[held & train].T]
            means = (sums / (np.bincount(mates, minlength=len(sizes)) + 0.5)).T
            growth = _growth((strangers - means[codes[rows]])[test], strangers[test])
        if growth:
            warn(
                f"Several rows share each value of column {name!r}, and the folds part them. For "
                f"values that it has not seen, a quick model's squared error is {growth} as "
                "large, so expected_score_ holds only for those that it has. To predict for new "
                "ones, pass that column to fit as groups."
            )
            return codes
    return None


def _is_like_identifier(name: Any, sizes: Ints) -> bool:
    return bool(_IDENTIFIER.search(str(name))) or sizes[sizes > 0].mean() <= CUSTOMER_ROWS


def _customer_columns(probe: _Probe, X: Any) -> list[tuple[Any, Ints]]:
    """Return the two columns whose values tell most of the target and cross the folds."""
    rows, (train, test) = probe.rows, probe.folds.splits[0]
    targets, best = None, list[tuple[float, Any, Ints]]()
    for name, codes, as_number in _codes(probe, X):
        sizes = np.bincount(own := codes[rows])
        n_values = np.count_nonzero(sizes)
        if not MANY <= n_values <= (1 - NOTABLE) * len(rows) or sizes.max() > len(rows) / 5:
            continue
        targets = probe.targets(rows) if targets is None else targets
        between = sum((np.bincount(own, t) ** 2 / np.maximum(sizes, 1)).sum() for t in targets.T)
        shared = 1 - (len(rows) - between) / (len(rows) - n_values) - as_number
        least = NOTABLE if _is_like_identifier(name, sizes) else CUSTOMER_SHARE
        if shared > least and np.isin(codes[test], codes[train]).mean() > CROSSING:
            # Of columns that mark the same rows, the identifier is the one to name.
            bonus = bool(_IDENTIFIER.search(str(name))) + (probe.columns[name] != "number")
            best = sorted([*best, (shared + NOTABLE * bonus, name, codes)], key=lambda c: -c[0])[:2]
    return [(name, codes) for _, name, codes in best]


def _codes(probe: _Probe, X: Any) -> Iterator[tuple[Any, Ints, float]]:
    """Yield the columns that could be identifiers, with the share that they explain as numbers."""
    table, names = probe.table, list(probe.columns)
    ordered = np.take_along_axis(probe.values.T, probe.order, axis=1)
    could_be = ((np.diff(ordered) > 0).sum(axis=1) >= MANY - 1) & ~(ordered % 1 > 0).any(axis=1)
    targets = probe.targets(probe.sample)
    starts = np.linspace(0, len(targets), MANY // 2, endpoint=False, dtype=int)
    for name, index in {probe.owners[index]: index for index in np.flatnonzero(could_be)}.items():
        if probe.columns.get(name) in ("number", "category"):
            sums = np.add.reduceat(targets[probe.order[index]], starts)
            as_number = 0 if table.levels[index] else (sums**2).sum() * len(starts)
            codes = pd.factorize(table.values[:, index], use_na_sentinel=False)[0]
            yield name, codes, as_number / len(targets) ** 2
    unread = [n for n, name in enumerate(names) if probe.columns[name] in (DROPPED, TEXT)]
    if unread and not issparse(X):
        for n, column in zip(unread, read_columns(_safe_indexing(X, unread, axis=1)), strict=True):
            is_text = column.values.dtype == object
            values = column.distinct[0] if is_text else column.values
            yield names[n], pd.factorize(values, use_na_sentinel=False)[0], 0


def _check_drift(probe: _Probe) -> None:
    """Warn if the latest rows are much harder to predict from the past alone."""
    train, test = probe.folds.splits[0]
    is_trained = np.bincount(train, minlength=probe.folds.n_rows) > 0
    if (clock := _find_clock(probe)) is None:
        return
    index, times = clock
    # Folds of whole stretches of time have few test rows right beside a training row.
    order = np.argsort(times, kind="stable")
    if np.count_nonzero(np.diff(is_trained[order])) < CROSSING * len(test):
        return
    rows = probe.draw(probe.rows[~np.isnan(times[probe.rows])])
    held = times[rows] > np.quantile(times[rows], 0.7, method="lower")
    latest, shuffled = probe.deal(held)
    features = np.union1d(probe.features(), [index])
    helped, unhelped = (probe.errors(rows, side, features)[latest] for side in (shuffled, ~held))
    if growth := _growth(helped, unhelped):
        warn(
            f"The rows seem to be in time order, by column {probe.owners[index]!r}, and they "
            f"drift. From earlier rows alone, a quick model's squared error on the latest is "
            f"{growth} as large as with shuffled folds, so expected_score_ is too good for the "
            "future. To predict that, sort the rows from old to new and pass cv=TimeSeriesSplit()."
        )


def _find_clock(probe: _Probe) -> tuple[int, Floats] | None:
    """Return the feature that shows the rows to be in time order, and each row's time."""
    table, y = probe.table, probe.folds.y
    rows = probe.rows[:: len(probe.rows) // len(probe.sample)]
    values = table.values[rows]
    steps = np.diff(values, axis=0)
    ups, downs = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    is_sorted = np.maximum(ups, downs) > IN_ORDER * (ups + downs)
    is_number = table.levels == 0
    for index in np.flatnonzero(is_sorted & is_number).tolist():
        owner = probe.owners[index]
        if probe.columns.get(owner) == "date" and probe.owners.index(owner) == index:
            return index, table.values[:, index]
    if _left_by_last_row(probe) is None:
        return None
    # Years, steps and timestamps are whole numbers that never turn back.
    counts = is_number & (np.minimum(ups, downs) == 0) & (ups >= 4) & ~(values % 1 > 0).any(axis=0)
    if counts.any():
        return (index := int(counts.argmax())), table.values[:, index]
    with np.errstate(over="ignore"):
        wanders = (steps**2).mean(axis=0) < SMOOTH * values.var(axis=0)
    wanders &= is_number & (ups + downs > IN_ORDER * len(steps))
    if wanders.any() and not (is_sorted & (ups + downs > MANY)).any():
        return int(wanders.argmax()), np.arange(len(y), dtype=float)
    return None


def _left_by_last_row(probe: _Probe) -> float | None:
    """Return the share of the target's variance that the row before leaves.

    It is None for a file that is sorted by its target, whose order is no sign of time.
    """
    y = probe.folds.y[probe.rows]
    steps = np.diff(y)
    ups, downs = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if probe.folds.classify:
        usual = 1 - ((np.bincount(y) / len(y)) ** 2).sum()
        return (ups + downs) / len(y) / usual if ups + downs > 2 * y.max() else None
    is_sorted = max(ups, downs) > IN_ORDER * (ups + downs)
    return (
        None if is_sorted else float(np.mean((steps / np.ptp(y)) ** 2) / np.var(y / np.ptp(y)) / 2)
    )


def _check_give_aways(probe: _Probe, groups: Ints) -> None:
    """Warn of the columns that tell the target almost exactly, where the others cannot."""
    table, values, rows = probe.table, probe.values, probe.sample
    ordered = np.take_along_axis(values.T, probe.order, axis=1)
    n_values = (np.diff(ordered) > 0).sum(axis=1) + 1
    left = probe.left if probe.folds.n_rows == groups.max() + 1 else probe.unexplained(groups)
    by_value = left < np.where((table.levels > 0) | (n_values <= 2), LEFT_BY_LEVEL, LEFT_BY_NUMBER)
    by_gaps = _telling_gaps(probe)
    is_exact = by_value.copy()
    if not probe.folds.classify:
        steps = np.diff(values[np.argsort(probe.folds.y[rows])], axis=0)
        turns = (steps > 0).any(axis=0) & (steps < 0).any(axis=0)
        is_exact &= (n_values > MANY) & ~turns
    # In a series, the date and the last value tell about as much as the row before does.
    by_value &= left < (_left_by_last_row(probe) or 1) / 4
    suspects = {probe.owners[n]: "its values" for n in np.flatnonzero(by_value)}
    suspects |= {probe.owners[n]: "where it is missing" for n in np.flatnonzero(by_gaps)}
    others = probe.features(without=suspects)
    if not suspects or not (len(others) or by_gaps.any()):
        return
    train = np.arange(len(rows)) % 2 == 0
    features = np.union1d(others[: FEATURES // 2], np.flatnonzero(by_value | by_gaps)[:FEATURES])
    helped, unhelped = (probe.errors(rows, train, own)[~train] for own in (features, others))
    # A quantity may well have one cause, and then the other columns say nothing. A noisy record of
    # it, on the other hand, makes columns needless that do predict it.
    has_one_cause = not (is_exact | by_gaps).any() and (unhelped**2).mean() > 1 - NOTABLE
    if not has_one_cause and (growth := _growth(helped, unhelped)):
        named = ", ".join(f"{name!r} (by {how})" for name, how in list(suspects.items())[:FEATURES])
        warn(
            f"The target is given away by column {named}. Without that, a quick model's squared "
            f"error is {growth} as large. Drop any such column that is only known after the "
            "outcome, or expected_score_ will not hold in use."
        )


def _telling_gaps(probe: _Probe) -> Mask:
    """Mark the features whose gaps follow from the target, or that one class alone has filled."""
    values, levels, y = probe.values, probe.table.levels, probe.folds.y[probe.sample]
    # A gap is the last of a column's levels, and zero in any other feature that is made of words.
    is_words = np.array([probe.columns.get(owner) in (TEXT, "category") for owner in probe.owners])
    gaps = np.isnan(values) | (is_words & (values == np.maximum(levels - 1, 0)))
    # Rows of a class, or of like quantities, are neighbours in this order.
    changes = np.diff(gaps[np.argsort(y, kind="stable")], axis=0).sum(axis=0)
    n_gaps = gaps.sum(axis=0)
    usual = 2 * n_gaps * (1 - n_gaps / len(y))
    is_telling = changes < LEFT_OF_GAPS * usual
    if probe.folds.classify:
        first = y[gaps.argmin(axis=0)]
        is_telling |= (gaps | (y[:, None] == first)).all(axis=0) & (changes < LEFT_OF_PART * usual)
    return is_telling & (usual > MANY / 2)
