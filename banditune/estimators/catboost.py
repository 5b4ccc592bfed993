"""CatBoost.

Some of its defaults depend on the number of rounds: the learning rate; below `FEW_ROUNDS`,
``leaf_estimation_iterations`` and ``max_ctr_complexity``; and on a GPU, ``boosting_type``. Sizes
are shared only where none of them differs between the sizes, and early stopping keeps them at their
values for the limit.
"""

from collections.abc import Callable, Sequence
from copy import copy
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.utils import shuffle
from sklearn.utils.class_weight import compute_sample_weight

from banditune.estimators.adapter import (
    MANY_ROWS,
    WEIGHTS,
    Look,
    Params,
    Sample,
    Shape,
    Values,
    all_among,
    as_range,
    only_listed,
)
from banditune.estimators.boosting import Booster, setting
from banditune.estimators.learners import (
    BOOSTED,
    WIDE,
    Family,
    Stage,
    StagedModel,
    learner,
    threads,
)
from banditune.support.memo import digest
from banditune.support.scratch import scratch_folder

FEW_ROUNDS = 200
# CatBoost refuses two spellings of one parameter.
ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
RATE, DEPTH = ("learning_rate", "eta"), ("depth", "max_depth")
PENALTY, COLUMNS = ("l2_leaf_reg", "reg_lambda"), ("rsm", "colsample_bylevel")
STEPS, COMBINATIONS = "leaf_estimation_iterations", "max_ctr_complexity"
LOSS = ("loss_function", "objective")
OWN_STOPPING = (
    *("early_stopping_rounds", "od_wait", "od_pval", "od_type"),
    *("use_best_model", "eval_fraction"),
)
# Each of these makes every round shrink the trees before it.
SHRINKING = (
    *("model_shrink_rate", "monotone_constraints"),
    *("langevin", "posterior_sampling", "diffusion_temperature"),
)
# A model with such columns can no longer predict once it is cut.
UNCUTTABLE = ("text_features", "embedding_features")
# With these losses, a GPU refuses trees deeper than 8.
PAIRWISE = ("YetiRankPairwise", "PairLogitPairwise", "QueryCrossEntropy")
# No bin depends on these parameters. With more rows than this, a sample of them sets the edges.
BINLESS = {*ROUNDS, *RATE, *DEPTH, *PENALTY, *COLUMNS, *LOSS, STEPS, COMBINATIONS, "cat_features"}
BINLESS |= {"random_strength", "bagging_temperature", "subsample", "bootstrap_type", "silent"}
BINLESS |= {"random_state", "random_seed", "thread_count", "verbose", "allow_writing_files"}
ALL_BINNED = 200_000


