"""From the `scoring` argument to named numbers."""

import math
import traceback
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import check_scoring, get_scorer, get_scorer_names

from banditune.space.families import final_step
from banditune.support.messages import suggest
from banditune.support.signatures import signature
from banditune.support.warning import warn

SINGLE = "score"
# What `make_scorer` returns. These see a model only through its predictions.
_METRIC_SCORER = type(get_scorer("accuracy"))
# The `score` methods that are known to do the same.
_METRIC_METHODS = (ClassifierMixin.score, RegressorMixin.score)


class ScoringError(ValueError):
    """The scorer is unusable, which is no fault of any one arm."""


def is_multimetric(scoring: Any) -> bool:
    """Whether `scoring` lists several metrics."""
    return isinstance(scoring, list | tuple | Mapping)


def named_scorers(estimator: Any, scoring: Any) -> dict[str, Any]:
    """Return a scorer for each metric, in the order listed."""
    if isinstance(scoring, set):
        raise ValueError("scoring must be a list, not a set: the first metric steers the search.")
    if not is_multimetric(scoring):
        given = {SINGLE: scoring}
    else:
        given = dict(scoring) if isinstance(scoring, Mapping) else {s: s for s in scoring}
    for metric in given.values():
        if isinstance(metric, str) and metric not in (names := get_scorer_names()):
            raise ValueError(f"Unknown scoring {metric!r}. {suggest(metric, names)}")
    if is_multimetric(scoring):
        check_scoring(estimator, scoring)
    return {name: check_scoring(estimator, metric) for name, metric in given.items()}


def steering_metric(names: list[str], refit: Any) -> str:
    """Return the metric that `refit` names, or else the first."""
    if not isinstance(refit, str) or names == [SINGLE]:
        return names[0]
    if refit not in names:
        raise ScoringError(f"refit={refit!r} is not one of the metrics. {suggest(refit, names)}")
    return refit


class Scoring:
    """Scores fitted models by every metric asked for.

    Attributes
    ----------
    scorers : dict
        A scorer for each metric.
    sees_only_predictions : bool
        Whether a pipeline's final step, given transformed rows, would get the pipeline's score.
    """

    def __init__(self, estimators: list[Any], scoring: Any, refit: Any, *, weighted: bool) -> None:
        estimator = estimators[0]
        self.scorers = named_scorers(estimator, scoring)
        checked = list(self.scorers.items())
        if scoring is None:
            # Each model scores itself, and scores compare only if all are weighted or none is.
            kinds = {type(final_step(model)[1]): model for model in estimators}
            checked = [(SINGLE, check_scoring(model)) for model in kinds.values()]
        self.given, self.refit = scoring, refit
        steering_metric(list(self.scorers), refit)
        self.sees_only_predictions = scoring is None or all(
            type(scorer) is _METRIC_SCORER for scorer in self.scorers.values()
        )
        self._unweighted = {
            name: scorer for name, scorer in checked if weighted and not _takes_weights(scorer)
        }
        for scorer in self._unweighted.values():
            warn(
                f"The scorer {scorer!r} does not support sample_weight, so models are fitted "
                "with weights but scored without."
            )
        # One call for all metrics predicts once, but cannot give weights to plain functions.
        together = is_multimetric(scoring) and not weighted
        self._calls = (
            {SINGLE: check_scoring(estimator, self.scorers, raise_exc=False)}
            if together
            else self.scorers
        )

    def only_predicts_with(self, model: Any) -> bool:
        """Whether scoring reads only a model's predictions. Its own `score` may read more."""
        if self.given is None:
            return getattr(type(final_step(model)[1]), "score", None) in _METRIC_METHODS
        return self.sees_only_predictions

    def __call__(
        self, model: Any, load: Callable[[], Any], y: Any, params: dict[str, Any], *, strict: bool
    ) -> tuple[dict[str, float], dict[str, str]]:
        """Return each metric's score and, for those that failed, the traceback.

        `load` gives the rows afresh for each scorer, since a model may write to its input.
        """
        results: dict[str, Any] = {}
        for name, scorer in (self.scorers if strict and not params else self._calls).items():
            data = (load(),) if y is None else (load(), y)
            try:
                result = scorer(model, *data, **({} if name in self._unweighted else params))
            except Exception:
                if strict:
                    raise
                result = traceback.format_exc()
            if isinstance(result, dict) and not result:
                raise ScoringError("scoring returned an empty dict. Return at least one metric.")
            results |= result if isinstance(result, dict) else {name: result}
        errors = {n: r for n, r in results.items() if isinstance(r, str) and "Traceback" in r}
        if strict and errors:
            raise ValueError(f"Scoring failed:\n{next(iter(errors.values()))}")
        return {n: math.nan if n in errors else _number(r) for n, r in results.items()}, errors


def _takes_weights(scorer: Any) -> bool:
    # scikit-learn's own scorers all have the argument; only this tells if their metric does.
    if hasattr(scorer, "_accept_sample_weight"):
        return bool(scorer._accept_sample_weight())
    return "sample_weight" in signature(scorer).parameters


def _number(score: Any) -> float:
    if getattr(score, "size", None) == 1:
        score = score.item()
    if not isinstance(score, Real):
        raise ScoringError(f"scoring must return a number, got {score!r}.")
    return float(score)
