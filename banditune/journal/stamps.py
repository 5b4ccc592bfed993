"""The user's own code in a search, and the settings that it could read.

The key leaves out values that may differ between runs of one script, such as counters. This looks
wider, so a difference here is only a sign of an edit: see `Stamp`.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from banditune.journal.code import values_read
from banditune.journal.hashing import Hasher, fingerprint
from banditune.support.installed import is_installed, is_own, mentioned, patches


class Stamp(NamedTuple):
    """Hashes of the values that the user's code names, and of the files that hold the code.

    Either may change alone with no effect on scores: a value may be the time of day, and a file
    may get a comment or a higher cap. When both change, a setting has been edited.
    """

    settings: str
    source: str


def may_change(hasher: Hasher) -> bool:
    """Whether what was hashed holds code for which no version in the key vouches."""
    return holds_own_code(hasher) or any(map(_is_our_estimator, hasher.met))


def holds_own_code(hasher: Hasher) -> bool:
    """Whether what was hashed holds code of the user's."""
    return any(map(_is_own_code, _with_patches(hasher.met)))


def stamp(hasher: Hasher) -> Stamp:
    """Follow every name that the hashed code mentions, in every namespace that it can reach."""
    count = -1
    while count < len(own := list(filter(_is_own_code, _with_patches(hasher.met)))):
        count = len(own)
        functions = [obj for obj in own if isinstance(obj, FunctionType)]
        names = {name for function in functions for name in mentioned(function.__code__)}
        settings = [*functions, *(pair for obj in own for pair in _settings(obj, names))]
        settings += [(name, os.environ[name]) for name in names.intersection(os.environ)]
        digests = sorted(_digest(hasher, setting) for setting in settings)
    files = {function.__code__.co_filename for function in functions}
    files |= {getattr(obj, "__file__", None) or "" for obj in (*own, sys.modules["__main__"])}
    sources = set()
    for file in files:
        with suppress(OSError):  # A notebook's cell has no file.
            sources.add(Path(file).read_bytes())
    return Stamp(fingerprint(digests), fingerprint(sources))


def _digest(hasher: Hasher, setting: Any) -> bytes:
    try:
        return hasher.digest(setting)
    except Exception:
        # A value that the fits may never touch must not stop the search.
        return b""


def _with_patches(objects: list[Any]) -> list[Any]:
    return [*objects, *(value for obj in objects for _, _, value in patches(obj))]


def _is_our_estimator(obj: Any) -> bool:
    return isinstance(obj, type) and obj.__module__.startswith("banditune.") and hasattr(obj, "fit")


def _is_own_code(obj: Any) -> bool:
    if isinstance(obj, ModuleType):
        return is_own(obj.__name__)
    if isinstance(obj, FunctionType):
        home = obj.__globals__.get("__name__", "")
        return is_own(home) and not is_installed(obj.__code__.co_filename)
    if isinstance(obj, type):
        return is_own(obj.__module__)
    wrapped = getattr(obj, "__dict__", {}).get("__wrapped__") if callable(obj) else None
    return wrapped is not None and (_is_own_code(wrapped) or _is_own_code(type(obj)))


def _settings(obj: Any, names: set[str]) -> Iterator[tuple[str, Any]]:
    if isinstance(obj, FunctionType):
        yield from values_read(obj).items()
    for name in names.intersection(vars(obj)):
        if not name.startswith("__"):
            yield name, vars(obj)[name]