class CatBoost(Booster):
    cost_powers = (
        dict.fromkeys(ROUNDS, 0.9) | dict.fromkeys(DEPTH, 1.5) | dict.fromkeys(COLUMNS, 0.5)
    )
    size_names = ROUNDS
    # It can cut only symmetric trees.
    requires: Values = dict.fromkeys(SHRINKING + UNCUTTABLE, (None, 0)) | {
        "grow_policy": (None, "SymmetricTree")
    }
    stopping_argument = "eval_set"

    def space(self, model: Any) -> Params:
        ranges: dict[tuple[str, ...], Any] = {
            ROUNDS: (10, 2000),
            RATE: (0.01, 0.5),
            DEPTH: (2, 10),
            PENALTY: (0.1, 100),
        }
        if setting(model, "task_type") != "GPU":
            ranges[COLUMNS] = (0.1, 1)
        elif str(setting(model, *LOSS)).startswith(PAIRWISE):
            ranges[DEPTH] = (2, 8)
        given = model.get_params()
        space = {
            next((name for name in names if name in given), names[0]): as_range(ends)
            for names, ends in ranges.items()
        }
        # With these set, one fit can score every size.
        if STEPS not in given:
            space[STEPS] = [1]
        if "cat_features" in given and COMBINATIONS not in given:
            space[COMBINATIONS] = [1, 4]
        return space

    def starts(self, shape: Shape) -> list[Params]:
        """Return a middling setting, then one for noisy data and one for clean data."""
        depth = 8 if shape.rows >= MANY_ROWS else 6 if shape.rows > 2000 else 5
        columns = min(max(3.3 * shape.columns**-0.5, 0.2), 0.8)
        rounds = 150 if shape.classes else 250
        groups = ROUNDS, RATE, DEPTH, PENALTY, COLUMNS
        return [
            {name: value for names, value in zip(groups, start, strict=True) for name in names}
            for start in [
                (rounds, 0.12, depth, 3.0, columns),
                (rounds, 0.08, depth - 2, 10.0, columns),
                (rounds, 0.12, depth + 2, 1.0, columns),
            ]
        ]

    def can_cut(self, values: Values) -> bool:
        def is_set(*names: str) -> bool:
            return any(None not in values.get(name, [None]) for name in names)

        sizes = [size for name in ROUNDS for size in values.get(name, ())]
        same_side = len({isinstance(size, Real) and size < FEW_ROUNDS for size in sizes}) == 1
        # Squared error takes one step a leaf however many rounds there are.
        squared = set(map(str, values.get("objective", values.get("loss_function", ())))) == {
            "RMSE"
        }
        combinations = is_set(COMBINATIONS) or "cat_features" not in values
        unset = dict.fromkeys(OWN_STOPPING, (None, False)) | {"task_type": (None, "CPU")}
        return (
            super().can_cut(values)
            and all_among(values, unset)
            and is_set(*RATE)
            and (same_side or ((squared or is_set(STEPS)) and combinations))
        )

    def can_stop(self, model: Any) -> bool:
        from catboost import CatBoostRanker

        # The ranker is tagged as a regressor, but stopping rows would lack their queries.
        return super().can_stop(model) and not isinstance(model, CatBoostRanker)

    def cut(self, model: Any, size: int) -> Any:
        smaller = self.cut_lean(model, size)
        # A fitted model refuses `set_params`, and keeps the importances of all its trees.
        smaller._init_params.update(only_listed(model, dict.fromkeys(ROUNDS, size)))
        smaller.get_feature_importance(type="PredictionValuesChange")
        return smaller

    def cut_lean(self, model: Any, size: int) -> Any:
        (smaller := copy(model)).shrink(min(size, model.tree_count_))
        return smaller

    def fit_lean(self, model: Any, train: Sample) -> Any:
        return self.fit(model, _binned(model, train))

    def fit_watched(self, model: Any, train: Sample, sizes: Sequence[int], look: Look) -> None:
        """It cannot predict while it trains, but it goes on exactly from a snapshot."""
        if not isinstance(setting(model, *LOSS), str | None):
            return
        train = _binned(model, train)
        with scratch_folder() as folder:
            files = {"train_dir": folder, "snapshot_file": "snapshot", "allow_writing_files": True}
            for size in sizes:
                stage = copy(model).set_params(save_snapshot=True, **files)
                stage.fit(train.X, train.y, callbacks=[_Until(size)], **train.params)
                # The stage may be kept, and must not point to the folder.
                stage._init_params = model.get_params()
                if look(stage):
                    return

    def rounds(self, model: Any) -> int:
        return int(setting(model, *ROUNDS) or 1000)

    def set_rounds(self, model: Any, rounds: int, load: Callable[[], Sample]) -> None:
        _unset(model, *OWN_STOPPING)
        if rounds != self.rounds(model):
            # The defaults also depend on the rows, the loss and the device, so a fit has to tell.
            # A GPU refuses callbacks, so it is ended early by stopping on shuffled targets.
            train, probe = load(), copy(model)
            shuffled = train._replace(y=shuffle(train.y, random_state=0))
            self.fit_until_stopped(probe, train, shuffled, patience=1)
            chosen = probe.get_all_params()
            names = chosen.keys() & {STEPS, COMBINATIONS, "boosting_type"}
            model.set_params(**{name: chosen[name] for name in names})
            if not setting(model, *RATE):
                model.set_params(learning_rate=probe.learning_rate_)
        super().set_rounds(model, rounds, load)

    def fit_until_stopped(self, model: Any, train: Sample, stop: Sample, patience: int) -> Any:
        from catboost import Pool

        if any(train.params.get(name) is not None for name in UNCUTTABLE):
            raise ValueError(
                "CatBoost cannot be stopped early with text_features or embedding_features. "
                "Drop early_stopping_rounds."
            )
        categories = (model.get_params() | train.params).get("cat_features")
        weights, baseline = stop.params.get(WEIGHTS), stop.params.get("baseline")
        if weights is not None and np.size(stop.y) == len(stop.y):
            # They include the class weights, which CatBoost applies to these rows by itself.
            y = np.concatenate([np.ravel(stop.y), np.ravel(train.y)])
            by_class = self.class_weights(model, y)[: len(stop.y)]
            weights = np.asarray(weights) / np.where(by_class, by_class, 1)
        rows = Pool(stop.X, stop.y, cat_features=categories, weight=weights, baseline=baseline)
        if isinstance(setting(model, *LOSS), str | None):
            _unset(model, "eval_metric", "metric_period")
        stopping = {"eval_set": rows, "early_stopping_rounds": patience, "use_best_model": False}
        model.fit(train.X, train.y, **train.params | stopping)
        return model.best_iteration_ + 1, model.tree_count_

    def class_weights(self, model: Any, y: np.ndarray) -> np.ndarray:
        classes, numbers = np.unique(y, return_inverse=True)
        if str(setting(model, "auto_class_weights")) != "None":
            return compute_sample_weight("balanced", y)
        weights = model.get_params().get("class_weights")
        if isinstance(weights, dict):
            return compute_sample_weight(weights, y)
        if weights is not None and len(weights) == len(classes):
            return np.asarray(weights)[numbers]
        return np.where(numbers == 1, setting(model, "scale_pos_weight") or 1, 1)


