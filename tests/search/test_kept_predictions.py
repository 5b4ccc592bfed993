import pickle

import numpy as np
import pytest
from joblib import parallel_config
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import load_iris, make_regression
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from banditune import BanditSearchCV
from banditune.objectives.cv import evaluation
from banditune.search import predictions
from tests.search import fakes

X, codes = load_iris(return_X_y=True)
y = np.array(["c", "a", "b"], object)[codes]
X_amount, amount = make_regression(60, 4, noise=5, random_state=0)
SMOOTHING, ALPHAS = {"var_smoothing": [1e-9, 0.1, 1]}, {"alpha": [0.1, 10]}
SHUFFLED = KFold(3, shuffle=True, random_state=0)


def keeping(model, space, **options):
    return BanditSearchCV(model, space, keep_predictions=True, **{"cv": SHUFFLED} | options)


def plain(search, model, X, y, method, arm=None):
    params = search.cv_results_["params"][search.best_index_ if arm is None else arm]
    return cross_val_predict(clone(model).set_params(**params), X, y, cv=search.cv, method=method)


@pytest.mark.parametrize(
    ("model", "space", "data", "method"),
    [
        (GaussianNB(), SMOOTHING, (X, y), "predict_proba"),
        (RidgeClassifier(), ALPHAS, (X, y), "predict"),
        (make_pipeline(StandardScaler(), Ridge()), {}, (X_amount, amount), "predict"),
        (LGBMClassifier(verbose=-1, n_jobs=1), {"n_estimators": [2, 5]}, (X, y), "predict_proba"),
    ],
)
def test_every_finished_arm_has_what_cross_val_predict_gives(model, space, data, method):
    search = keeping(model, space, policy="uniform").fit(*data)
    search = pickle.loads(pickle.dumps(search))
    for arm in [None, *range(len(search.cv_results_["params"]))]:
        expected = plain(search, model, *data, method, arm)
        np.testing.assert_array_equal(search.oof_predictions(arm), expected)
    assert search.corrected_score_ <= search.best_score_


@pytest.mark.filterwarnings("ignore:Number of classes")
def test_a_class_that_a_fold_lacks_gets_zeros():
    search = keeping(GaussianNB(), SMOOTHING, cv=KFold(3)).fit(X, y)
    expected = plain(search, GaussianNB(), X, y, "predict_proba")
    np.testing.assert_array_equal(search.oof_predictions(), expected)


def test_repeats_are_averaged_and_untested_rows_are_missing():
    splits = list(RepeatedKFold(n_splits=3, n_repeats=2, random_state=0).split(X_amount))
    each = [cross_val_predict(Ridge(), X_amount, amount, cv=splits[n : n + 3]) for n in (0, 3)]
    search = keeping(Ridge(), {}, cv=splits).fit(X_amount, amount)
    np.testing.assert_allclose(search.oof_predictions(), np.mean(each, axis=0))
    search = keeping(Ridge(), {}, cv=TimeSeriesSplit(3)).fit(X_amount, amount)
    np.testing.assert_array_equal(np.isnan(search.oof_predictions()), np.arange(60) < 15)


def test_predictions_come_back_from_workers():
    with parallel_config("loky"):
        search = keeping(GaussianNB(), SMOOTHING, n_jobs=2).fit(X, y)
    expected = plain(search, GaussianNB(), X, y, "predict_proba")
    np.testing.assert_array_equal(search.oof_predictions(), expected)


@pytest.mark.parametrize("damage", ["none", "lost", "never kept"])
def test_predictions_outlast_a_resume(damage, tmp_path):
    search = keeping(GaussianNB(), SMOOTHING, journal=tmp_path, policy="uniform", refit=False)
    first = clone(search).set_params(keep_predictions=damage != "never kept").fit(X, y)
    expected = plain(first, GaussianNB(), X, y, "predict_proba")
    if damage == "lost":
        next(tmp_path.glob("*.kept")).write_bytes(bytes(5000))
    lines = next(tmp_path.glob("*.jsonl")).read_text()
    np.testing.assert_array_equal(search.fit(X, y).oof_predictions(), expected)
    assert next(tmp_path.glob("*.jsonl")).read_text().startswith(lines)
    if damage != "never kept":
        assert search.corrected_score_ == first.corrected_score_
        np.testing.assert_array_equal(search.oof_predictions(2), first.oof_predictions(2))


