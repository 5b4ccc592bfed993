"""The key that names a search's journal, and what tells why another journal has another."""

from dataclasses import replace
from types import CodeType
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from banditune.journal.hashing import Hasher, fingerprint, key_of
from banditune.objectives.functions import Function
from banditune.objectives.protocol import Objective
from banditune.space.families import Branch, configure

# `CODE` is the bytecode in all the other parts.
CODE, DATA, FAMILIES, FUNCTION = "code", "data or splits", "estimators or spaces", "objective"
# The names of the parts of an objective's `identity`, in order. Later parts go by the last name.
SEARCH_PARTS = (
    DATA,
    "scoring",
    "fit parameters",
    FAMILIES,
    "return_train_score",
    "early_stopping_rounds",
    "scikit-learn configuration",
    "weights or target",
)
FUNCTION_PARTS = ("kind", FUNCTION, "space", "direction", "n_repeats", "n_steps")
FORESTS = ("RandomForestRegressor", "ExtraTreesRegressor")
FOREST_FEATURES = "model__max_features"


class Outline(NamedTuple):
    """The names of a search's families, or of its function, and a hash of each part of its key."""

    names: list[str]
    parts: dict[str, str]


def find_keys(objective: Objective, hasher: Hasher) -> tuple[list[str], Outline]:
    """Return a search's key, then any that an earlier release gave it; and its outline."""
    identity = objective.identity()
    digests = hasher.digests(*identity)
    keys = [key_of(digests)]
    labels: tuple[str, ...]
    if isinstance(objective, Function):
        function = objective.function
        labels, names = FUNCTION_PARTS, [getattr(function, "__name__", type(function).__name__)]
    else:
        labels, names = SEARCH_PARTS, sorted({branch.family for branch in objective.branches})
        place = labels.index(FAMILIES)
        if (former := list(map(_as_in_first_release, identity[place]))) != identity[place]:
            keys.append(key_of([*digests[:place], hasher.digest(former), *digests[place + 1 :]]))
    parts: dict[str, list[Any]] = {CODE: [{o for o in hasher.met if isinstance(o, CodeType)}]}
    for place, digest in enumerate(digests):
        parts.setdefault(labels[min(place, len(labels) - 1)], []).append(digest)
    return keys, Outline(names, {label: fingerprint(part)[:12] for label, part in parts.items()})


def _as_in_first_release(branch: Branch) -> Branch:
    """In 0.1.0, the portfolio's regression forests had another `max_features`.

    That changes no score where the space sets it.
    """
    model = branch.estimator
    last = model.named_steps.get("model") if isinstance(model, Pipeline) else None
    if type(last).__name__ in FORESTS and FOREST_FEATURES in branch.dimensions:
        return replace(branch, estimator=configure(model, {FOREST_FEATURES: 1.0}))
    return branch
