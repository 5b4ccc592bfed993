"""The parts of a journal's key, by which two searches are told apart."""

from types import CodeType
from typing import Any

from banditune.journal.hashing import Hasher, fingerprint

# `CODE` is the bytecode in all the other parts.
CODE, DATA, FAMILIES, FUNCTION = "code", "data or splits", "estimators or spaces", "objective"
# The names of the parts of an objective's `identity`, in order.
SEARCH_PARTS = (
    DATA,
    "scoring",
    "fit parameters",
    FAMILIES,
    "return_train_score",
    "early_stopping_rounds",
    "scikit-learn configuration",
    "weights",
    "target",
)
FUNCTION_PARTS = ("kind", FUNCTION, "space", "direction", "n_repeats", "n_steps")


def outline_of(objective: Any, hasher: Hasher) -> dict[str, Any]:
    """Return the `names` of a search's families or function, and hashes of its key's `parts`."""
    labels: tuple[str, ...]
    if (function := getattr(objective, "function", None)) is not None:
        labels, names = FUNCTION_PARTS, [getattr(function, "__name__", type(function).__name__)]
    else:
        labels, names = SEARCH_PARTS, sorted({branch.family for branch in objective.branches})
    code = {obj for obj in hasher.met if isinstance(obj, CodeType)}
    parts = {CODE: code, **dict(zip(labels, hasher.digests, strict=False))}
    return {"names": names, "parts": {name: fingerprint(parts[name]) for name in parts}}
