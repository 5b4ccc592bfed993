"""A hash of what objects contain, which is the same in every process.

A pickle would not do: it names code without showing it, and its bytes depend on memory layout,
on which equal objects are shared, and on the order of sets.
"""

import copyreg
import hashlib
import pickle
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from banditune.journal.code import describe_code
from banditune.journal.data import describe_data

# Types whose repr says all there is to them.
PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes})
# 128 bits rule out a chance collision, and make a file name that fits on a line.
HEX_DIGITS = 32


def fingerprint(*objects: Any) -> str:
    """Return a hash of data, splits, estimators, spaces, scorers or any mix of them.

    An estimator that is an argument, in a list or in a space counts as its clone, since that is
    what gets fitted. Elsewhere, as in a scorer or a dict of fit parameters, its fit counts too.
    """
    return Hasher().digest([_unfitted(obj) for obj in objects]).hex()[:HEX_DIGITS]


def _unfitted(obj: Any) -> Any:
    if type(obj) in (list, tuple):
        return type(obj)(map(_unfitted, obj))
    is_estimator = hasattr(type(obj), "get_params") and hasattr(type(obj), "fit")
    return clone(obj) if is_estimator else obj


class Hasher:
    """Hashes objects as a `fingerprint` does, and remembers what it met inside them."""

    def __init__(self, *objects: Any) -> None:
        # Each object is kept beside its digest so that its id is not given to another.
        self._known: dict[int, tuple[Any, bytes]] = {}
        self._depths: dict[int, int] = {}
        self.digests = [self.digest(_unfitted(obj)) for obj in objects]

    @property
    def met(self) -> list[Any]:
        """Every object hashed so far, plain values, sequences and arrays aside."""
        return [obj for obj, _ in self._known.values()]

    def digest(self, obj: Any) -> bytes:
        """Return the hash of one object as it is."""
        kind = type(obj)
        if kind in PLAIN or (kind in (list, tuple) and PLAIN.issuperset(map(type, obj))):
            return hashlib.sha256(ascii(obj).encode()).digest()
        if id(obj) in self._known:
            return self._known[id(obj)][1]
        if id(obj) in self._depths:
            return self.digest(f"\0{len(self._depths) - self._depths[id(obj)]} levels up")
        self._depths[id(obj)] = len(self._depths)
        if kind in (set, frozenset):
            tag, parts = "set", sorted(map(self.digest, obj))
        elif kind in (list, tuple):
            tag, parts = kind.__name__, list(map(self.digest, obj))
        else:
            tag, parts = "object", list(map(self.digest, _describe(obj)))
        del self._depths[id(obj)]
        digest = _join(tag, parts)
        # A container may be a temporary that holds a copy of a whole column.
        if kind not in (list, tuple, np.ndarray):
            self._known[id(obj)] = obj, digest
        return digest


def key_of(digests: list[bytes]) -> str:
    """Return the `fingerprint` of the objects that have these hashes, if not all are plain."""
    return _join("list", digests).hex()[:HEX_DIGITS]


def _join(tag: str, parts: list[bytes]) -> bytes:
    return hashlib.sha256(b"".join([f"<{tag}>".encode(), *parts])).digest()


def _describe(obj: Any) -> tuple[Any, ...]:
    if type(obj) is dict:
        # In order, which can matter: the first of several metrics steers the search.
        return "dict", list(obj), list(obj.values())
    if obj is check_random_state(None):
        return ("global random state",)
    return describe_code(obj) or describe_data(obj) or _describe_by_pickling(obj)


def _describe_by_pickling(obj: Any) -> tuple[Any, ...]:
    """Return the parts from which pickle would rebuild an object."""
    kind = type(obj)
    reducer = copyreg.dispatch_table.get(kind)
    try:
        recipe: Any = reducer(obj) if reducer else obj.__reduce_ex__(4)
    except TypeError, RuntimeError, NotImplementedError, pickle.PicklingError:
        # A lock, an open file or a connection has no content to compare.
        return "handle", kind.__name__, _state(obj, getattr(obj, "__dict__", None))
    if isinstance(recipe, str):
        return "global", getattr(obj, "__module__", None), recipe
    build, arguments, state, items, pairs = (*recipe, None, None, None)[:5]
    if isinstance(obj, set | frozenset):
        arguments = (set(obj),)
    return kind, build, arguments, _state(obj, state), list(items or ()), list(pairs or ())


def _state(obj: Any, state: Any) -> Any:
    if type(state) is not dict:
        return state
    kind = type(obj)
    # A search draws from a SciPy distribution with its own generator, never the built-in one.
    skipped = {"_random_state"} if hasattr(kind, "rvs") else set()
    is_space = kind.__module__.startswith("banditune.space")
    # Whether the ends of a range may be proposed changes no score.
    skipped |= {"closed"} if is_space else set()
    return [
        (name, _unfitted(state[name]) if is_space else state[name])
        for name in sorted(state, key=str)
        if name not in skipped and not isinstance(getattr(kind, str(name), None), cached_property)
    ] or None
