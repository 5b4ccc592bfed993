"""The user's own code in a search, and the settings that it could read.

The key leaves out values that may differ between runs of one script, such as counters. This looks
wider: a stamp hashes the `settings` that the code names, and the `source` files that hold it.
Either may change alone with no effect on scores, as a value may be the time of day, and a file may
get a comment or a higher cap. When both change, a setting has been edited.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from banditune.journal.code import values_read
from banditune.journal.hashing import Hasher, fingerprint
from banditune.support.installed import is_installed, is_own, mentioned, patches


def may_change(hasher: Hasher) -> bool:
    """Whether what was hashed holds code for which no version in the key vouches."""
    # Our estimators import libraries, such as the boosters, that the key does not see.
    estimators = [obj for obj in hasher.met if isinstance(obj, type) and hasattr(obj, "fit")]
    return bool(own_code(hasher)) or any(
        cls.__module__.startswith("banditune.") for cls in estimators
    )


def own_code(hasher: Hasher) -> list[Any]:
    """Return the user's code in what was hashed, with that patched into its libraries."""
    patched = [value for obj in hasher.met for _, _, value in patches(obj)]
    return list(filter(_is_own_code, hasher.met + patched))


def stamp(hasher: Hasher) -> dict[str, str]:
    """Follow every name that the hashed code mentions, in every namespace that it can reach."""
    count = -1
    while count < len(own := own_code(hasher)):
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
    return {"settings": fingerprint(digests), "source": fingerprint(sources)}


def likeness(now: dict[str, str], starts: list[dict[str, Any]]) -> tuple[bool, bool]:
    """Return whether the nearest stamp of a journal has the present settings, and source."""
    stamps = [start for start in starts if now and now.keys() <= start.keys()]
    matches = [(s["settings"] == now["settings"], s["source"] == now["source"]) for s in stamps]
    # Without a stamp, nothing shows an edit.
    return max(matches, default=(False, True))


def _digest(hasher: Hasher, setting: Any) -> bytes:
    try:
        return hasher.digest(setting)
    except Exception:
        # A value that the fits may never touch must not stop the search.
        return b""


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
