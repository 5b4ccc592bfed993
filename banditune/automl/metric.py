"""The user's metric as a function of predictions, and the smooth loss that stands in for it."""

import re
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from banditune.estimators.adapter import copy_with
from banditune.objectives.cv.auto import FOLDS
from banditune.objectives.cv.keeping import ReplayClassifier, ReplayRegressor
from banditune.objectives.cv.scoring import SINGLE, Scoring, _takes_weights, is_multimetric
from banditune.support.arrays import Floats, Ints
from banditune.support.warning import warn

LOG_LOSS, RMSE = "neg_log_loss", "neg_root_mean_squared_error"
# The metrics that order models as the squared error does.
SQUARED = (RMSE, "neg_mean_squared_error", "r2", "explained_variance")
# The named metrics that take the label 1 for the positive class.
ONE_SIDED = ("f1", "precision", "recall", "jaccard", "average_precision")
# The named metrics of quantities, which take classes at their values.
OF_QUANTITIES = re.compile("error|deviance|r2|variance")
# A scorer is probed on about this many rows, so that one row changes it almost linearly.
PROBED_ROWS = 200
# Pricing the decisions takes a call of the scorer for each pair of classes, so there is a limit.
MOST_PRICED = 32
# A scorer's asymmetry is probed with errors of this share of the target's standard deviation.
PROBED_ERROR = 0.1
# Quantile levels are told apart to one part in this many. No floor is a smaller part of the mean.
FINENESS = 1000
# The level of a metric that prices both sides alike.
MEDIAN = 0.5


