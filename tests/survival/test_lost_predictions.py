"""Losing the file of kept predictions changes no result."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB

from banditune import BanditAutoClassifier, BanditSearchCV

pytestmark = pytest.mark.filterwarnings("error:.*(starts over|damaged or gone)")
X, y = make_classification(90, n_features=6, flip_y=0.3, random_state=0)
DAMAGES = {
    "deleted": lambda path: path.unlink(),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:1501]),
    "overwritten": lambda path: path.write_bytes(bytes(900) + path.read_bytes()[900:]),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_every_arms_predictions_come_back_and_are_saved_again(damage, tmp_path):
    smoothings, options = [1e-3, 1, 10], {"policy": "uniform", "keep_predictions": True, "cv": 3}
    search = BanditSearchCV(
        GaussianNB(), {"var_smoothing": smoothings}, journal=tmp_path, **options
    )
    history = search.fit(X, y).history_
    DAMAGES[damage](next(tmp_path.glob("*.kept")))
    with pytest.warns(UserWarning, match="damaged or gone"):
        search.fit(X, y)
    for _ in range(2):
        assert search.history_ == history
        for arm, smoothing in enumerate(smoothings):
            model = GaussianNB(var_smoothing=smoothing)
            expected = cross_val_predict(model, X, y, cv=3, method="predict_proba")
            np.testing.assert_array_equal(search.oof_predictions(arm), expected)
        search.fit(X, y)


def test_a_search_that_keeps_none_misses_none(tmp_path):
    search = BanditSearchCV([GaussianNB()], keep_predictions=True, journal=tmp_path).fit(X, y)
    next(tmp_path.glob("*.kept")).unlink()
    search.set_params(keep_predictions=False).fit(X, y)


@pytest.mark.parametrize(
    ("damage", "families"),
    [("deleted", ["linear", "neighbours", "svm"]), ("truncated", ["catboost", "linear"])],
    ids=["deleted", "truncated, with catboost"],
)
def test_an_ensemble_stays_the_same(damage, families, tmp_path):
    options = {"time_budget": None, "max_fits": 8, "cv": 2, "random_state": 0}
    model = BanditAutoClassifier(families=families, journal=tmp_path, **options).fit(X, y)
    chances, score = model.predict_proba(X), model.expected_score_
    DAMAGES[damage](next(tmp_path.glob("*.kept")))
    with pytest.warns(UserWarning, match="damaged or gone"):
        model.fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X), chances)
    assert model.expected_score_ == score


def test_fits_that_ended_at_their_peak_are_checked_there(tmp_path):
    options = {"time_budget": 600, "max_fits": 4, "cv": 2, "random_state": 0}
    model = BanditAutoClassifier(families=["mlp"], journal=tmp_path, **options)
    history = model.fit(X, y).search_.history_
    assert "unreached" in next(tmp_path.glob("*.jsonl")).read_text()
    assert model.fit(X, y).search_.history_ == history
