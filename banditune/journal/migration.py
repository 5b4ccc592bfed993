"""Takes over the journals that version 0.1 wrote for `portfolio`, whose key has changed since."""

import json
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline

from banditune.journal.hashing import Hasher, key_of
from banditune.journal.keys import FAMILIES, SEARCH_PARTS
from banditune.journal.lines import to_line
from banditune.space.dimensions import Range
from banditune.space.families import Branch, configure


def migrate(objective: Any, hasher: Hasher, folder: Path) -> None:
    """Copy any journal that has the search's former key to its present one."""
    if hasattr(objective, "function"):
        return
    place, digests = SEARCH_PARTS.index(FAMILIES), list(hasher.digests)
    branches = objective.identity()[place]
    digests[place] = hasher.digest([_as_in_first_release(branch) for branch in branches])
    former, key = key_of(digests), key_of(hasher.digests)
    inverted = [number for number, branch in enumerate(branches) if _searched_c(branch)]
    for path in folder.glob(f"{former}*.jsonl"):
        lines = (_with_alpha(line, inverted) for line in path.read_bytes().splitlines(True))
        draft = path.with_suffix(".draft")
        draft.write_bytes(b"".join(lines))
        draft.replace(path.with_name(path.name.replace(former, key)))


def _as_in_first_release(branch: Branch) -> Branch:
    if _searched_c(branch):
        return replace(branch, dimensions={"model__C": branch.dimensions["model__alpha"]})
    # Regression forests had another default, which changes no score where the space sets it.
    is_forest = _model_name(branch) in ("RandomForestRegressor", "ExtraTreesRegressor")
    if is_forest and "model__max_features" in branch.dimensions:
        return replace(branch, estimator=configure(branch.estimator, {"model__max_features": 1.0}))
    return branch


def _searched_c(branch: Branch) -> bool:
    """Whether the branch is a logistic regression whose range of alpha is also one of 1 / alpha."""
    alpha = branch.dimensions.get("model__alpha")
    is_lone = _model_name(branch) == "LogisticRegression" and len(branch.dimensions) == 1
    return is_lone and isinstance(alpha, Range) and math.isclose(alpha.low * alpha.high, 1)


def _model_name(branch: Branch) -> str:
    steps = branch.estimator.named_steps if isinstance(branch.estimator, Pipeline) else {}
    return type(steps.get("model")).__name__


def _with_alpha(line: bytes, inverted: list[int]) -> bytes:
    # A line that holds no fit, or is damaged, stays as it is.
    with suppress(ArithmeticError, LookupError, TypeError, ValueError):
        if (fit := json.loads(line))["branch"] in inverted:
            return to_line(fit | {"points": [[1 / c] for [c] in fit["points"]]})
    return line
