"""Warns where the folds' score may not hold for the rows that the user means to predict.

One statistic, `_roughness`, finds the suspect columns. A suspect gets a warning only if a small
forest, on a sample of the rows, does much worse without the help that is in doubt.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesRegressor

from banditune.objectives.cv.folds import Folds
from banditune.support.arrays import Floats, Ints, Mask
from banditune.support.warning import warn
from banditune.tables.evidence import MANY_VALUES
from banditune.tables.features import MOST_TARGETS
from banditune.tables.reading import DROPPED

# A table, or a rare class, needs this many rows to be judged.
LEAST_ROWS = 50
# A sample has at most about this many rows and cells, which keeps the checks quick.
SAMPLE_ROWS, SAMPLE_CELLS = 1500, 400_000
# The forest has this many trees, and gets this many of the most telling columns.
FOREST_SIZE = 12
# Every share, of a variance or of the rows, is judged on this one scale.
SLIGHT, LITTLE, MUCH = 0.03, 0.1, 0.25
# A difference of this many standard errors is no luck, and nor are more steps in one direction.
CERTAIN = 3
# So few rows prove nothing. Values with so few rows each name customers, and are no mere category.
HANDFUL = 10
# This share of the rows stands for the future.
LATEST = 0.3
_CUSTOMER_NAME = re.compile(
    r"(?i:(^|[\W_])(u?u?id|key)($|[\W_])|(customer|user|patient|subject)(id)?$)|[a-z]I[dD]$"
)


def warn_of_leaks(
    columns: dict[Any, Floats], kinds: dict[Any, str], folds: Folds, copies: Ints | None
) -> None:
    """Check the folds, given each column as numbers and how it was read."""
    rows = np.arange(folds.n_rows) if copies is None else np.unique(copies)
    if copies is not None and not folds.follow_time and (share := _parted(copies, folds)) > SLIGHT:
        warn(
            f"{share:.0%} of the rows that cv tests on have a copy among its training rows, so "
            "expected_score_ is too good for new rows. Drop the repeated rows, or give each the "
            "group of its original and pass cv='auto' or a number of folds."
        )
    if len(rows) < LEAST_ROWS or not columns or not np.ptp(folds.y[rows]):
        return
    probe = _Probe(columns, kinds, folds, rows)
    if not folds.follow_time:
        _check_customers(probe)
        _check_drift(probe)
    _check_give_aways(probe)


def _parted(codes: Any, folds: Folds) -> float:
    """Return the share of the first fold's test rows whose code a training row has too."""
    train, test = folds.splits[0]
    return float(np.isin(codes[test], codes[train]).mean())


def _roughness(targets: Floats, pairs: Any = True) -> float:
    """Return the share of the variance that each row's neighbour leaves: von Neumann's ratio.

    It is 1 in a random order, and near 0 in the order of a column that tells the targets.
    Only the marked `pairs` of neighbours count.
    """
    steps = np.square(np.diff(targets, axis=0))
    if not np.any(pairs) or not steps.any():
        return 1.0
    return float(steps.T.mean(where=pairs) / (2 * targets.var(axis=0).mean()))


def _is_sorted(values: Any) -> bool:
    steps = np.diff(values)
    ups, downs = np.sum(steps > 0), np.sum(steps < 0)
    return bool(ups + downs > CERTAIN and min(ups, downs) < LITTLE * (ups + downs))


def _is_whole(values: Floats) -> bool:
    return not (np.floor(values) < values).any()