class Metric:
    """Scores predictions for some of the rows.

    A *response* is what a model gives: an array of shape (n_rows, n_classes) of probabilities, or
    of shape (n_rows,) of quantities. Ensembles average *signals*: the logarithms of the former,
    with the rows last, or the latter.

    Attributes
    ----------
    on_labels : bool
        Whether the metric judges predicted classes, and so depends on a decision rule.
    floor : float
        The least quantity to predict, for a metric that refuses negative ones.
    is_quick : bool
        Whether `losses` is a formula, rather than a call of the scorer for each candidate.
        Otherwise the metric is one of quantities, and predictions get a margin.
    level : float
        The cost of predicting too little, as a share of that and the cost of predicting too much.
        For the pinball loss it is the quantile.
    gains : ndarray of shape (n_classes, n_classes) or None
        What each decision (a column) earns for each true class, if the metric may price them.
    """

    def __init__(self, scoring: Any, X: Any, y: Any, classes: Any, weights: Floats | None) -> None:
        """`y` holds positions in `classes`, or quantities if that is None."""
        if is_multimetric(scoring) or isinstance(scoring, set):
            raise ValueError(
                f"scoring must be one metric, by name or as a scorer; got {scoring!r}."
            )
        self.scoring = scoring or (RMSE if classes is None else LOG_LOSS)
        self.y, self.weights = y, weights
        self.n_classes = 0 if classes is None else len(classes)
        self._labels: Any = self._labels_for_scorer(classes) if self.n_classes else None
        stand_in = (ReplayClassifier if self.n_classes else ReplayRegressor)({})
        self._scoring = Scoring([stand_in], self.scoring, True, weighted=weights is not None)
        self._X = None if self._scoring.sees_only_predictions else X
        self.is_quick = bool(self.n_classes) or self.scoring in SQUARED
        # A trial on some rows of each class shows an unusable scorer before any fit.
        firsts = np.unique(y, return_index=True)[1] if self.n_classes else np.zeros(0, int)
        rows = np.union1d(firsts, np.arange(0, len(y), len(y) // PROBED_ROWS + 1))
        # These rows' own weights could all be 0, or make one class's errors seem dearer.
        probe = copy_with(self, weights=None if weights is None else np.ones(len(y)))
        perfect = (
            np.eye(self.n_classes)[y[rows]] if self.n_classes else y[rows] + np.finfo(float).eps
        )
        model = self._replay(perfect)
        probe._call(model, rows)
        self.floor = probe.floor = -np.inf
        if not self.is_quick and y.min() >= 0:
            try:
                probe._call(self._replay(-2 - perfect), rows)
            except ValueError:
                self.floor = probe.floor = max(y.min(), y.mean() / FINENESS)
        self.on_labels = bool(self.n_classes) and model.asked_ == "predict"
        self.needs_only_counts = self._X is None and _takes_weights(self._scoring.scorers[SINGLE])
        self.level = MEDIAN if self.is_quick else probe._measure_level(rows)
        may_price = not isinstance(self.scoring, str) or OF_QUANTITIES.search(self.scoring)
        is_priced = may_price and self.on_labels and self.n_classes <= MOST_PRICED
        self.gains = probe._measure_gains(rows) if is_priced else None

    @property
    def has_rule(self) -> bool:
        """Whether a prediction is decided from a model's response, which alone scores worse."""
        return self.on_labels or not self.is_quick

    def _measure_level(self, rows: Ints) -> float:
        """Miss every row by a little, on one side and then on the other."""
        y, step = self.y[rows], PROBED_ERROR * self.y.std()
        under, over = (self.loss(y + move, rows) - self.loss(y, rows) for move in (-step, step))
        if not (0 < under < np.inf and 0 < over < np.inf):
            return MEDIAN
        return float(np.clip(round(FINENESS * under / (under + over)), 1, FINENESS - 1) / FINENESS)

    def _measure_gains(self, rows: Ints) -> Floats:
        """Try each decision on one row of each class, and note the score."""
        firsts = np.unique(self.y[rows], return_index=True)[1]
        # Half of the rows are wrong, since the root of an error is far from linear near zero.
        others = (self.y[rows] + np.arange(len(rows)) % 2) % self.n_classes
        chances, gains = np.eye(self.n_classes)[others], np.zeros((self.n_classes,) * 2)
        for truth, decision in np.ndindex(gains.shape):
            decided = others.copy()
            decided[firsts[truth]] = decision
            gains[truth, decision] = self.score(chances, rows, decided)
        return gains - gains.diagonal()[:, None]

    def _labels_for_scorer(self, classes: Any) -> Any:
        if not isinstance(self.scoring, str):
            return classes
        if OF_QUANTITIES.search(self.scoring):
            try:
                return classes.astype(float)
            except TypeError, ValueError:
                raise ValueError(
                    f"scoring={self.scoring!r} needs classes that are numbers, and y has "
                    f"{classes.tolist()[:5]}. Map each class to a number, or score by 'accuracy'."
                ) from None
        # The other named metrics are quicker on numbers, and most ignore the classes' names.
        numbers = np.arange(len(classes))
        if self.scoring not in ONE_SIDED or len(classes) != 2:
            return numbers
        if 1 in classes.tolist():
            return (classes == 1).astype(int)
        positive = 1 - np.bincount(self.y).argmax()
        warn(
            f"scoring={self.scoring!r} takes the rarer class, {classes.tolist()[positive]!r}, as "
            "the positive one. To choose it yourself, pass make_scorer(..., pos_label=...)."
        )
        return (numbers == positive).astype(int)

    def of(self, rows: Ints) -> Self:
        """Return the metric of a table that has only these rows."""
        X, weights = (a if a is None else _safe_indexing(a, rows) for a in (self._X, self.weights))
        narrowed: Self = copy_with(self, y=self.y[rows], weights=weights, _X=X)
        return narrowed

    def strata(self) -> Ints | None:
        """Return the classes to spread over the folds.

        Where the metric can do without a class, one with fewer rows than folds must not bring
        the folds down to its number, and so joins the commonest.
        """
        if not self.n_classes:
            return None
        counts = np.bincount(self.y)
        can_lack = self.scoring == LOG_LOSS or (self.on_labels and self.n_classes > 2)
        return np.where(can_lack & (counts[self.y] < FOLDS), counts.argmax(), self.y)

    def score(self, response: Floats, rows: Ints, decided: Ints | None = None) -> float:
        """Return the user's metric. The classes `decided` on default to the likeliest."""
        if self.scoring == LOG_LOSS:
            chances = response[np.arange(len(rows)), self.y[rows]]
            return float(self.mean(np.log(np.maximum(chances, np.finfo(float).eps)), rows))
        if self.scoring == RMSE and not self.n_classes:
            return -float(self.losses(response, rows))
        return self._call(self._replay(response, decided), rows)

    def score_counts(self, counts: Floats) -> float:
        """Return the metric of a confusion matrix, if it `needs_only_counts`. Truth is the row."""
        truth, decided = np.nonzero(counts)
        model = ReplayClassifier({"predict": self._labels[decided]}, self._labels)
        scorer, weights = self._scoring.scorers[SINGLE], counts[truth, decided]
        return float(scorer(model, truth, self._labels[truth], sample_weight=weights))

    def losses(self, signals: NDArray[Any], rows: Ints) -> Any:
        """Return the loss of a signal, or of each along the first axis.

        For classes it is the log loss, which is steadier than any metric on ranks or labels, and
        serves them all. Quantities are judged as they are or, if that is better, shifted to the
        metric's `level`, since they are yet to get their margin.
        """
        if self.n_classes:
            signals = signals - signals.max(axis=-2, keepdims=True)
            truths = signals[..., self.y[rows], np.arange(len(rows))]
            return self.mean(np.log(np.exp(signals).sum(axis=-2)) - truths, rows)
        if self.is_quick:
            return np.sqrt(self.mean((signals - self.y[rows]) ** 2, rows))
        losses = np.apply_along_axis(self.loss, -1, signals, rows)
        if self.level == MEDIAN:
            return losses
        shifts = np.quantile(self.y[rows] - signals, self.level, axis=-1, keepdims=True)
        return np.minimum(losses, np.apply_along_axis(self.loss, -1, signals + shifts, rows))

    def loss(self, quantities: Floats, rows: Ints) -> float:
        """Return minus the score of quantities, or infinity where the scorer has none."""
        try:
            score = self.score(np.maximum(quantities, self.floor), rows)
        except ValueError:
            # A shift can take them out of the scorer's range.
            return np.inf
        return np.inf if np.isnan(score) else -score

    def mean(self, values: NDArray[Any], rows: Ints) -> Any:
        """Return the weighted mean along the last axis."""
        if self.weights is None:
            return values.mean(axis=-1, dtype=float)
        return values @ (self.weights[rows] / self.weights[rows].sum())

    def _replay(self, response: Floats, decided: Ints | None = None) -> Any:
        if not self.n_classes:
            return ReplayRegressor({"predict": response})
        labels = self._labels[response.argmax(axis=1) if decided is None else decided]
        return ReplayClassifier({"predict": labels, "predict_proba": response}, self._labels)

    def _call(self, model: Any, rows: Ints) -> float:
        y = self._labels[self.y[rows]] if self.n_classes else self.y[rows]
        params = {} if self.weights is None else {"sample_weight": self.weights[rows]}
        X = rows if self._X is None else _safe_indexing(self._X, rows)
        # A metric warns of each model that never predicts some class, which its score shows anyway.
        with warnings.catch_warnings(action="ignore"):
            return next(iter(self._scoring(model, lambda: X, y, params, strict=True)[0].values()))


def as_signal(response: NDArray[Any]) -> NDArray[Any]:
    """Return the signal of a response."""
    return response if response.ndim == 1 else np.log(response.T, order="C")
