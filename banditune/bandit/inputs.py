"""Arms, rewards and contexts as users hold them, one at a time or in columns."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from banditune.beliefs.checks import check_bernoulli, check_count, finite_array
from banditune.beliefs.labels import in_order, labelled
from banditune.support.arrays import Floats, Ints

# Beliefs reach some way beyond the rewards, and must not overflow.
MAX_REWARD = 1e301
# The check for a `Real` is slow, so the usual types come before it.
NUMBERS = (float, int, np.bool_, Real, Decimal)
# Longer arrays of arms are hashed to this many slots, several times as fast as by a dict or pandas.
N_SLOTS = 2**16
FIRST_GIVEN = "features first given"

Labels = tuple[Hashable, ...] | None


def distinct_arms(arms: Any) -> tuple[Hashable, ...]:
    """Return the names of arms that are listed or counted."""
    if isinstance(arms, Integral):
        check_count("The number of arms", arms)
        return tuple(range(int(arms)))
    if isinstance(arms, str | set | frozenset) or not isinstance(arms, Iterable):
        # A set's order changes between processes, and seeded choices would change with it.
        raise TypeError(f"arms must be a list of names, or their number; got {arms!r}.")
    names = tuple(arms)
    try:
        repeated = [arm for arm, times in Counter(names).items() if times > 1]
    except TypeError:
        raise TypeError(f"Arms must be hashable, such as names or tuples; got {names!r}.") from None
    if repeated or not names:
        raise ValueError(f"arms must list one or more arms, each once; got {list(names)!r}.")
    return names


def checked_reward(reward: Any) -> float:
    """Return a reward as a float."""
    is_number = isinstance(reward, NUMBERS)
    try:
        if is_number and -MAX_REWARD < (number := float(reward)) < MAX_REWARD:
            return number
    except OverflowError:
        pass
    if type(reward) is np.ndarray and reward.ndim == 0:
        return checked_reward(reward.item())
    raise (ValueError if is_number else TypeError)(
        f"reward must be a finite number, below {MAX_REWARD:g} in size; got {reward!r}. "
        "Report a pull that gave no reward with fail(arm)."
    )


def column(name: str, values: Any, n_rows: int | None = None) -> Any:
    """Return a sequence with an entry for each row: an array, a Series or a list."""
    is_table = hasattr(values, "columns") or getattr(values, "ndim", 1) != 1
    if is_table or isinstance(values, str | bytes | set | Mapping) or not np.iterable(values):
        shape = f" of shape {values.shape}" if is_table else ""
        raise TypeError(
            f"{name} must be a list, an array or a frame's column, with one entry for each row; "
            f"got {type(values).__name__}{shape}."
        )
    if np.ma.isMaskedArray(values):
        values = values.tolist()
    if not hasattr(values, "dtype"):
        values = values.to_pylist() if hasattr(values, "to_pylist") else list(values)
    _check_length(name, len(values), n_rows)
    return values


def positions(arms: Any, position: Callable[[Any], int]) -> Ints:
    """Return the position of each row's arm. `position` is asked once for each distinct arm."""
    arms = column("arms", arms)
    try:
        codes, names = _factorized(arms)
        return np.array([position(name) for name in names], dtype=np.intp)[codes]
    except TypeError, ValueError:
        return np.array(_by_row(position, arms), dtype=np.intp)


def rows_by_arm(index: Ints) -> dict[int, Ints]:
    """Return the rows of each arm that has some."""
    ends = np.bincount(index).cumsum()
    # NumPy sorts small integer types in linear time.
    order = index.astype(np.min_scalar_type(len(ends))).argsort(kind="stable")
    return {arm: rows for arm, rows in enumerate(np.split(order, ends)) if len(rows)}


def reward_column(rewards: Any, n_rows: int, bernoulli: bool) -> Floats:
    """Return a column of rewards, which if `bernoulli` must lie from 0 to 1."""

    def check(reward: Any) -> None:
        number = checked_reward(reward)
        if bernoulli:
            check_bernoulli(number)

    return number_column("rewards", rewards, n_rows, check)


def number_column(name: str, values: Any, n_rows: int, check: Callable[[Any], None]) -> Floats:
    """Return a column of numbers. `check` raises for an entry that is no number or out of range."""
    values = column(name, values, n_rows)
    with suppress(ValueError):
        numbers = np.asarray(values)
        if numbers.ndim == 1 and numbers.dtype.kind in "biuf":
            numbers = numbers.astype(float, copy=False)
            check(numbers.min())
            check(numbers.max())
            return numbers
    _by_row(check, values)
    return np.array([*map(float, values)])