class _Probe:
    """Measures what the columns tell of the target, on samples of the `rows`.

    Attributes
    ----------
    sample : ndarray
        Some of the rows, shuffled.
    left : dict
        The share of the target's variance that each column leaves, for those that are learnt from.
    is_by_target : bool
        Whether the file is sorted by its target, so that its order is no sign of time.
    """

    def __init__(
        self, columns: dict[Any, Floats], kinds: dict[Any, str], folds: Folds, rows: Ints
    ) -> None:
        self.columns, self.kinds, self.folds, self.rows = columns, kinds, folds, rows
        self.rng = np.random.default_rng(0)
        self.sample = self.draw(
            rows, np.clip(SAMPLE_CELLS / len(columns), 4 * LEAST_ROWS, SAMPLE_ROWS)
        )
        self.left = self.unexplained(folds.group_numbers)
        y = folds.y[rows]
        self.n_classes = y.max() + 1 if folds.classify else 0
        self.is_by_target = _is_sorted(y) or np.count_nonzero(np.diff(y)) < 2 * self.n_classes

    def draw(self, rows: Ints, size: float = SAMPLE_ROWS) -> Ints:
        """Return a shuffled sample of the rows, with enough of a rare class to judge it."""
        classes = self.folds.classes[rows]
        counts = np.bincount(classes)
        least = min(LEAST_ROWS, size / len(counts))
        shares = np.maximum(size / len(rows), least / counts[classes])
        return self.rng.permutation(rows[self.rng.random(len(rows)) < shares])

    def targets(self, rows: Ints) -> Floats:
        """Return centred columns of total variance 1: the quantity's ranks, or common classes."""
        y = self.folds.y[rows]
        if self.folds.classify:
            targets = np.equal.outer(y, np.argsort(-np.bincount(y), kind="stable")[:MOST_TARGETS])
        else:
            targets = np.c_[rankdata(y)]
        return (targets - targets.mean(axis=0)) / np.sqrt(targets.var(axis=0).sum() or 1)

    def unexplained(self, groups: Any) -> dict[Any, float]:
        """Return the target's roughness along each column, between rows of different groups."""
        targets, groups, left = self.targets(self.sample), groups[self.sample], {}
        for name, values in self.columns.items():
            if self.kinds[name] != DROPPED:
                order = np.argsort(values[self.sample])
                left[name] = _roughness(targets[order], np.diff(groups[order]) != 0)
        return left

    def telling(self, without: Any = ()) -> list[Any]:
        """Return the columns that tell most of the target, but none of those `without`."""
        names = (name for name in self.left if name not in without)
        return sorted(names, key=lambda name: self.left[name])[:FOREST_SIZE]

    def errors(self, rows: Ints, train: Mask, names: list[Any]) -> Floats:
        """Return the residuals on all `rows` of a forest that learns from those in `train`."""
        targets = self.targets(rows)
        if not names:
            return targets
        # Ranks suit random splits whatever the unit. Gaps come first.
        values = np.column_stack([self.columns[name][rows] for name in names])
        ranks = rankdata(np.nan_to_num(values, nan=-np.inf), axis=0)
        forest = ExtraTreesRegressor(FOREST_SIZE, min_samples_split=3, random_state=0)
        forest.fit(ranks[train], targets[train].squeeze())
        return targets - forest.predict(ranks).reshape(targets.shape)

    def growth(self, rows: Ints, held: Mask, names: list[Any], *, centre: bool) -> str | None:
        """Compare the errors on half of the `held` rows, with and without the other half to learn.

        Both forests get as many rows. With `centre`, missing the held rows' mean costs nothing.
        """
        test = held & (held.cumsum() % 2 == 0)
        if min(test.sum(), (~held).sum()) < HANDFUL:
            return None
        mixed = ~test & (held | (np.cumsum(~held) > test.sum()))
        helped, unhelped = (self.errors(rows, train, names) for train in (mixed, ~held))
        if centre:
            unhelped -= unhelped[held].mean(axis=0)
        return _growth(helped[test], unhelped[test])


def _growth(helped: Floats, unhelped: Floats) -> str | None:
    """Say how much larger the squared error is without help, if the score is at stake."""
    low, high = (np.square(errors).sum(axis=1) for errors in (helped, unhelped))
    doubt = CERTAIN * np.sqrt((high - low).var() / len(low))
    if (high - low).mean() <= max(doubt, SLIGHT, MUCH * low.mean()):
        return None
    is_huge = low.sum() < SLIGHT * high.sum()
    return "many times" if is_huge else f"{high.sum() / low.sum():.1f} times"


def _check_customers(probe: _Probe) -> None:
    """Warn of a column whose rows tell of each other across the folds."""
    suspects = filter(None, (_as_customers(probe, name) for name in probe.columns))
    for _, name, trial in sorted(suspects, key=lambda suspect: suspect[0])[:2]:
        if growth := trial():
            warn(
                f"Several rows share each value of column {name!r}, and the folds part them. For "
                f"values that it has not seen, a quick model's squared error is {growth} as "
                "large, so expected_score_ holds only for those that it has. To predict for new "
                "ones, pass that column to fit as groups."
            )
            # A column that only tells customers apart does not give the target away.
            probe.left = probe.unexplained(probe.columns[name])
            return


def _as_customers(probe: _Probe, name: Any) -> tuple[Any, Any, Callable[[], str | None]] | None:
    """Return a suspect column's rank and name, and the trial that would confirm it; or None."""
    kind, sample = probe.kinds[name], probe.columns[name][probe.sample]
    # A column with about as many values as there are classes may give those away instead.
    least = max(MANY_VALUES, 2 * probe.n_classes)
    if kind == "date" or not _is_whole(sample) or len(pd.unique(sample)) < least:
        return None
    _, codes, sizes = np.unique(probe.columns[name], return_inverse=True, return_counts=True)
    # Whole customers are sampled, since a sample of rows would seldom hold two of one.
    shuffled = probe.rng.permutation(len(sizes))
    chosen = shuffled[: max(np.searchsorted(sizes[shuffled].cumsum(), SAMPLE_ROWS), LEAST_ROWS)]
    rows = probe.draw(probe.rows[np.isin(codes[probe.rows], chosen)])
    # A measurement tells as much of a row with the next value as of a row with the same.
    ordered = rows[np.argsort(codes[rows])]
    targets, is_same = probe.targets(ordered), np.diff(codes[ordered]) == 0
    shared = _roughness(targets, ~is_same) - _roughness(targets, is_same)
    is_named = bool(_CUSTOMER_NAME.search(str(name)))
    is_identifier = is_named or sizes.mean() <= HANDFUL
    if shared < (SLIGHT if is_identifier else 2 * MUCH) or sizes.max() > MUCH * len(codes):
        return None
    if _parted(codes, probe.folds) < MUCH:
        return None
    # Any category helps with its own levels, which counts only if it looks like an identifier.
    # The families can look such a column up. A small forest does too, if it gets it many times.
    names = probe.telling(without=() if is_identifier else [name])
    if is_identifier and (kind == "category" or (kind == "number" and is_named)):
        names += [name] * FOREST_SIZE
    # A few customers differ from the rest on average, by luck.
    trial = partial(probe.growth, rows, np.isin(codes[rows], chosen[::2]), names, centre=True)
    # Of columns that mark the same rows, the identifier is the one to name.
    return (not is_named, kind == "number", -shared), name, trial


