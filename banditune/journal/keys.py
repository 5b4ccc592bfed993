"""The key that names a search's journal, and the outline that tells how two keys differ."""

from dataclasses import replace
from types import CodeType
from typing import Any

from sklearn.pipeline import Pipeline

from banditune.journal.hashing import Hasher, fingerprint, key_of
from banditune.space.families import Branch, configure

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


def find_keys(objective: Any, hasher: Hasher) -> tuple[list[str], dict[str, Any]]:
    """Return a search's key, then any that 0.1.0 gave it; and its outline.

    That holds the `names` of its families or its function, and a hash of each of the key's `parts`.
    """
    keys, digests = [key_of(hasher.digests)], hasher.digests
    labels: tuple[str, ...]
    if (function := getattr(objective, "function", None)) is not None:
        labels, names = FUNCTION_PARTS, [getattr(function, "__name__", type(function).__name__)]
    else:
        labels, names = SEARCH_PARTS, sorted({branch.family for branch in objective.branches})
        place = labels.index(FAMILIES)
        former = hasher.digest(list(map(_as_in_first_release, objective.identity()[place])))
        keys.append(key_of([*digests[:place], former, *digests[place + 1 :]]))
    code = {obj for obj in hasher.met if isinstance(obj, CodeType)}
    parts = {CODE: code, **dict(zip(labels, digests, strict=False))}
    return keys, {"names": names, "parts": {name: fingerprint(parts[name]) for name in parts}}


def _as_in_first_release(branch: Branch) -> Branch:
    """In 0.1.0, the portfolio's regression forests had another `max_features`.

    That changes no score where the space sets it.
    """
    model, parameter = branch.estimator, "model__max_features"
    last = model.named_steps.get("model") if isinstance(model, Pipeline) else None
    is_forest = type(last).__name__ in ("RandomForestRegressor", "ExtraTreesRegressor")
    if is_forest and parameter in branch.dimensions:
        return replace(branch, estimator=configure(model, {parameter: 1.0}))
    return branch
