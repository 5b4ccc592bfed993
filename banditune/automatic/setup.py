"""Turns what the user passed to an automatic estimator into the objective of its search."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing, get_tags

from banditune.automatic import preparing
from banditune.automatic.families import build_families
from banditune.automatic.metric import Metric
from banditune.automatic.reading import TableReader
from banditune.automatic.search import EnsembleSearch
from banditune.automatic.training import Target, Training
from banditune.objectives.cv.folds import Folds, Rows
from banditune.objectives.cv.problem import prepare
from banditune.search.options import Options
from banditune.space.families import Branch, read_branches

# With a journal, the splits are those for this budget, so that a longer one can resume it.
JOURNAL_SECONDS = 60
# Time splits keep this many stretches of rows apart when features are made from the target.
STRETCHES = 25


def set_up(
    model: Any, search: EnsembleSearch, options: Options, X: Any, y: Any, weights: Any, groups: Any
) -> tuple[Training, TableReader, Rows]:
    """Return the objective, the fitted reader, and the rows that they use."""
    n_rows, names = X.shape[0], _family_names(model.families)
    is_built_in = names is not None or model.families is None
    y, classes = preparing.read_target(y, n_rows, classify=is_classifier(model))
    weights = preparing.read_weights(weights, n_rows)
    groups = preparing.read_groups(groups, n_rows)
    metric, seconds = Metric(model.scoring, X, y, classes, weights), model.time_budget or math.inf
    worker_seconds = seconds * effective_n_jobs(model.n_jobs)
    rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    rows, splits, splitter = preparing.choose_rows(
        X,
        y,
        rows,
        metric.strata(),
        groups,
        options.repeatable(model.cv),
        most=preparing.most_rows(X, seconds),
        seconds=worker_seconds if model.journal is None else JOURNAL_SECONDS,
        fits=options.caps_for_splits()[0],
    )
    X = X if len(rows) == n_rows else _safe_indexing(X, rows)
    reader = TableReader()
    if is_built_in:
        X = reader.fit_transform(X, y[rows])
        search.estimators = build_families(names, X, metric)
        if Folds(X, None, splits, None, classify=False).follow_time and len(splits) > 1:
            X = replace(X, blocks=np.arange(len(rows)) * STRETCHES // len(rows))
        elif groups is not None:
            X = replace(X, blocks=groups[rows])
        elif (order := preparing.canonical(X.values, metric.of(rows), splits)) is not None:
            splits = preparing.splits_among(order, splits, len(rows))
            X, rows, metric.weights = X[order], rows[order], None
    else:
        search.estimators = model.families
        with warnings.catch_warnings(action="ignore"):
            some = np.arange(0, len(rows), len(rows) // 5000 + 1)
            reader.fit(_safe_indexing(X, some), y[rows[some]])
    search.scoring = metric.scoring
    problem = prepare(
        _read_branches(model, search.estimators),
        X,
        y[rows] if is_built_in or classes is None else classes[y[rows]],
        {} if groups is None else {"groups": groups[rows]},
        cv=splits,
        scoring=metric.scoring,
    )
    problem = replace(problem, splitter=splitter)
    target, ships = Target(classes, len(rows), metric.floor), model.time_budget is not None
    return Training(problem, metric=metric.of(rows), target=target, ships=ships), reader, rows


def _family_names(families: Any) -> list[str] | None:
    given = [families] if isinstance(families, str) else families
    if isinstance(given, list | tuple | np.ndarray) and all(isinstance(n, str) for n in given):
        if not len(given):
            raise ValueError("families is empty. Name at least one, or pass None for all.")
        return list(dict.fromkeys(map(str, given)))
    return None


def _read_branches(model: Any, families: Any) -> list[Branch]:
    branches, own = read_branches(families), get_tags(model).estimator_type
    for branch in branches:
        if (kind := get_tags(branch.typical).estimator_type) not in (own, None):
            raise ValueError(f"The family {branch.family!r} is a {kind}, and must be a {own}.")
    return branches
