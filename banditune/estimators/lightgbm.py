"""LightGBM."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if

from banditune.estimators.adapter import WEIGHTS, Look, Params, Sample, copy_with, only_listed
from banditune.estimators.boosting import RATE, ROUNDS, Booster, setting
from banditune.estimators.learners import (
    LEAFWISE,
    WIDE,
    Family,
    LeafwiseModel,
    Stage,
    learner,
    threads,
)
from banditune.support.memo import digest

# The parameters that `fit` hands to the booster as they are, and on which no bin's edges depend.
TREE_PARAMS = {"n_estimators", "learning_rate", "num_leaves", "max_depth", "min_child_samples"}
TREE_PARAMS |= {"min_child_weight", "min_split_gain", "reg_alpha", "reg_lambda", "colsample_bytree"}
TREE_PARAMS |= {"subsample", "subsample_freq", "feature_fraction", "bagging_fraction"}
TREE_PARAMS |= {"bagging_freq", "lambda_l1", "lambda_l2", "extra_trees", "path_smooth"}


class LightGBM(Booster):
    size_names = (
        *("n_estimators", "num_iterations", "num_iteration", "n_iter", "max_iter", "nrounds"),
        *("num_tree", "num_trees", "num_round", "num_rounds", "num_boost_round"),
    )
    requires = dict.fromkeys(("boosting_type", "boosting", "boost"), ("gbdt", "gbrt", "goss"))
    keywords = (
        *("verbose", "verbosity", "deterministic", "force_col_wise", "force_row_wise", "seed"),
        *("max_bin", "extra_trees", "path_smooth", "cat_smooth", "cat_l2", "is_unbalance"),
        *("feature_fraction", "bagging_fraction", "bagging_freq", "lambda_l1", "lambda_l2"),
        *("min_data_in_leaf", "min_gain_to_split", "scale_pos_weight", "metric", "num_threads"),
    )
    own_stopping = dict.fromkeys(
        ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"), 0
    )
    stopping_argument = "callbacks"
    ranges = {"n_estimators": ROUNDS, "learning_rate": RATE, "reg_lambda": (1e-3, 100)}
    ranges |= {"num_leaves": (3, 256), "min_child_samples": (2, 200), "colsample_bytree": (0.1, 1)}

    def fit(self, model: Any, train: Sample, *callbacks: Any) -> Any:
        def count(progress: Any) -> None:
            # A round that finds no split adds no tree, so rounds and trees can differ in number.
            counts.append(progress.model.current_iteration())

        counts: list[int] = []
        callbacks = (count, *(train.params.get("callbacks") or ()), *callbacks)
        model.fit(train.X, train.y, **train.params | {"callbacks": list(callbacks)})
        model.tree_counts_ = counts
        return model

    def cut(self, model: Any, size: int) -> Any:
        text = model.booster_.model_to_string(num_iteration=model.tree_counts_[size - 1])
        smaller = copy_with(model, _Booster=type(model.booster_)(model_str=text))
        return smaller.set_params(n_estimators=size)

    def cut_lean(self, model: Any, size: int) -> Any:
        model.booster_.best_iteration = model.tree_counts_[size - 1]
        return model

    def fit_lean(self, model: Any, train: Sample) -> Any:
        """Skip the end of a fit, which writes all trees out as text and parses them again.

        That takes a fifth of a small fit. LightGBM's own `fit` still plays the first round, so
        the booster is set up as usual and grows the same trees.
        """
        if (trees := self._start(model, train)) is None:
            return self.fit(model, train)
        return trees.grow(model.n_estimators)

    def fit_watched(self, model: Any, train: Sample, sizes: Sequence[int], look: Look) -> None:
        if (trees := self._start(model, train)) is not None:
            # LightGBM leaves a first round without a split out of its running predictions.
            trees.is_watched_ = trees.booster_.feature_importance().any()
            any(look(trees.grow(size)) for size in sizes)

    def _start(self, model: Any, train: Sample) -> Any:
        """Return the trees of the first round; None if they could not stand in for the model."""
        X, classifies = train.X, is_classifier(model)
        # Only for these does the model's `predict` hand rows and results on unchanged.
        is_array = type(X) is np.ndarray and X.dtype.kind in "fiu"
        is_frame = type(X).__module__.startswith("pandas")
        usual = not classifies or model.objective in (None, "binary", "multiclass")
        if callable(model.objective) or not (usual and (is_array or is_frame)):
            return None
        trees = _Classifier(model, np.unique(train.y)) if classifies else _Regressor(model)
        trees.booster_ = self._on_shared_bins(model, train)
        trees.tree_counts_ = [trees.booster_.current_iteration()]
        return trees

    def _on_shared_bins(self, model: Any, train: Sample) -> Any:
        """Return the booster after one round, on the bins of an earlier fit if they are the same.

        LightGBM leaves out the columns that no leaf of `min_child_samples` rows could split. So two
        such numbers that give the same counts of bins give the same bins, as does each between.
        """
        import lightgbm

        params, memo = model.get_params(deep=False), train.memo
        own = {name: params.pop(name) for name in sorted(TREE_PARAMS & params.keys())}
        # As `fit` does, since LightGBM would take this for a second spelling of the rounds.
        del own["n_estimators"]
        leaf_rows, inputs = own["min_child_samples"], (train.X, train.y, train.params)
        is_plain = isinstance(leaf_rows, Integral) and None not in own.values()
        if not (memo and is_plain and (key := digest((type(model), params, list(own), inputs)))):
            return self._first_round(model, train)[0]
        spans: dict[tuple[int, ...], tuple[int, int]] = memo.get(key) or {}
        for counts, (least, most) in list(spans.items()):
            if least <= leaf_rows <= most and (kept := memo.get((key, counts))):
                (booster := lightgbm.Booster(kept[0] | own, kept[1])).update()
                return booster
        booster, used = self._first_round(model, train)
        rows = booster.train_set
        counts = tuple(map(rows.feature_num_bin, range(rows.num_feature())))
        ends = leaf_rows, *spans.get(counts, ())
        spans[counts] = min(ends), max(ends)
        memo.keep(key, spans, 0)
        # A bin takes a byte or two, and a row's target and weight eight.
        memo.keep((key, counts), (used, rows), rows.num_data() * (2 * len(counts) + 8))
        return booster

    def _first_round(self, model: Any, train: Sample) -> tuple[Any, Params]:
        """Have the model's own `fit` play one round. Return the booster and its parameters."""

        def take_over(progress: Any) -> None:
            raise _Started(progress.model, progress.params)

        try:
            self.fit(model, train, take_over)
        except _Started as started:
            return started.args[0], started.args[1]
        raise AssertionError("LightGBM played no round.")

    def fit_until_stopped(self, model: Any, train: Sample, stop: Sample, patience: int) -> Any:
        import lightgbm

        # LightGBM converts a list of training rows, but not one of stopping rows.
        X, y = np.asarray(stop.X, float) if isinstance(stop.X, list) else stop.X, np.ravel(stop.y)
        if is_classifier(model):
            y = np.searchsorted(np.unique(np.ravel(train.y)), y)
        if not callable(model.objective):
            metrics = dict.fromkeys(("metric", "metrics", "metric_types"))
            model.set_params(**only_listed(model, metrics))
            train = Sample(train.X, train.y, train.params | {"eval_metric": None})
        losses: list[float] = []

        def add_rows(progress: Any) -> None:
            # The arguments of `fit` for these rows differ between versions, and this does not.
            if not losses:
                booster, weights = progress.model, stop.params.get(WEIGHTS)
                per_row = {"weight": weights, "init_score": stop.params.get("init_score")}
                rows = booster.train_set.create_valid(X, y, params=progress.params, **per_row)
                booster.add_valid(rows, "stop")

        def watch(progress: Any) -> None:
            # LightGBM's own callback would drop the rounds after the best.
            results = progress.evaluation_result_list
            value, higher_is_better = results[0][2:4]
            losses.append(-value if higher_is_better else value)
            if len(losses) - 1 - np.argmin(losses) >= patience:
                raise lightgbm.EarlyStopException(progress.iteration, results)

        vars(add_rows)["before_iteration"] = True
        self.fit(model, train, add_rows, watch)
        return int(np.argmin(losses)) + 1, len(losses)

    def class_weights(self, model: Any, y: np.ndarray) -> np.ndarray:
        weights, classes = compute_sample_weight(model.class_weight, y), np.unique(y)
        objective = model.objective or (is_classifier(model) and len(classes) == 2 and "binary")
        unbalanced = str(setting(model, "is_unbalance", "unbalance", "unbalanced_sets")).lower()
        one_against_rest = objective in ("binary", "multiclassova", "multiclass_ova", "ova", "ovr")
        if one_against_rest and unbalanced in ("true", "+"):
            weights *= compute_sample_weight("balanced", y)
        if objective == "binary":
            weights[y == classes[-1]] *= float(setting(model, "scale_pos_weight") or 1)
            if setting(model, "bagging_freq", "subsample_freq"):
                weights[y == classes[-1]] *= float(setting(model, "pos_bagging_fraction") or 1)
                weights[y != classes[-1]] *= float(setting(model, "neg_bagging_fraction") or 1)
        return weights


