"""Every form of search behaves as an ordinary scikit-learn estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from scipy.stats import loguniform, randint
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_html_repr
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.search.fakes import search

X, y = load_iris(return_X_y=True)
TREE, BAYES = DecisionTreeClassifier(random_state=0), GaussianNB()
OPTUNA = {
    "max_depth": IntDistribution(2, 8, step=2),
    "ccp_alpha": FloatDistribution(1e-4, 0.1, log=True),
    "criterion": CategoricalDistribution(["gini", "entropy"]),
}
FORMS = {
    "grid": (TREE, {"max_depth": [2, 3]}),
    "grids": (TREE, [{"max_depth": [2]}, {"min_samples_leaf": randint(1, 9)}]),
    "optuna": (TREE, OPTUNA),
    "alone": (TREE,),
    "list": ([TREE, BAYES],),
    "tuple": ((TREE, BAYES),),
    "pair": ((TREE, OPTUNA),),
    "pairs": ([(SVC(), {"C": loguniform(0.1, 10)}), BAYES],),
    "named": ({"tree": (TREE, OPTUNA), "bayes": BAYES},),
    "auto": (TREE, "auto"),
    "auto list": ([make_pipeline(StandardScaler(), SVC()), BAYES], "auto"),
    "placeholder first": ([(Pipeline([("model", None)]), {"model": [TREE]}), BAYES],),
}


@pytest.mark.parametrize("form", FORMS)
def test_clone_pickle_and_nesting(form):
    original = search(*FORMS[form], n_iter=3, cv=2)
    assert is_classifier(original)
    assert not is_regressor(original)
    copies = [clone(original), pickle.loads(pickle.dumps(original))]
    before = repr(original)
    assert "BanditSearchCV" in estimator_html_repr(original)
    original.fit(X, y)
    assert repr(original) == before
    assert "BanditSearchCV" in original._repr_html_()
    for other in [pickle.loads(pickle.dumps(original))] + [c.fit(X, y) for c in copies]:
        assert repr(other.best_params_) == repr(original.best_params_)
        assert_array_equal(other.predict(X), original.predict(X))
    assert not hasattr(clone(original), "best_params_")
    # Iris is sorted by class, so unstratified outer folds would score 0.
    assert cross_val_score(original, X, y, cv=3, error_score="raise").min() > 0.8


def checked_searches():
    for model, name in [(LogisticRegression(), "C"), (Ridge(), "alpha")]:
        options = {"cv": 2, "error_score": "raise"}
        yield search(model, {name: [1.0]}, **options)
        yield search({"a": (model, {name: [0.1]}), "b": model}, **options)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    list(checked_searches()),
    expected_failed_checks=lambda _: {"check_supervised_y_2d": "GridSearchCV fails it too"},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_set_params_reaches_the_estimator_and_a_second_fit_starts_afresh():
    fitted = search(clone(TREE), {"max_depth": [2, 3]}, cv=2).fit(X, y)
    fitted.set_params(estimators__min_samples_leaf=9, param_distributions={"max_depth": [1]})
    assert fitted.get_params()["estimators__min_samples_leaf"] == 9
    assert fitted.fit(X, y).best_estimator_.min_samples_leaf == 9
    assert fitted.cv_results_["params"] == [{"max_depth": 1}]
    assert not hasattr(fitted.set_params(refit=False).fit(X, y), "best_estimator_")


def test_methods_and_attributes_are_the_winners():
    frame = pd.DataFrame(X, columns=list("abcd"))
    unfitted = search([RidgeClassifier(1e9), BAYES], cv=2)
    assert not hasattr(unfitted, "predict_proba")
    with pytest.raises(NotFittedError):
        unfitted.predict(X)
    fitted, winner = unfitted.fit(frame, y), GaussianNB().fit(frame, y)
    for method in ("predict", "predict_proba", "predict_log_proba"):
        assert_array_equal(getattr(fitted, method)(frame), getattr(winner, method)(frame))
    for name in ("classes_", "n_features_in_", "feature_names_in_"):
        assert_array_equal(getattr(fitted, name), getattr(winner, name))
    assert fitted.score(frame, y) == winner.score(frame, y)
    assert not hasattr(fitted, "decision_function")
    assert fitted.refit_time_ > 0


def test_a_searched_transformer_serves_in_a_pipeline():
    pipeline = make_pipeline(search(PCA(), {"n_components": [2]}, cv=2), BAYES).fit(X, y)
    reduced = PCA(2).fit(X).transform(X)
    assert_array_equal(pipeline[0].transform(X), reduced)
    assert pipeline[0].inverse_transform(reduced).shape == X.shape
    assert np.isfinite(pipeline[0].score_samples(X)).all()


def test_without_a_refit_the_winner_is_named_but_cannot_predict():
    fitted = search([TREE, BAYES], refit=False, cv=2).fit(X, y)
    assert fitted.best_name_ == fitted.cv_results_["estimator"][fitted.best_index_]
    assert not hasattr(fitted, "predict")
    with pytest.raises(AttributeError, match="refit=False"):
        fitted.score(X, y)
