"""Checks of the numbers that configure beliefs, policies and simulations."""

import math
from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from banditune.beliefs.labels import in_order
from banditune.support.arrays import Floats

# One number for all the arms, one for each in order, or a dict or Series by arm.
type PerArm = ArrayLike | Mapping[Any, float]
type Seed = int | np.random.Generator | np.random.RandomState | None


def check_number(
    name: str,
    value: Any,
    *,
    above: float = -math.inf,
    at_least: float = -math.inf,
    at_most: float = math.inf,
) -> None:
    """Raise unless `value` is a finite number within the bounds given."""
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    number = float(value)
    if not (math.isfinite(number) and number > above and at_least <= number <= at_most):
        bounds = {"above": above, "at least": at_least, "at most": at_most}
        limits = [f"{words} {bound:g}" for words, bound in bounds.items() if math.isfinite(bound)]
        raise ValueError(f"{name} must be {' and '.join(['finite', *limits])}, got {value!r}.")


def check_count(name: str, value: Any, at_least: int = 1) -> None:
    """Raise unless `value` is an integer, and by default a positive one."""
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, got {value!r}.")
    check_number(name, value, at_least=at_least)


def check_bernoulli(reward: Any) -> None:
    """Raise unless a reward, or each of an array of them, lies from 0 to 1."""
    outside = (reward < 0) | (reward > 1)
    if outside is not False and np.count_nonzero(outside):
        raise ValueError(
            f"A Bernoulli reward must lie in [0, 1], got {np.extract(outside, reward)[0]}. "
            "Rescale the rewards, or use RunningMean, Gaussian, or Discrete with their noise."
        )


def finite_array(name: str, value: Any) -> Floats:
    """Return a copy of `value` as an array of finite numbers."""
    try:
        array = np.array(value, dtype=float)
    except TypeError, ValueError:
        raise TypeError(f"{name} must hold numbers only, got {value!r}.") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must hold no NaN or infinity, got {value!r}.")
    return array


def per_arm(name: str, value: PerArm, arms: Sequence[Hashable]) -> Floats:
    """Return one number for each arm."""
    array = finite_array(name, in_order(name, value, arms, "arms"))
    if array.shape not in ((), (len(arms),)):
        raise ValueError(
            f"{name} must be one number, or one for each of the {len(arms)} arms; got {value!r}."
        )
    return np.full(len(arms), array)


def as_generator(random_state: Seed) -> np.random.Generator:
    """Return a generator from any kind of seed that NumPy or scikit-learn takes."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1, size=4))
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise type(error)(
            "random_state must be None, an integer from 0 up or a NumPy generator, "
            f"got {random_state!r}."
        ) from None
