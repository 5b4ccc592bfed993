"""Warns that a search starts over, unless its folder is shared with other searches on purpose."""

import multiprocessing
from pathlib import Path
from typing import Any

from banditune.journal.file import first_starts
from banditune.journal.keys import CODE, DATA, FAMILIES, FUNCTION
from banditune.support.warning import warn

# The journals that this program has used.
used: set[Path] = set()


def warn_of_restart(path: Path, why: str) -> None:
    """Say that the journal at `path` is not resumed."""
    warn(
        f"The search starts over, and does not resume the journal {path}: {why}. That file is "
        "kept, and is resumed if the change is undone."
    )


def warn_of_other_key(folder: Path, outline: dict[str, Any]) -> None:
    """Warn if a search that has no journal looks like a changed one that has."""
    starts = dict(first_starts(folder))
    kin = {path: changes for path in starts if (changes := _changes(outline, starts[path]))}
    # A series of searches, as in nested cross-validation, is no restart. Code changes only by an
    # edit, so a function that differs otherwise holds other data. A worker cannot see its series.
    ours = [kin[path] for path in used.intersection(kin) if CODE not in kin[path]]
    has_other_data = any(DATA in changes or FUNCTION in changes for changes in ours)
    if has_other_data or len(ours) > 1 or multiprocessing.parent_process():
        return
    # Several that differ in their data are a series too, run by one program after another.
    if sum(DATA in changes for changes in kin.values()) > 1:
        kin = {path: changes for path, changes in kin.items() if DATA not in changes}
    if path := min(kin, key=lambda path: len(kin[path]), default=None):
        why = f"it differs in its {' and its '.join(kin[path])}"
        if CODE in kin[path] or FAMILIES in kin[path]:
            why += ", by an edit or by an upgrade of Python or a library"
        warn_of_restart(path, why)
    elif used.isdisjoint(starts) and (older := [p for p in starts if "parts" not in starts[p]]):
        warn_of_restart(
            older[0],
            "it is from an earlier banditune, and its data, estimators, spaces or scoring differ, "
            "or the version of a library",
        )


def _changes(one: dict[str, Any], other: dict[str, Any]) -> list[str]:
    """List the parts in which two outlines differ, or none if the searches are unrelated."""
    if set(one["names"]).isdisjoint(other.get("names", ())):
        return []
    changes = [name for name, part in one["parts"].items() if other["parts"].get(name) != part]
    return [] if DATA in changes and FAMILIES in changes else changes
