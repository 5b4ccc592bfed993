"""A single model together with the step that turns its output into the best prediction."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from banditune.automl.blending import Blend
from banditune.automl.metric import as_signal
from banditune.automl.training import Member, Target
from banditune.estimators.adapter import copy_with
from banditune.support.arrays import Floats


class Decided:
    """An `estimator` with the calibration, decision rule or margin that a search found for it.

    Parameters, attributes and a pipeline's steps are those of `estimator`. A clone keeps the rule,
    and `fit` trains only the estimator, since the rule takes out-of-fold predictions to find.
    """

    def __init__(self, estimator: Any, blend: Blend, target: Target, *, is_built_in: bool) -> None:
        self.estimator, self._blend, self._target = estimator, blend, target
        self._is_built_in, self._is_fitted = is_built_in, True

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Fit the estimator again, and keep the rule."""
        classes = self._target.classes
        if classes is not None and set(np.ravel(y).tolist()) != set(classes.tolist()):
            raise ValueError(
                f"The decision rule is for the classes {classes.tolist()}, and y has others. Fit "
                "the automatic estimator again, or this model's `estimator`, which has no rule."
            )
        # The ensemble may hold the same fitted model, which must stay as it is.
        self.estimator, self._is_fitted = clone(self.estimator), True
        self.estimator.fit(X, y, **params)
        return self

    def predict(self, X: Any) -> Any:
        """Return each row's class or quantity."""
        response, classes = self._respond(X), self._target.classes
        return response if classes is None else classes[self._blend.decide(response)]

    @available_if(lambda self: self._target.classes is not None)
    def predict_proba(self, X: Any) -> Floats:
        """Return each row's calibrated probabilities."""
        return self._respond(X)

    @available_if(lambda self: self._target.classes is not None)
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithms of `predict_proba`."""
        return np.log(self._respond(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy or R²."""
        metric = r2_score if self._target.classes is None else accuracy_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def set_params(self, **params: Any) -> Self:
        """Set the estimator's parameters."""
        self.estimator.set_params(**params)
        return self

    def _respond(self, X: Any) -> Floats:
        check_is_fitted(self)
        member, [key] = Member(self.estimator), self._blend.weights
        if self._is_built_in:
            reader, encoder, model = self.estimator
            member, X = Member(model, encoder), reader.transform(X)
        return self._blend.respond({key: as_signal(member.respond(X, self._target))}, X)

    def __getattr__(self, name: str) -> Any:
        # Unpickling asks for private names before there is an estimator.
        if name.startswith("_") or name == "estimator":
            raise AttributeError(name)
        return getattr(self.estimator, name)

    def __getitem__(self, key: Any) -> Any:
        return self.estimator[key]

    def __sklearn_clone__(self) -> Any:
        return copy_with(self, estimator=clone(self.estimator), _is_fitted=False)

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def __repr__(self) -> str:
        return f"Decided({self.estimator!r})"