class _Until(NamedTuple):
    """A callback that ends a fit after so many rounds."""

    rounds: int

    def after_iteration(self, progress: Any) -> bool:
        return progress.iteration < self.rounds


def _binned(model: Any, train: Sample) -> Sample:
    """Return the rows already binned, wherever that gives the bins that `fit` would find."""
    from catboost import Pool

    params, memo = model.get_params(), train.memo
    is_usual = params.keys() <= BINLESS and train.params.keys() <= {WEIGHTS}
    categories = params.get("cat_features")
    if not (memo and is_usual and len(train.y) <= ALL_BINNED):
        return train
    if (rows := memo.get(key := digest((train.X, train.y, train.params, categories)))) is None:
        rows = Pool(train.X, train.y, categories, weight=train.params.get(WEIGHTS))
        rows.quantize()
        if key:
            memo.keep(key, rows, rows.num_row() * (4 * rows.num_col() + 8))
    return Sample(rows, None, {})


def _unset(model: Any, *names: str) -> None:
    # `set_params` cannot remove a parameter, and CatBoost refuses None as a value.
    for name in names:
        model._init_params.pop(name, None)
    model.set_params()


@learner
class StagedCatBoost(StagedModel):
    learning_rate: float = 0.1
    depth: int = 6
    l2_leaf_reg: float = 3.0
    rsm: float = 1.0
    random_strength: float = 1.0
    library = "catboost"

    def _grow(self, train: Sample, test: Any, show: Stage) -> None:
        import catboost

        params = self._own_params() | {
            "loss_function": self._pick("RMSE", "Logloss", "MultiClass"),
            "leaf_estimation_iterations": 1,
            "border_count": self._pick(128, 64) if train.X.shape[1] < WIDE else 16,
            "boost_from_average": False,
            "thread_count": threads(),
            "logging_level": "Silent",
            "allow_writing_files": False,
        }
        rows, model = catboost.Pool(train.X, train.y, weight=train.params[WEIGHTS]), None
        # It cannot predict while it trains, so each stage is a fit that goes on from the last.
        for done, size in pairwise([0, *train.sizes]):
            params |= {"iterations": size - done, "random_state": self.random_state + done}
            model = catboost.CatBoost(params).fit(rows, init_model=model)
            if show(model, None):
                return

    def _respond(self, X: Any) -> Any:
        return self._link(self.model_.predict(X, "RawFormulaVal", thread_count=threads()))


def _for_portfolio(make: Any, regression: bool) -> Any:
    # Its own `score` takes no weights, and it predicts classes as a column. A wrapper mends both.
    # It ignores the workers' caps on threads, and would otherwise take every core in each of them.
    quiet = {"verbose": False, "allow_writing_files": False}
    model = make("catboost.CatBoost", numbered=True, thread_count=1, **quiet)
    return TransformedTargetRegressor(model) if regression else model


ADAPTERS = {"catboost.CatBoost*": CatBoost()}
_RANGES = {
    "depth": (3, 10),
    "l2_leaf_reg": (0.3, 30),
    "rsm": (0.1, 1),
    "random_strength": (0.1, 10),
}
FAMILIES = {
    "catboost": Family(
        _for_portfolio,
        StagedCatBoost(),
        {"one_hot": 4},
        BOOSTED | _RANGES,
        2,
        pace=2,
        most_effort=4,
    )
}
