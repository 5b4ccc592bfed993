"""Lets a fitted search stand in for its winner."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from sklearn import get_config
from sklearn.base import MetaEstimatorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from banditune.objectives.cv.problem import build_router
from banditune.search.spellings import Parameters
from banditune.space.families import list_families, representative


def _winner_has(name: str) -> Callable[[Delegating], bool]:
    def check(search: Delegating) -> bool:
        search._require_refit(name)
        # Before the fit, any family may yet win.
        for model in [search.best_estimator_] if search._has_winner() else search._families():
            getattr(model, name)
        return True

    return check


def _delegate(name: str) -> Any:
    def method(self: Delegating, X: Any) -> Any:
        return getattr(self._winner(), name)(X)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"Call ``{name}`` on `best_estimator_`."
    return available_if(_winner_has(name))(method)


def _attribute(name: str) -> Any:
    def read(self: Delegating) -> Any:
        self._require_refit(name)
        return getattr(self.best_estimator_, name)

    return property(read, doc=f"The ``{name}`` of `best_estimator_`.")


class Delegating(MetaEstimatorMixin, Parameters):
    """The half of a search that scikit-learn sees as an ordinary estimator."""

    scoring: Any
    cv: Any
    refit: Any
    best_estimator_: Any
    scorer_: Any
    _metric: str
    _family_index: int

    predict = _delegate("predict")
    predict_proba = _delegate("predict_proba")
    predict_log_proba = _delegate("predict_log_proba")
    decision_function = _delegate("decision_function")
    score_samples = _delegate("score_samples")
    transform = _delegate("transform")
    inverse_transform = _delegate("inverse_transform")

    classes_ = _attribute("classes_")
    n_features_in_ = _attribute("n_features_in_")
    feature_names_in_ = _attribute("feature_names_in_")

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """Score `best_estimator_` by the metric that steered the search.

        `params`, such as ``sample_weight``, go to the scorer.
        """
        self._require_refit("score")
        winner = self._winner()
        scorer = self.scorer_[self._metric] if isinstance(self.scorer_, dict) else self.scorer_
        if params and get_config()["enable_metadata_routing"]:
            routes = process_routing(self, "score", **params)
            params = routes[f"scorer{self._family_index}"]["score"]
            # Several metrics divide the metadata among them, each taking what it asked for.
            scorer = check_scoring(winner, self.scorer_)
        score = scorer(winner, X, y, **params)
        return score[self._metric] if isinstance(score, dict) else score

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router that takes metadata to the splitter, the families and the scorer."""
        return build_router(type(self).__name__, self._families(), self.scoring, self.cv)

    def _sk_visual_block_(self) -> Any:
        # The diagram shows the winner, or before a fit the estimator, as scikit-learn's does.
        return GridSearchCV._sk_visual_block_(self)

    def __sklearn_is_fitted__(self) -> bool:
        return self._has_winner() if self.refit else hasattr(self, "best_index_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        usable = [m for m in self._families() if hasattr(m, "fit") and not isinstance(m, type)]
        if not (families := [get_tags(model) for model in usable]):
            return tags
        typical = get_tags(representative(usable))
        for name in ("estimator_type", "classifier_tags", "regressor_tags", "transformer_tags"):
            setattr(tags, name, deepcopy(getattr(typical, name)))
        for name in ("pairwise", "sparse", "allow_nan"):
            setattr(tags.input_tags, name, all(getattr(t.input_tags, name) for t in families))
        return tags

    def _families(self) -> list[Any]:
        return [estimator for _, estimator, _ in list_families(self.estimators)]

    def _winner(self) -> Any:
        # The check reads the tags of every family, which no prediction should wait for.
        if not self._has_winner():
            check_is_fitted(self)
        return self.best_estimator_

    def _has_winner(self) -> bool:
        return "best_estimator_" in vars(self)

    def _require_refit(self, name: str) -> None:
        if not self.refit:
            raise AttributeError(
                f"{name} needs a fitted winner, and this search has refit=False. Pass refit=True, "
                "or fit an estimator with best_params_ yourself."
            )