def test_memory_is_bounded_at_the_cost_of_the_worst_arms(monkeypatch):
    monkeypatch.setattr(predictions, "KEPT_BYTES", 10_000)
    space = {"var_smoothing": np.geomspace(1e-3, 100, 8)}
    search = keeping(GaussianNB(), space, policy="uniform", scoring="neg_log_loss").fit(X, y)
    kept = [fold for folds in search.predictions_.by_row.values() for fold in folds]
    assert sum(array.nbytes for fold in kept for array in fold.values()) <= 10_000
    assert search.oof_predictions().shape == (150, 3)
    with pytest.raises(ValueError, match="cross_val_predict"):
        search.oof_predictions(7)


def test_misuse_is_explained():
    with pytest.raises(ValueError, match="keep_predictions=True"):
        BanditSearchCV(GaussianNB()).fit(X, y).oof_predictions()
    search = keeping(GaussianNB(), {"var_smoothing": [1e-9, 0.01, 0.1, 1e3]}, cv=10).fit(X, y)
    with pytest.raises(ValueError, match="every fold"):
        search.oof_predictions(3)


class Guesser(ClassifierMixin, BaseEstimator):
    """Knows the label in the first column for a share `skill` of the rows, and else guesses."""

    def __init__(self, seed=0, skill=0.0):
        self.seed, self.skill = seed, skill

    def fit(self, X, y):
        self.classes_ = np.arange(2)
        return self

    def predict(self, X):
        knows, guess = np.random.default_rng([self.seed, X[0, 1]]).random((2, len(X)))
        return np.where(knows < self.skill, X[:, 0], guess < 0.5)


def guessing(seed, space):
    labels = np.arange(200) % 2
    table = np.column_stack([labels, np.arange(200) + 1000 * seed])
    return keeping(Guesser(), space, cv=5, random_state=0, refit=False).fit(table, labels)


def test_the_corrected_score_is_chance_on_noise_and_keeps_real_skill():
    searches = [guessing(seed, {"seed": range(25)}) for seed in range(8)]
    assert np.mean([search.best_score_ for search in searches]) > 0.55
    assert np.mean([s.corrected_score_ for s in searches]) == pytest.approx(0.5, abs=0.025)
    skilled = guessing(0, {"seed": range(3), "skill": [0, 0.8]})
    assert skilled.corrected_score_ == pytest.approx(0.9, abs=0.04)


def test_a_lone_arm_and_a_lone_split_get_no_correction():
    for space, cv in ({}, SHUFFLED), (SMOOTHING, list(SHUFFLED.split(X))[:1]):
        search = keeping(GaussianNB(), space, cv=cv).fit(X, y)
        assert search.corrected_score_ == search.best_score_


def test_one_erratic_arm_does_not_inflate_the_correction():
    calm = [fakes.Scripted(quality, noise=0.01) for quality in (1, 0.99, 0.98, 0.97)]
    erratic = fakes.Scripted(-1000, noise=100)
    search = keeping([*calm, erratic], None, cv=5, policy="uniform").fit(fakes.X, fakes.y)
    assert 0 < search.best_score_ - search.corrected_score_ < 0.02


def test_an_array_that_only_an_earlier_release_kept_is_no_prediction(tmp_path, monkeypatch):
    search = keeping(GaussianNB(), SMOOTHING, journal=tmp_path, refit=False)
    with monkeypatch.context() as patch:
        patch.setattr(evaluation, "predictions_of", lambda *_: {"gaps": np.zeros(1)})
        clone(search).fit(X, y)
    predicted = search.fit(X, y).oof_predictions()
    np.testing.assert_array_equal(predicted, plain(search, GaussianNB(), X, y, "predict_proba"))
