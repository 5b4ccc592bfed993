"""Turns what the user passed to an automatic estimator into the objective of its search."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, get_tags

from banditune.automl import preparing
from banditune.automl.copies import find_copies, join_groups
from banditune.automl.families import build_families
from banditune.automl.leaks import warn_of_leaks
from banditune.automl.metric import Metric
from banditune.automl.search import EnsembleSearch
from banditune.automl.training import Target, Training
from banditune.objectives.cv.folds import Folds
from banditune.objectives.cv.problem import prepare
from banditune.search.options import Options
from banditune.space.families import Branch, read_branches
from banditune.support.arrays import Ints
from banditune.tables.reading import Table, TableReader

# With a journal, the splits are those for this budget, so that a longer one can resume it.
JOURNAL_SECONDS = 60
# Time splits keep this many stretches of rows apart when features are made from the target.
STRETCHES = 25
# For the user's own families, only this many columns of a sparse matrix are made dense.
SPARSE_COLUMNS = 50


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
    worker_seconds = seconds * effective_n_jobs(model.n_jobs)
    rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    classify, strata = classes is not None, metric.strata()
    given, splitter = preparing.read_splits(options.repeatable(model.cv), X, y, strata, groups)
    follow_time = given is not None and given.follow_time
    most = preparing.most_rows(X, seconds)
    rows = preparing.thin(rows, most, y if classify else None, latest=follow_time)
    X = X if len(rows) == n_rows else _safe_indexing(X, rows)
    reader = TableReader()
    if is_built_in:
        table, columns = reader.fit_transform(X, y[rows]), reader.columns_
    else:
        table, columns = _read_for_checks(X, y[rows])
    copies = find_copies(table, y[rows], classify=classify)
    blocks = join_groups(None if groups is None else groups[rows], copies)
    if given is None:
        splits = preparing.draw_splits(
            splitter,
            len(rows),
            None if strata is None else strata[rows],
            None if groups is None else blocks,
            copies,
            n_columns=X.shape[1],
            seconds=worker_seconds if model.journal is None else JOURNAL_SECONDS,
            fits=options.caps_for_splits()[0],
        )
        splitter = check_cv([(rows[train], rows[test]) for train, test in splits])
    else:
        splits = preparing.splits_among(rows, given.splits, n_rows)
    folds = Folds(table, y[rows], splits, blocks, classify=classify)
    warn_of_leaks(X, table, columns, folds, copies)
    if is_built_in:
        search.estimators = build_families(names, table, metric)
        order = preparing.canonical(table.values, metric.of(rows), splits)
        if folds.follow_time and len(splits) > 1:
            origins = np.arange(len(rows)) if copies is None else copies
            X = replace(table, blocks=origins * STRETCHES // len(rows))
        elif groups is not None or order is None:
            X = replace(table, blocks=blocks)
        else:
            splits = preparing.splits_among(order, splits, len(rows))
            table, rows, metric.weights = table[order], rows[order], None
            # Whole weights have become copies.
            blocks = find_copies(table, y[rows], classify=classify)
            X = replace(table, blocks=blocks)
    else:
        search.estimators = model.families
        X = reader.fit_select(X, y[rows], _read_branches(model, model.families))
    search.scoring = metric.scoring
    problem = prepare(
        _read_branches(model, search.estimators),
        X,
        y[rows] if is_built_in or classes is None else classes[y[rows]],
        {} if blocks is None else {"groups": blocks},
        cv=splits,
        scoring=metric.scoring,
    )
    problem = replace(problem, splitter=splitter)
    target, ships = Target(classes, len(rows), metric.floor), model.time_budget is not None
    return Training(problem, metric=metric.of(rows), target=target, ships=ships), reader, rows


def _read_for_checks(X: Any, y: Any) -> tuple[Table, dict[Any, str]]:
    """Return a table to search for copies and leaks, where the user's families get `X` as it is."""
    if not issparse(X):
        reader = TableReader()
        with warnings.catch_warnings(action="ignore"):
            return reader.fit_transform(X, y), reader.columns_
    fullest = np.argsort(-np.bincount(X.indices, minlength=X.shape[1]))[:SPARSE_COLUMNS]
    # A random projection tells apart the rows that differ only in the other columns.
    projection = X @ np.random.default_rng(0).normal(size=X.shape[1])
    values = np.column_stack([X[:, fullest].toarray(), projection])
    names = np.array([*(f"x{index}" for index in fullest), "projection"], object)
    return Table(values, names, np.zeros(len(names), np.intp)), dict.fromkeys(
        range(X.shape[1]), "number"
    )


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