class _Started(Exception):
    """Leaves LightGBM's `fit` once the booster has been set up."""


class _Trees(BaseEstimator):
    """The result of a lean fit, which predicts as `model` would after a whole one."""

    booster_: Any
    tree_counts_: list[int]
    # Whether it is always asked about the same rows.
    is_watched_ = False
    # Wrappers ask that this exists.
    fit = None

    def __init__(self, model: Any, classes_: Any = None) -> None:
        self.model, self.classes_ = model, classes_

    def grow(self, rounds: int) -> Self:
        while len(self.tree_counts_) < rounds:
            self.booster_.update()
            self.tree_counts_.append(self.booster_.current_iteration())
        return self

    def predict(self, X: Any, **options: Any) -> Any:
        if self.is_watched_ and not options:
            return self._running_predictions(X)
        return self.booster_.predict(X, num_threads=self.booster_.params["num_threads"], **options)

    def _running_predictions(self, X: Any) -> Any:
        """Have the booster keep these rows' predictions up to date, so each tree is walked once."""
        booster = self.booster_
        if not booster.valid_sets:
            # Its metric needs targets, but nothing reads that metric.
            y = np.resize(booster.train_set.get_label(), len(X))
            rows = booster.train_set.create_valid(X, y, params=booster.train_set.params)
            booster.add_valid(rows, "scored")
        found = []

        def keep(predictions: np.ndarray, rows: Any) -> list[Any]:
            found.append(predictions.copy())
            return []

        booster.eval_valid(keep)
        return found[0]


