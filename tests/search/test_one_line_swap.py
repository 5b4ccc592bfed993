"""A call written for `GridSearchCV` needs only its class changed."""

import pickle
import threading
import time

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_html_repr

from banditune import BanditSearchCV
from tests.search.fakes import Scripted, X, pulls, qualities, search, y

WORDS = np.where(y > 2, "yes", "no")


@pytest.mark.parametrize("by_keyword", [False, True])
def test_either_spelling_reads_sets_and_clones(by_keyword):
    model, grid = Scripted(), qualities(3)
    args, keywords = ((), {"estimator": model, "param_grid": grid})
    if not by_keyword:
        args, keywords = (model, grid), {}
    ours, theirs = (kind(*args, **keywords) for kind in (BanditSearchCV, GridSearchCV))
    assert ours.estimator is ours.estimators is model
    assert ours.param_grid is ours.param_distributions is grid
    ours.set_params(estimator__a=0.1, estimators__b=0.2).set_params(**ours.get_params())
    assert (ours.get_params()["estimator__b"], ours.get_params()["estimators__a"]) == (0.2, 0.1)
    for copy in clone(ours), pickle.loads(pickle.dumps(ours)):
        assert copy.fit(X, y).best_score_ == theirs.fit(X, y).best_score_
    ours.set_params(estimator=Scripted(), estimator__a=0.5, param_grid={"quality": [7]})
    assert (ours.fit(X, y).best_estimator_.a, ours.best_params_) == (0.5, {"quality": 7})
    ours.param_distributions = {"quality": [8]}
    assert clone(ours).fit(X, y).best_params_ == {"quality": 8}


def test_both_spellings_at_once_are_refused():
    model, grid = Scripted(), qualities(2)
    for given in {"estimator": model}, {"param_grid": grid}:
        with pytest.raises(ValueError, match="same argument"):
            BanditSearchCV(model, grid, **given).fit(X, y)


@pytest.mark.parametrize(("given", "most"), [(1, 1), ("n_jobs // 2", 2), ("1.5*n_jobs", 4)])
def test_pre_dispatch_bounds_the_fits_and_changes_no_result(given, most):
    running, seen = set(), []

    def scorer(model, X, y):
        running.add(threading.get_ident())
        time.sleep(0.003)
        seen.append(len(running))
        running.remove(threading.get_ident())
        return model.score(X)

    options = {"scoring": scorer, "n_jobs": 4, "pre_dispatch": given}
    with joblib.parallel_config("threading"):
        fitted = search(Scripted(noise=0.1), qualities(8), **options).fit(X, y)
    assert max(seen) <= most
    assert pulls(fitted) == pulls(search(Scripted(noise=0.1), qualities(8)).fit(X, y))


@pytest.mark.parametrize("given", [0, -1, 1.5, True, "", "jobs", "n_jobs.real", "2*", "1/0"])
def test_a_bad_pre_dispatch_is_refused(given):
    with pytest.raises(ValueError, match="pre_dispatch"):
        search(Scripted(), pre_dispatch=given).fit(X, y)


def test_the_diagram_draws_the_winner():
    fitted = search([Scripted(0.25), Scripted(0.75)])
    assert "best_estimator_" not in estimator_html_repr(fitted).partition("<body>")[2]
    assert "best_estimator_: Scripted" in estimator_html_repr(fitted.fit(X, y))


@pytest.mark.parametrize(
    ("scoring", "labels", "message"),
    [
        ("f1", WORDS, "pos_label=1 is not a valid label"),
        (["f1", "accuracy"], WORDS, "pos_label"),
        (lambda model, X, y: f1_score(y, model.predict(X)), WORDS, "pos_label"),
        ("precision", y, "Target is multiclass"),
        ("roc_auc", y, "multi_class must be"),
    ],
)
def test_a_scorer_that_does_not_suit_the_labels_fails_at_the_first_fit(scoring, labels, message):
    fitted = search(DecisionTreeClassifier(), {"max_depth": range(1, 30)}, scoring=scoring)
    with pytest.raises(ValueError, match=message):
        fitted.fit(X, labels)
    assert fitted.n_fits_ == 1


def test_an_arm_that_cannot_be_scored_is_not_blamed_on_the_scorer():
    fitted = search(KNeighborsClassifier(500), {"n_neighbors": [500, 1]}, scoring="f1_macro")
    with pytest.warns(FitFailedWarning):
        assert fitted.fit(X, WORDS).best_params_ == {"n_neighbors": 1}
