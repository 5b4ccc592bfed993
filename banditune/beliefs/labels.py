"""Reading dicts, Series and frames by their labels, never by position."""

from collections.abc import Hashable, Sequence
from typing import Any

import narwhals as nw


def labelled(name: str, value: Any) -> dict[Any, Any] | None:
    """Return the entries of a dict, Series, named tuple or one-row frame; None for other values."""
    if hasattr(value, "columns"):
        if len(value) != 1:
            raise ValueError(f"{name} is a frame of {len(value)} rows. Pass one row or one column.")
        frame = nw.from_native(value, eager_only=True)
        return dict(zip(frame.columns, frame.rows()[0], strict=True))
    if hasattr(value, "_asdict"):
        return value._asdict()
    if not hasattr(value, "items"):
        return None
    entries = dict(value.items())
    if len(entries) < len(value):
        raise ValueError(f"{name} must have each label once, got {list(value.keys())!r}.")
    return entries


def in_order(name: str, value: Any, labels: Sequence[Hashable], kind: str) -> Any:
    """Return the entries of `value` in the order of `labels`, or `value` itself if it has none."""
    entries = labelled(name, value)
    if entries is None:
        return value
    if entries.keys() != (wanted := set(labels)):
        missing = [label for label in labels if label not in entries]
        unknown = [label for label in entries if label not in wanted]
        raise ValueError(
            f"The keys of {name} must be the {kind}. Missing: {missing!r}; unknown: {unknown!r}. "
            f"Correct the labels, or pass a list in the order of the {kind}."
        )
    return [entries[label] for label in labels]
