"""Turns what the user passed to an automatic estimator into the objective of its search."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, get_tags

from banditune.automl import preparing
from banditune.automl.copies import find_copies, join_groups
from banditune.automl.families import build_families
from banditune.automl.leaks import warn_of_leaks
from banditune.automl.metric import Metric
from banditune.automl.numeric import numeric_columns, numeric_rows
from banditune.automl.search import EnsembleSearch
from banditune.automl.training import Target, Training
from banditune.objectives.cv.folds import Folds
from banditune.objectives.cv.problem import prepare
from banditune.search.options import Options
from banditune.space.families import Branch, read_branches
from banditune.support.arrays import Ints
from banditune.tables.reading import TableReader

# Time splits keep this many stretches of rows apart when features are made from the target.
STRETCHES = 25


def set_up(
    model: Any, search: EnsembleSearch, options: Options, X: Any, y: Any, weights: Any, groups: Any
) -> tuple[Training, TableReader, Ints]:
    """Return the objective, the fitted reader, and the rows that they use."""
    n_rows, names = X.shape[0], _family_names(model.families)
    is_built_in = names is not None or model.families is None
    y, classes = preparing.read_target(y, n_rows, classify=is_classifier(model))
    weights = preparing.read_weights(weights, n_rows)
    groups = preparing.read_groups(groups, n_rows)
    metric, seconds = Metric(model.scoring, X, y, classes, weights), model.time_budget or math.inf
    classify, strata = classes is not None, metric.strata()
    given, splitter = preparing.read_splits(options.repeatable(model.cv), X, y, strata, groups)

    rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    most = preparing.most_rows(X, seconds, stays_sparse=not is_built_in)
    follow_time = given is not None and given.follow_time
    rows = preparing.thin(rows, most, y if classify else None, latest=follow_time)
    X = X if len(rows) == n_rows else _safe_indexing(X, rows)
    reader = TableReader()
    if is_built_in:
        table = reader.fit_transform(X, y[rows])
        columns, values = numeric_columns(X, reader.columns_, table), table.values
    else:
        table = reader.fit_select(X, y[rows], _read_branches(model, model.families))
        columns = numeric_columns(X, reader.columns_)
        values = numeric_rows(X, columns, reader.columns_)
    copies = find_copies(values, y[rows], classify=classify)
    blocks = join_groups(None if groups is None else groups[rows], copies)

    if given is None:
        # With a journal the splits ignore the budget, so that a longer one can resume it.
        worker_seconds = seconds * effective_n_jobs(model.n_jobs)
        splits = preparing.draw_splits(
            splitter,
            len(rows),
            None if strata is None else strata[rows],
            None if groups is None else blocks,
            copies,
            n_columns=X.shape[1],
            seconds=worker_seconds if model.journal is None else preparing.MINUTE,
            fits=options.caps_for_splits()[0],
        )
        splitter = check_cv([(rows[train], rows[test]) for train, test in splits])
    else:
        splits = preparing.splits_among(rows, given.splits, n_rows)
    folds = Folds(X, y[rows], splits, blocks, classify=classify)
    warn_of_leaks(columns, reader.columns_, folds, copies)

    search.estimators, search.scoring = model.families, metric.scoring
    if is_built_in:
        search.estimators = build_families(names, table, metric)
        order = preparing.canonical(table.values, metric.of(rows), splits)
        if folds.follow_time and len(splits) > 1:
            origins = np.arange(len(rows)) if copies is None else copies
            table = replace(table, blocks=origins * STRETCHES // len(rows))
        else:
            if groups is None and order is not None:
                splits = preparing.splits_among(order, splits, len(rows))
                table, rows, metric.weights = table[order], rows[order], None
                # Whole weights have become copies.
                blocks = find_copies(table.values, y[rows], classify=classify)
            table = replace(table, blocks=blocks)
    problem = prepare(
        _read_branches(model, search.estimators),
        table,
        y[rows] if is_built_in or classes is None else classes[y[rows]],
        {} if blocks is None else {"groups": blocks},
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
