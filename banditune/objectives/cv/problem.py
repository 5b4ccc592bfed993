"""Everything that a fit needs, checked once before the search starts."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from banditune.estimators.adapter import WEIGHTS, Sample
from banditune.estimators.registry import REGISTERED, Adapters
from banditune.estimators.wrappers import Unwrapped
from banditune.objectives.cv.auto import choose_splitter
from banditune.objectives.cv.early_stopping import VALIDATION_PARAMS
from banditune.objectives.cv.folds import Folds, copy_if_possible
from banditune.objectives.cv.scoring import Scoring
from banditune.space.families import Branch, representative, takes
from banditune.support.arrays import Ints, count_rows
from banditune.support.warning import warn
from banditune.tables.sharing import share_formats


class Drawn(NamedTuple):
    """An earlier search's splitter, with its splits unless it draws the same ones every time."""

    splitter: Any
    splits: list[tuple[Ints, Ints]] | None


@dataclass(frozen=True)
class Problem:
    """The branches, the data with its splits, the scorer, and each family's metadata.

    `patience` is the search's ``early_stopping_rounds``. `given` holds the branches as they were
    before `share_formats`. `adapters` takes the user's registered ones along to the workers.
    """

    branches: list[Branch]
    folds: Folds
    scoring: Scoring
    fit_params: dict[str, dict[str, Any]]
    score_params: dict[str, dict[str, Any]]
    routed: bool
    given: list[Branch]
    splitter: Any
    patience: int | None = None
    adapters: Adapters = field(default_factory=REGISTERED.copy)

    def params_for(self, family: str, model: Any, rows: Ints | None = None) -> dict[str, Any]:
        """Return fresh fit parameters for `rows`, with plain weights sent to the final step."""
        params = self.folds.select(self.fit_params[family], rows)
        if WEIGHTS in params and not self.routed:
            params[Unwrapped(model).fit_prefix + WEIGHTS] = params.pop(WEIGHTS)
        return params

    def final_params_for(self, family: str, model: Any, rows: Ints) -> dict[str, Any]:
        """Return those of `params_for` that reach the final step, under the names it knows."""
        params = {k: v for k, v in self.params_for(family, model, rows).items() if v is not None}
        prefix = (parts := Unwrapped(model)).fit_prefix
        if not self.routed:
            return {k.removeprefix(prefix): v for k, v in params.items() if k.startswith(prefix)}
        # The outermost part that is no router asks for them.
        routings = map(get_routing_for_object, [*parts.wrappers, parts.core])
        requests = next(r for r in routings if not isinstance(r, MetadataRouter)).fit.requests
        keys = {name: name if alias is True else alias for name, alias in requests.items()}
        return {name: params[key] for name, key in keys.items() if key in params}

    def fix_rounds(self, family: str, model: Any, rounds: int) -> None:
        """Make an unfitted booster play exactly `rounds` when it is fitted on all rows."""

        def load() -> Sample:
            X, y, spare = copy_if_possible((self.folds.X, self.folds.y, model))
            return Unwrapped(spare).fit_wrappers(Sample(X, y, self.params_for(family, model)))

        parts = Unwrapped(model, self.adapters)
        parts.adapter.set_rounds(parts.core, rounds, load)


def fit_model(model: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
    """Fit, leaving out a `y` that is None, which an unsupervised model need not accept."""
    model.fit(*((X,) if y is None else (X, y)), **params)


def build_router(owner: str, estimators: list[Any], scoring: Any, cv: Any) -> MetadataRouter:
    """Route metadata to the splitter, and to each family's estimator and scorer."""
    router = MetadataRouter(owner=owner)
    # "auto" takes groups if there are any, so it asks for them as a splitter of groups does.
    cv = GroupKFold() if isinstance(cv, str) else cv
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
    patience: int | None = None,
    caps: tuple[float, float] = (math.inf, math.inf),
    drawn: Drawn | None = None,
) -> Problem:
    """Check the arguments of `fit`, route the metadata and draw the splits.

    `caps` are the most fits and seconds, which ``cv="auto"`` takes into account. What was
    `drawn` earlier takes the place of `cv`.
    """
    if isinstance(cv, str) and cv != "auto":
        raise ValueError(f"cv must be 'auto', a number, a splitter or splits; got {cv!r}.")
    X, y = indexable(X, y)
    families = {branch.family: branch.estimator for branch in branches}
    for branch in branches if y is None else ():
        if get_tags(branch.typical).target_tags.required:
            raise ValueError(f"{branch.family} requires y to be passed, but the target y is None.")
    if patience is not None:
        _check_stopping(branches, params)
    routed = get_config()["enable_metadata_routing"]
    groups = params.get("groups")
    weighted = not routed and params.get(WEIGHTS) is not None
    scorer = Scoring([branch.typical for branch in branches], scoring, refit, weighted=weighted)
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
    classify = is_classifier(representative(families.values()))
    groups = split_params.get("groups")
    if drawn:
        cv = drawn.splitter
    elif isinstance(cv, str):
        cv = choose_splitter(X, y, groups, classify, *caps)
    cv = check_cv(cv, y, classifier=classify)
    splits = (drawn and drawn.splits) or list(cv.split(X, y, **split_params))
    folds = Folds(X, y, splits, groups, classify=classify and y is not None)
    shared = share_formats(branches, X)
    return Problem(shared, folds, scorer, fit_params, score_params, routed, branches, cv, patience)


def _check_stopping(branches: list[Branch], params: dict[str, Any]) -> None:
    for name in params:
        if name.rpartition("__")[2] in VALIDATION_PARAMS:
            raise ValueError(
                f"early_stopping_rounds takes its stopping rows from each training fold, so it "
                f"cannot go with {name}. Drop one of the two."
            )
    models = (Unwrapped(model) for branch in branches for model in branch.variants())
    if not any(parts.adapter.can_stop(parts.core) for parts in models):
        warn(
            "early_stopping_rounds has no effect: no family is, or wraps, a booster that can be "
            "stopped, such as LightGBM, XGBoost, CatBoost or histogram boosting."
        )


def _check_weights(branches: list[Branch], weights: Any, X: Any) -> None:
    if count_rows(weights) not in (None, count_rows(X)):
        raise ValueError(
            f"sample_weight has {count_rows(weights)} entries for {count_rows(X)} rows of X. "
            "Pass one weight a row."
        )
    for branch in branches:
        for variant in branch.variants():
            last = Unwrapped(variant).core
            if hasattr(last, "fit") and not takes(last, WEIGHTS):
                raise ValueError(
                    f"The family {branch.family!r} cannot take sample_weight: "
                    f"{type(last).__name__}.fit has no such argument. Drop it, or the weights."
                )
