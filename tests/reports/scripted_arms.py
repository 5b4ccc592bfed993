"""Searches whose every score is written down in advance."""

import warnings

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import FitFailedWarning

from banditune import BanditSearchCV

WINNER = (0.90, 0.92, 0.88, 0.91, 0.89)


class Scripted(BaseEstimator):
    """Scores `scores[k] + shift` on fold k, and fails where the script holds None."""

    def __init__(self, scores=WINNER, shift=0.0, other=None):
        self.scores = scores
        self.shift = shift
        self.other = other

    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def score(self, X, y=None):
        return self.scores[int(X[0, 0])] + self.shift


def run(estimators, space=None, n_splits=5, **options):
    """Fit a search in which fold k tests row k, and trains on four times as many rows."""
    X = np.arange(n_splits + 4.0)[:, None]
    cv = [(np.arange(n_splits, n_splits + 4), np.array([k])) for k in range(n_splits)]
    options = {"policy": "uniform", "random_state": 0} | options
    search = BanditSearchCV(estimators, space, cv=cv, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitFailedWarning)
        try:
            return search.fit(X)
        except KeyboardInterrupt:
            return search


def race(scripts, **options):
    """Run one named arm for each script."""
    return run({name: Scripted(tuple(scores)) for name, scores in scripts.items()}, **options)


def crowd(n_arms=60, **options):
    """Race many arms, most of which are paused after one fold."""
    shifts = (-np.arange(n_arms) / 100).tolist()
    return run(Scripted(), {"shift": shifts}, policy="thompson", **options)


def interrupted():
    """Return a search that was interrupted at its first pull, so that it has no winner."""

    def interrupt(row):
        raise KeyboardInterrupt

    return crowd(callback=interrupt)
