"""The independent answer for shared work: a plain fresh fit of each arm on each fold."""

import pytest
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing as take


def assert_scores_are_fresh(fitted, X, y, weights=None):
    """Check every pull of a search over one estimator, whose `cv` is a seeded splitter."""
    splits = list(fitted.cv.split(X, y))
    for row in fitted.history_:
        params = clone(fitted.cv_results_["params"][row["arm"]], safe=False)
        model = clone(fitted.estimators).set_params(**params)
        train, test = splits[row["fold"]]
        fit_params, score_params = {}, {}
        if weights is not None:
            prefix = f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""
            fit_params = {f"{prefix}sample_weight": weights[train]}
            score_params = {"sample_weight": weights[test]}
        model.fit(take(X, train), take(y, train), **fit_params)
        scorer = check_scoring(model, fitted.scoring)
        expected = scorer(model, take(X, test), take(y, test), **score_params)
        if row["score"] != expected:
            pytest.fail(f"{params}, fold {row['fold']}: {row['score']!r}, not {expected!r}")
    assert fitted.history_
