"""Trial fits on a few rows respect the data's structure, and are no part of the results."""

import joblib
import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GroupKFold, StratifiedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from tests.search.fakes import Log, Spy, ids, search

N = 15_000
X = np.arange(N).reshape(-1, 1)
y = np.where(np.arange(N) % 1000 == 7, 2, np.arange(N) % 4 == 0)
groups = np.arange(N) // 50
# A sample has at most a quarter of a fold's rows, and these folds have 6,000 to 12,000.
SAMPLE = 4000


class Learner(ClassifierMixin, BaseEstimator):
    """Scores `quality` on a whole fold; on a sample it does as `on_sample` says."""

    def __init__(self, quality=0.0, on_sample=99.0):
        self.quality = quality
        self.on_sample = on_sample

    def fit(self, X, y):
        self.rows_ = ids(X)
        if len(X) < SAMPLE and self.on_sample == "raise":
            raise ValueError("too few rows")
        return self

    def score(self, X, y):
        assert not set(ids(X)).intersection(self.rows_)
        return self.on_sample if len(self.rows_) < SAMPLE else self.quality


def run(families, cv, **params):
    # Threads share the log; a budget that is never reached keeps the clock out of the outcome.
    with joblib.parallel_config(backend="threading"):
        return search(families, cv=cv, time_budget=600, refit=False, error_score="raise").fit(
            X, y, **params
        )


def samples_with(cv, **params):
    """Return the rows of each sample, and those of the training fold that is played first."""
    log = Log()
    fitted = run([make_pipeline(Spy(log), Learner(q)) for q in (0.1, 0.2)], cv, **params)
    training = [train.tolist() for train, _ in cv.split(X, y, **params)]
    samples = [rows for rows in log if rows not in training]
    first = training[fitted.history_[0]["fold"]]
    assert samples
    assert all(len(rows) < SAMPLE and set(rows) < set(first) for rows in samples)
    assert {row["score"] for row in fitted.history_} == {0.1, 0.2}
    assert fitted.n_fits_ > len(fitted.history_)
    return samples, first


def test_samples_keep_the_share_of_each_class():
    for rows in samples_with(StratifiedKFold(2))[0]:
        assert np.mean(y[rows] == 1) == pytest.approx(0.25, abs=0.01)
        assert (y[rows] == 2).sum() >= 2


def test_samples_take_whole_groups_and_every_class():
    for rows in samples_with(GroupKFold(2), groups=groups)[0]:
        assert set(np.bincount(groups[rows])) <= {0, 50}
        assert set(y[rows]) == {0, 1, 2}


def test_samples_take_the_latest_rows_of_a_time_split():
    samples, first = samples_with(TimeSeriesSplit(3, test_size=3000))
    assert all(rows == first[-len(rows) :] for rows in samples)


@pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize("on_sample", ["raise", np.nan, -99.0])
def test_a_bad_sample_never_retires_an_arm(on_sample):
    fitted = run({"quick": Learner(0.1), "late": Learner(0.9, on_sample)}, StratifiedKFold(2))
    assert (fitted.best_name_, fitted.best_score_) == ("late", 0.9)
    assert not any(row["error"] for row in fitted.history_)


def test_a_resumed_search_repeats_no_sample(tmp_path):
    options = {"cv": StratifiedKFold(2), "time_budget": 600, "journal": tmp_path, "refit": False}
    for _ in range(2):
        with joblib.parallel_config(backend="threading"):
            fitted = search([Learner(0.1), Learner(0.2)], **options).fit(X, y)
        assert fitted.n_fits_ - len(fitted.history_) == 4