class _Regressor(RegressorMixin, _Trees):
    """Its predictions are the booster's."""


class _Classifier(ClassifierMixin, _Trees):
    def predict(self, X: Any, **options: Any) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: Any) -> Any:
        chances = super().predict(X)
        return chances if chances.ndim == 2 else np.column_stack([1 - chances, chances])

    @available_if(lambda self: hasattr(self.model, "decision_function"))
    def decision_function(self, X: Any) -> Any:
        return super().predict(X, raw_score=True)


@learner
class StagedLightGBM(LeafwiseModel):
    extra_trees: bool = False
    losses = ("squared", "absolute")
    library = "lightgbm"

    def _grow(self, train: Sample, test: Any, show: Stage) -> None:
        from lightgbm import LGBMClassifier, LGBMRegressor

        model = self._pick(LGBMRegressor, LGBMClassifier)(
            **self._own_params(),
            objective="l1" if self.loss == "absolute" else None,
            metric="None",
            min_data_per_group=self.min_child_samples,
            cat_l2=1.0,
            max_bin=255 if train.X.shape[1] < WIDE else 31,
            n_jobs=threads(),
            force_col_wise=True,
            feature_pre_filter=False,
            verbose=-1,
        )

        def look(trees: _Trees) -> bool:
            raw = None if test is None else _Trees.predict(trees, test)
            return show((trees.booster_, trees.tree_counts_[-1]), raw)

        train = train._replace(params=train.params | {"categorical_feature": self.coded_})
        LightGBM().fit_watched(model, train, train.sizes, look)

    def _respond(self, X: Any) -> Any:
        booster, rounds = self.model_
        return booster.predict(X, num_iteration=rounds, num_threads=threads())


ADAPTERS = {"lightgbm.LGBM*": LightGBM()}
FAMILIES = {
    "lightgbm": Family(
        lambda make, regression: make("lightgbm.LGBM", n_jobs=0, verbose=-1),
        StagedLightGBM(),
        {},
        LEAFWISE | {"extra_trees": [False, True], "categories": ["native", "target", "both"]},
        slowness=0.1,
        pace=1,
        most_effort=4,
        is_essential=True,
    )
}
