"""Everything that a fit needs, checked once before the search starts."""

from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any

from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from banditune.fitting.folds import Folds, Rows, count_rows
from banditune.fitting.scoring import Scoring
from banditune.space.families import Branch, final_step

WEIGHTS = "sample_weight"


@dataclass(frozen=True)
class Problem:
    """The branches, the data with its splits, the scorer, and each family's metadata."""

    branches: list[Branch]
    folds: Folds
    scoring: Scoring
    fit_params: dict[str, dict[str, Any]]
    score_params: dict[str, dict[str, Any]]
    routed: bool

    def params_for(self, family: str, model: Any, rows: Rows | None = None) -> dict[str, Any]:
        """Return fresh fit parameters for `rows`, with plain weights sent to the final step."""
        params = self.folds.select(self.fit_params[family], rows)
        if WEIGHTS in params and not self.routed:
            params[final_step(model)[0] + WEIGHTS] = params.pop(WEIGHTS)
        return params


def fit_model(model: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
    """Fit, leaving out a `y` that is None, which an unsupervised model need not accept."""
    model.fit(*((X,) if y is None else (X, y)), **params)


def build_router(owner: str, estimators: list[Any], scoring: Any, cv: Any) -> MetadataRouter:
    """Route metadata to the splitter, and to each family's estimator and scorer."""
    router = MetadataRouter(owner=owner)
    router.add(splitter=cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
    fitting = MethodMapping().add(caller="fit", callee="fit")
    scores = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
    for index, estimator in enumerate(estimators):
        router.add(method_mapping=fitting, **{f"estimator{index}": estimator})
        router.add(method_mapping=scores, **{f"scorer{index}": check_scoring(estimator, scoring)})
    return router


def prepare(
    branches: list[Branch],
    X: Any,
    y: Any,
    params: dict[str, Any],
    *,
    cv: Any = None,
    scoring: Any = None,
    refit: Any = True,
) -> Problem:
    """Check the arguments of `fit`, route the metadata and draw the splits."""
    X, y = indexable(X, y)
    families = {branch.family: branch.estimator for branch in branches}
    first = branches[0].typical
    if y is None and get_tags(first).target_tags.required:
        raise ValueError(f"{branches[0].family} requires y to be passed, but the target y is None.")
    routed = get_config()["enable_metadata_routing"]
    groups = params.get("groups")
    weighted = not routed and params.get(WEIGHTS) is not None
    scorer = Scoring(first, scoring, refit, weighted=weighted)
    if routed and params:
        router = build_router("BanditSearchCV", list(families.values()), scoring, cv)
        routes = process_routing(router, "fit", **params)
        split_params = routes["splitter"]["split"]
        fit_params = {f: routes[f"estimator{i}"]["fit"] for i, f in enumerate(families)}
        score_params = {f: routes[f"scorer{i}"]["score"] for i, f in enumerate(families)}
    else:
        if weighted:
            _check_weights(branches, params[WEIGHTS], X)
        weights = {WEIGHTS: params[WEIGHTS]} if weighted else {}
        others = {k: v for k, v in params.items() if k not in ("groups", WEIGHTS)}
        split_params = {} if routed else {"groups": groups}
        fit_params = dict.fromkeys(families, others | weights)
        score_params = dict.fromkeys(families, weights)
    classify = is_classifier(branches[0].estimator)
    splits = list(check_cv(cv, y, classifier=classify).split(X, y, **split_params))
    folds = Folds(X, y, splits, split_params.get("groups"), classify=classify and y is not None)
    return Problem(branches, folds, scorer, fit_params, score_params, routed)


def _check_weights(branches: list[Branch], weights: Any, X: Any) -> None:
    if count_rows(weights) not in (None, count_rows(X)):
        raise ValueError(
            f"sample_weight has {count_rows(weights)} entries for {count_rows(X)} rows of X. "
            "Pass one weight a row."
        )
    for branch in branches:
        for variant in branch.variants():
            last = final_step(variant)[1]
            if hasattr(last, "fit") and not any(
                parameter.name == WEIGHTS or parameter.kind is Parameter.VAR_KEYWORD
                for parameter in signature(last.fit).parameters.values()
            ):
                raise ValueError(
                    f"The family {branch.family!r} cannot take sample_weight: "
                    f"{type(last).__name__}.fit has no such argument. Drop it, or the weights."
                )
