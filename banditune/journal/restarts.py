"""Warns that a search starts over, unless its folder is shared with other searches on purpose."""

import multiprocessing
from collections import defaultdict
from pathlib import Path

from banditune.journal.file import read_outlines
from banditune.journal.keys import CODE, DATA, FAMILIES, FUNCTION, Outline
from banditune.support.warning import warn

# The searches that this process has run in each folder.
_searches: dict[Path, list[Outline]] = defaultdict(list)


def note_search(folder: Path, outline: Outline) -> None:
    """Remember that this process has run a search in a folder."""
    if outline not in (searches := _searches[folder.resolve()]):
        searches.append(outline)


def warn_of_restart(path: Path, why: str) -> None:
    """Say that the journal at `path` is not resumed."""
    warn(
        f"The search starts over, and does not resume the journal {path}: {why}. That file is "
        "kept, and is resumed if the change is undone."
    )


def warn_of_other_key(folder: Path, outline: Outline) -> None:
    """Warn if a search that has no journal looks like a changed one that has."""
    ours = _searches[folder.resolve()]
    if _is_in_a_series(outline, ours):
        return
    others = list(read_outlines(folder))
    kin = [(_changes(outline, o), path) for path, o in others if o and _is_akin(outline, o)]
    # Several that differ in their data are a series too, run by one program after another.
    if sum(DATA in changes for changes, _ in kin) > 1:
        kin = [(changes, path) for changes, path in kin if DATA not in changes]
    if kin:
        changes, path = min(kin, key=lambda pair: len(pair[0]))
        why = f"it differs in its {' and its '.join(changes)}"
        if {CODE, FAMILIES} & set(changes):
            why += ", by an edit or by an upgrade of Python or a library"
        warn_of_restart(path, why)
    elif not ours and (older := [path for path, other in others if other is None]):
        warn_of_restart(
            older[0],
            "it is from an earlier banditune, and its data, estimators, spaces or scoring differ, "
            "or the version of a library",
        )


def _is_in_a_series(outline: Outline, ours: list[Outline]) -> bool:
    """Whether the program runs one search after another, as nested cross-validation does."""
    # A worker cannot see the searches that run beside it.
    if multiprocessing.parent_process() is not None:
        return True
    kin = [_changes(outline, other) for other in ours if set(outline.names) & set(other.names)]
    # Code changes by an edit, as in a notebook. A function that differs otherwise holds other data.
    unedited = [changes for changes in kin if CODE not in changes]
    return len(unedited) > 1 or any(DATA in changes or FUNCTION in changes for changes in unedited)


def _is_akin(one: Outline, other: Outline) -> bool:
    """Whether two searches share a family or a function's name, and are not wholly different."""
    changes = set(_changes(one, other))
    return bool(changes and set(one.names) & set(other.names)) and not {DATA, FAMILIES} <= changes


def _changes(one: Outline, other: Outline) -> list[str]:
    return [name for name, part in one.parts.items() if other.parts.get(name) != part]
