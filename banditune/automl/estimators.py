"""`BanditAutoClassifier` and `BanditAutoRegressor`."""

import math
from contextlib import nullcontext
from os import PathLike
from time import monotonic
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs, parallel_config
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.validation import check_is_fitted

from banditune.automl import preparing
from banditune.automl.metric import as_signal
from banditune.automl.search import EnsembleSearch
from banditune.automl.setup import set_up
from banditune.automl.training import Training
from banditune.policies import Policy
from banditune.support.arrays import Floats

# Rows are predicted in batches of this many, which bounds the memory of the features.
BATCH_ROWS = 50_000
# A worker can take seconds to start. The built-in families watch the clock themselves, so up to
# this budget one job does without.
BRIEF_SECONDS = 20

_DOC = """Find, tune and combine models for a raw table, all within one budget.

    Parameters
    ----------
    time_budget : float or None, default=60
        The seconds for all of `fit`.
    scoring : str or callable, default=None
        One metric, as in scikit-learn; by default {metric}.
    families : list of str or dict, default=None
        Names of built-in families, by default all whose library is installed; or estimators with
        their spaces, as `BanditSearchCV` takes them. These get ``X`` unconverted, less the
        dropped columns.
    cv : "auto", int, splitter or iterable, default="auto"
        ``"auto"`` plays as many shuffled folds as suit the data and the budget.
    ensemble : bool, default=True
        If False, one model is kept.
    max_fits : int, default=None
        The most fits to spend, the refits aside. With ``time_budget=None`` and a `random_state`,
        the result is repeatable.
    policy, n_jobs, random_state, journal, verbose
        As in `BanditSearchCV`.

    Attributes
    ----------
    search_ : BanditSearchCV
        The fitted search, with its predictions kept.
    ensemble_ : list of dict
        Each member's ``weight``, ``estimator`` (its family) and ``params``, heaviest first.
    columns_ : dict
        How each column was read: ``"number"``, ``"category"``, ``"date"``, ``"text"`` or
        ``"dropped"``.
    expected_score_ : float
        An estimate of `scoring` on new data, with the luck of all choices taken out.
    n_features_in_, feature_names_in_{classes}
        As in scikit-learn.
    """


class _Automatic(BaseEstimator):
    def __init__(
        self,
        time_budget: float | None = 60,
        scoring: Any = None,
        families: Any = None,
        cv: Any = "auto",
        ensemble: bool = True,
        max_fits: int | None = None,
        policy: str | Policy = "thompson",
        n_jobs: int | None = None,
        random_state: Any = None,
        journal: str | PathLike[str] | None = None,
        verbose: int = 0,
    ) -> None:
        self.time_budget = time_budget
        self.scoring = scoring
        self.families = families
        self.cv = cv
        self.ensemble = ensemble
        self.max_fits = max_fits
        self.policy = policy
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.journal = journal
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, build the ensemble, and fit its members on all the rows.

        Parameters
        ----------
        X : frame, array or list of records, of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            For the scores, and for every model that can take them.
        groups : array-like of shape (n_samples,), default=None
            The rows of a group are never used to predict each other.
        """
        began = monotonic()
        if not isinstance(self.ensemble, bool | np.bool_):
            raise ValueError(f"ensemble must be a bool, got {self.ensemble!r}.")
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        shared = {
            k: v for k, v in self.get_params(False).items() if k not in ("families", "ensemble")
        }
        search = EnsembleSearch({}, keep_predictions=True, **shared)
        options = search._checked_options()
        X = preparing.as_table(X)
        # Weights and groups are handed on here, so no part needs to ask for them.
        with config_context(enable_metadata_routing=False):
            objective, reader, rows = set_up(self, search, options, X, y, sample_weight, groups)
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
            self.search_, self.columns_, self._reader = search, reader.columns_, reader
            self._note_input(X, objective)
            is_brief = (self.time_budget or math.inf) <= BRIEF_SECONDS
            stays = is_brief and objective.is_built_in and effective_n_jobs(self.n_jobs) == 1
            with parallel_config("sequential") if stays else nullcontext():
                self._blend, members, self.expected_score_ = search._run(
                    objective, options, began, rows, X.shape[0], single=not self.ensemble
                )
        self._members = {row: members[row] for row in self._blend.weights}
        if search.best_index_ in members:
            search.best_estimator_ = search._as_estimator(
                members[search.best_index_], reader, objective
            )
            if reader.dropped_ and not objective.is_built_in:
                select = FunctionTransformer(reader.select)
                steps = [("select", select), ("model", search.best_estimator_)]
                search.best_estimator_ = Pipeline(steps)
        results = search.cv_results_
        self.ensemble_ = [
            {"weight": w, "estimator": results["estimator"][row], "params": results["params"][row]}
            for row, w in self._blend.weights.items()
        ]
        return self

    def _note_input(self, X: Any, objective: Training) -> None:
        self.n_features_in_ = X.shape[1]
        if all(isinstance(name, str) for name in self.columns_):
            self.feature_names_in_ = np.array(list(self.columns_), object)
        self._target, self._is_built_in = objective.target, objective.is_built_in
        if is_classifier(self):
            self.classes_ = self._target.classes

    def _respond(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = preparing.as_table(X)
        responses = []
        for start in range(0, X.shape[0], BATCH_ROWS):
            rows = X
            if X.shape[0] > BATCH_ROWS:
                rows = _safe_indexing(X, np.arange(start, min(start + BATCH_ROWS, X.shape[0])))
            rows = self._reader.transform(rows) if self._is_built_in else self._reader.select(rows)
            signals = {
                key: as_signal(member.respond(rows, self._target))
                for key, member in self._members.items()
            }
            responses.append(self._blend.respond(signals, rows))
        return np.concatenate(responses)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_has_names" in state:
            # Pickled by version 0.2, whose reader did not match the columns itself.
            state["_reader"].by_name_ = state.pop("_has_names")
        super().__setstate__(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "ensemble_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        # How far a search gets in its time depends on the machine.
        tags.non_deterministic = self.time_budget is not None
        return tags


class BanditAutoClassifier(ClassifierMixin, _Automatic):
    __doc__ = _DOC.format(metric="the log loss", classes=", classes_")

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's calibrated probabilities, in the order of `classes_`."""
        return self._respond(X)

    def predict(self, X: Any) -> Any:
        """Return each row's class: the likeliest, or the best for a `scoring` on labels."""
        chances = self._respond(X)
        return self.classes_[self._blend.decide(chances)]


class BanditAutoRegressor(RegressorMixin, _Automatic):
    __doc__ = _DOC.format(metric="the root mean squared error", classes="")

    def predict(self, X: Any) -> Floats:
        """Return each row's quantity."""
        return self._respond(X)
