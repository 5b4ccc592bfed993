"""Tiny estimators that score, fail and record on cue."""

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin

from banditune import BanditSearchCV

# Each row holds its own number, so a model can tell which rows it was given.
X = np.arange(60.0).reshape(-1, 1)
y = np.arange(60.0) % 7
ROWS_PER_FOLD = 12


class Log(list):
    """A list that clones share."""

    def __deepcopy__(self, memo):
        return self

    def __sklearn_clone__(self):
        return self

    def __reduce__(self):
        return Log, ()

    def __repr__(self):
        # Its entries hold estimators that hold it.
        return f"Log of {len(self)}"


def ids(rows):
    return np.asarray(rows)[:, 0].astype(int).tolist()


class Scripted(RegressorMixin, BaseEstimator):
    """Scores `quality` less the squared distance of (a, b) from a peak, plus fold and noise.

    `cues` maps one of five folds to a score, or to "raise". Arms with `a` above `fragile` fail on
    one fold.
    """

    def __init__(self, quality=0.0, a=0.3, b=0.7, noise=0.0, cues=None, fragile=9.0, log=None):
        self.quality = quality
        self.a = a
        self.b = b
        self.noise = noise
        self.cues = cues
        self.fragile = fragile
        self.log = log

    def fit(self, X, y=None, sample_weight=None, state=None):
        if self.log is not None:
            self.log.append({"rows": ids(X), "weights": sample_weight, "state": state, "by": self})
        unseen = set(range(60)).difference(ids(X))
        self.cue_ = (self.cues or {}).get(min(unseen) // ROWS_PER_FOLD) if unseen else None
        breaks = self.a > self.fragile and int(self.a * 1e4) % 60 in unseen
        if self.cue_ == "raise" or breaks:
            raise ZeroDivisionError("told to fail")
        return self

    def predict(self, X):
        return np.full(len(X), self.quality)

    def score(self, X, y=None, sample_weight=None):
        if self.cue_ is not None:
            return self.cue_
        first = ids(X)[0]
        rng = np.random.default_rng(abs(hash((self.quality, self.a, self.b, first))))
        level = self.quality - (self.a - 0.3) ** 2 - (self.b - 0.7) ** 2
        return level + self.noise * (3 * np.sin(first) + rng.standard_normal())


class Spy(TransformerMixin, BaseEstimator):
    """Passes rows on as they are, and logs the numbers of those that it is fitted on."""

    def __init__(self, log=None, tag=0):
        self.log = log
        self.tag = tag

    def fit(self, X, y=None):
        self.log.append(ids(X))
        self.fitted_ = True
        return self

    def transform(self, X):
        return X


def qualities(n):
    return {"quality": np.linspace(0, 1, n).tolist()}


def search(estimators, space=None, **options):
    return BanditSearchCV(estimators, space, **{"random_state": 0} | options)


def pulls(fitted):
    """What was decided and scored, without the clock."""
    params = fitted.cv_results_["params"]
    return [(params[r["arm"]], r["fold"], repr(r["score"])) for r in fitted.history_]