def context_row(context: Any, shape: Any, features: Labels) -> tuple[Floats, Labels]:
    """Return a context in the order of `features`, and those, or else its own labels."""
    if (entries := labelled("context", context)) is not None:
        features = features or tuple(entries)
        context = in_order("context", entries, features, FIRST_GIVEN)
    x = finite_array("context", context)
    if x.ndim != 1 or not x.size or shape not in (None, x.shape):
        raise ValueError(f"context must have shape {shape or '(n_features,)'}, got {x.shape}.")
    return x, features


def context_table(contexts: Any, n_rows: int, features: Labels) -> tuple[Floats | None, Labels]:
    """Return any contexts as rows in the order of `features`, and those, or else their labels."""
    if contexts is None:
        return None, features
    if hasattr(contexts, "columns"):
        frame = nw.from_native(contexts, eager_only=True)
        contexts = {series.name: series.to_native() for series in frame.iter_columns()}
    if isinstance(contexts, Mapping):
        features = features or tuple(contexts)
        columns = zip(features, in_order("contexts", contexts, features, FIRST_GIVEN), strict=True)
        contexts = np.transpose([_feature(label, values, n_rows) for label, values in columns])
    elif not isinstance(contexts, np.ndarray) or contexts.ndim != 2:
        contexts = list(column("contexts", contexts))
        if not set(map(type, contexts)) <= {list, tuple, np.ndarray}:
            entries = _by_row(lambda row: labelled("context", row) or row, contexts)
            labels = features or next((tuple(row) for row in entries if isinstance(row, dict)), ())
            contexts = _by_row(lambda row: in_order("context", row, labels, FIRST_GIVEN), entries)
            features = labels or None
    _check_length("contexts", len(contexts), n_rows)
    with suppress(TypeError, ValueError), np.errstate(all="ignore"):
        table = np.ascontiguousarray(contexts, dtype=float)
        # Beliefs square the contexts, and a sum of squares is finite only if every entry is.
        if table.ndim == 2 and table.size and np.isfinite(np.vdot(table, table)):
            return table, features
    _by_row(lambda row: finite_array("context", row), contexts)
    raise ValueError(
        "contexts must have shape (n_rows, n_features), with as many numbers in every row, best "
        "of about unit size. For a single feature, pass a frame or an array of one column."
    )


def _feature(label: Hashable, values: Any, n_rows: int) -> NDArray[Any]:
    name = f"contexts[{label!r}]"
    array = np.asarray(column(name, values, n_rows))
    if array.dtype.kind in "mM":
        raise TypeError(f"{name} holds dates or durations. Turn them into numbers first.")
    return array


def _factorized(arms: Any) -> tuple[Any, Any]:
    """Return a code for each row, and the arm that each code stands for."""
    if hasattr(arms, "factorize"):
        return arms.factorize(use_na_sentinel=False)
    if isinstance(arms, np.ndarray) and arms.dtype.kind in "iuU" and len(arms) > N_SLOTS:
        keys = arms
        if arms.dtype.kind == "U":
            letters = np.ascontiguousarray(arms)[:, None].view(np.uint32)
            keys = letters @ 131 ** np.arange(letters.shape[1], dtype=np.uint32)
        slots = keys.astype(np.uint16).astype(np.intp)
        rows = np.full(N_SLOTS, -1)
        rows[slots] = np.arange(len(arms))
        codes, names = ((rows >= 0).cumsum() - 1)[slots], arms[rows[rows >= 0]]
        # The hash serves unless two arms share a slot.
        if (names.take(codes) == arms).all():
            return codes, names.tolist()
    # NumPy's dates would turn into other types in a list of Python's own values.
    is_date = isinstance(arms, np.ndarray) and arms.dtype.kind in "mM"
    arms = arms.tolist() if isinstance(arms, np.ndarray) and not is_date else list(arms)
    code_of = {arm: code for code, arm in enumerate(dict.fromkeys(arms))}
    return np.fromiter(map(code_of.__getitem__, arms), np.intp, len(arms)), code_of


def _check_length(name: str, found: int, n_rows: int | None) -> None:
    if n_rows not in (None, found):
        raise ValueError(f"{name} must have one row for each of the {n_rows} pulls, got {found}.")


def _by_row(read: Callable[[Any], Any], rows: Iterable[Any]) -> list[Any]:
    """Read the rows one by one, so that an error can name its row."""
    done: list[Any] = []
    try:
        done.extend(map(read, rows))
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"Row {len(done)}: {error}") from None
    return done
