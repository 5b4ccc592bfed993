"""Checks of the numbers that configure beliefs, policies and simulations."""

import math
from numbers import Integral, Real
from typing import Any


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


def check_count(name: str, value: Any) -> None:
    """Raise unless `value` is a positive integer."""
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, got {value!r}.")
    check_number(name, value, at_least=1)