def _check_drift(probe: _Probe) -> None:
    """Warn if the latest rows are much harder to predict from the past alone."""
    if (clock := _find_clock(probe)) is None:
        return
    name, times = clock
    # Folds of whole stretches of time seldom part a row from its neighbour.
    if _parted(rankdata(times, "min", nan_policy="omit") // 2, probe.folds) < MUCH:
        return
    rows = probe.sample[~np.isnan(times[probe.sample])]
    held = times[rows] > np.quantile(times[rows], 1 - LATEST, method="lower")
    if growth := probe.growth(rows, held, [name, *probe.telling(without=[name])], centre=False):
        warn(
            f"The rows seem to be in time order, by column {name!r}, and they drift. From "
            f"earlier rows alone, a quick model's squared error on the latest is {growth} as "
            "large as with shuffled folds, so expected_score_ is too good for the future. To "
            "predict that, sort the rows from old to new and pass cv=TimeSeriesSplit()."
        )


def _find_clock(probe: _Probe) -> tuple[Any, Floats] | None:
    """Return the column that shows the rows to be in time order, and each row's time."""
    rows, kinds = np.sort(probe.sample), probe.kinds
    series = {n: probe.columns[n][rows] for n in probe.left if kinds[n] in ("number", "date")}
    keys = [name for name in series if _is_sorted(series[name])]
    clocks = [name for name in keys if kinds[name] == "date"]
    if not probe.is_by_target:
        # Years, steps and timestamps are whole numbers.
        clocks += [name for name in keys if _is_whole(series[name])]
        # A file that is sorted by nothing shows its order in a measurement that wanders.
        for name, values in () if keys else series.items():
            with np.errstate(all="ignore"):
                is_smooth = _roughness(values) < LITTLE
            if is_smooth and np.mean(np.diff(values) == 0) < LITTLE:
                return name, np.arange(probe.folds.n_rows, dtype=float)
    return next(((name, probe.columns[name]) for name in clocks), None)


def _check_give_aways(probe: _Probe) -> None:
    """Warn of the columns that tell the target almost exactly, where the others cannot."""
    folds, rows = probe.folds, probe.sample
    by_target = rows[np.argsort(folds.y[rows], kind="stable")]
    # In a series, the date and the last value tell about as much as the row before does.
    most = LITTLE if probe.is_by_target else MUCH * _roughness(probe.targets(np.sort(rows)))
    suspects, is_exact = {}, folds.classify
    for name, left in probe.left.items():
        values = probe.columns[name][by_target]
        # A measurement can tell a class almost exactly in an honest table, so it must leave less.
        is_level = probe.kinds[name] == "category" or len(pd.unique(values)) <= 2
        if _are_telling(np.isnan(values), folds.classes[by_target]):
            suspects[name], is_exact = "where it is missing", True
        # Even a perfect column has a step from each class to the next.
        elif left - probe.n_classes / len(rows) < min(most, LITTLE if is_level else SLIGHT):
            suspects[name], is_exact = "its values", is_exact or _is_sorted(values)
    others, named = probe.telling(without=suspects), list(suspects)[:FOREST_SIZE]
    if not suspects or not (others or "where it is missing" in suspects.values()):
        return
    train, names = np.arange(len(rows)) % 2 == 0, named + others[: FOREST_SIZE // 2]
    helped, unhelped = (probe.errors(rows, train, own)[~train] for own in (names, others))
    # A quantity may well have one cause, which it follows loosely while other columns say nothing.
    has_one_cause = not is_exact and np.square(unhelped).mean() > 1 - SLIGHT
    if not has_one_cause and (growth := _growth(helped, unhelped)):
        listed = ", ".join(f"{name!r} (by {suspects[name]})" for name in named)
        warn(
            f"The target is given away by column {listed}. Without that, a quick model's squared "
            f"error is {growth} as large. Drop any such column that is only known after the "
            "outcome, or expected_score_ will not hold in use."
        )


def _are_telling(gaps: Mask, classes: Ints) -> bool:
    """Whether gaps, in the target's order, follow from it, or one class alone has any values."""
    if min(gaps.sum(), (~gaps).sum()) < HANDFUL:
        return False
    is_confined = classes.any() and not np.ptp(classes[~gaps])
    return _roughness(gaps.astype(float)) < (1 - MUCH if is_confined else MUCH)
