"""The four tracks: what is searched, and on which rows."""

from dataclasses import replace

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from optuna.distributions import IntDistribution
from scipy.stats import loguniform, uniform
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder

from banditune.comparison.runs import Contest
from benchmarks.datasets import EVERY_SET, TEST_SHARE
from benchmarks.speed.opaque import REAL_NAMES, OpaqueClassifier, OpaqueRegressor

TRACKS = {
    "a": "five model families",
    "b": "LightGBM with six parameters",
    "c": "a pipeline on raw frames",
    "d": "a booster that the search knows nothing about",
}
N_SPLITS = 5
# Training rows at most.
ROWS = 3000
# With 32 classes or 751 columns, these two would take most of the time.
SETS = [name for name in EVERY_SET if name not in ("leaf", "parkinson")]
# Columns with more levels than this are too wide to encode one-hot.
FEW_LEVELS = 10


def log_int(low, high):
    return IntDistribution(low, high, log=True)


def scaled(model):
    return Pipeline([("scale", StandardScaler()), ("model", model)])


def prefixed(prefix, space):
    return {f"{prefix}__{name}": values for name, values in space.items()}


def five_families(X, regression, seed):
    if regression:
        boosting, forest = HistGradientBoostingRegressor, RandomForestRegressor
        linear = Ridge()
        neighbours = KNeighborsRegressor()
        mlp = MLPRegressor(max_iter=60, random_state=seed)
        mlp = TransformedTargetRegressor(mlp, transformer=StandardScaler())
    else:
        boosting, forest = HistGradientBoostingClassifier, RandomForestClassifier
        linear = LogisticRegression(max_iter=200)
        neighbours = KNeighborsClassifier()
        mlp = MLPClassifier(max_iter=60, random_state=seed)
    boosting_space = {
        "max_iter": log_int(10, 200),
        "learning_rate": loguniform(0.02, 0.5),
        "max_leaf_nodes": log_int(4, 32),
        "min_samples_leaf": log_int(5, 100),
        "l2_regularization": loguniform(1e-3, 30),
    }
    forest_space = {
        "n_estimators": log_int(10, 150),
        "max_features": loguniform(0.1, 1),
        "min_samples_leaf": log_int(1, 20),
    }
    neighbours_space = {"n_neighbors": log_int(1, 100), "weights": ["uniform", "distance"]}
    mlp_space = {
        "hidden_layer_sizes": [(16,), (32,), (64,), (32, 32)],
        "alpha": loguniform(1e-5, 10),
        "learning_rate_init": loguniform(1e-3, 5e-2),
    }
    mlp_path = "model__regressor" if regression else "model"
    return {
        "boosting": (boosting(random_state=seed), boosting_space),
        "forest": (forest(random_state=seed), forest_space),
        "linear": (scaled(linear), {"model__alpha": loguniform(1e-3, 1e3)}),
        "neighbours": (scaled(neighbours), prefixed("model", neighbours_space)),
        "mlp": (scaled(mlp), prefixed(mlp_path, mlp_space)),
    }


def lightgbm(regression, seed):
    model = LGBMRegressor if regression else LGBMClassifier
    return model(n_jobs=1, verbose=-1, random_state=seed)


def one_model(X, regression, seed):
    space = {
        "n_estimators": log_int(10, 400),
        "learning_rate": loguniform(0.01, 0.5),
        "num_leaves": log_int(4, 64),
        "min_child_samples": log_int(5, 100),
        "colsample_bytree": uniform(0.3, 0.7),
        "reg_lambda": loguniform(1e-3, 30),
    }
    return {"lightgbm": (lightgbm(regression, seed), space)}


def unknown_model(X, regression, seed):
    _, known = one_model(X, regression, seed)["lightgbm"]
    space = {name: known[real] for name, real in REAL_NAMES.items()}
    return {"opaque": ((OpaqueRegressor if regression else OpaqueClassifier)(seed=seed), space)}


def columns(X):
    """Return the names of the numeric columns, and of the others with few and many levels."""
    numbers = list(X.select_dtypes("number"))
    few = [name for name in X if name not in numbers and X[name].nunique() <= FEW_LEVELS]
    return numbers, few, [name for name in X if name not in numbers + few]


def one_hot():
    return OneHotEncoder(handle_unknown="ignore", sparse_output=False)


def pipeline(X, regression, seed):
    numbers, few, many = columns(X)
    target = TargetEncoder(
        target_type="continuous" if regression else "auto",
        cv=(KFold if regression else StratifiedKFold)(5, shuffle=True, random_state=seed),
    )
    prepare = ColumnTransformer(
        [
            (
                "numbers",
                Pipeline([("impute", SimpleImputer()), ("scale", StandardScaler())]),
                numbers,
            ),
            ("few", one_hot(), few),
            ("many", target, many),
        ]
    )
    space = {
        "prepare__numbers__impute__strategy": ["mean", "median"],
        "model__n_estimators": log_int(10, 200),
        "model__learning_rate": loguniform(0.02, 0.5),
        "model__num_leaves": log_int(4, 32),
        "model__min_child_samples": log_int(5, 100),
        "model__colsample_bytree": uniform(0.3, 0.7),
    }
    if few:
        space["prepare__few__min_frequency"] = [None, 0.05]
    steps = [("prepare", prepare), ("model", lightgbm(regression, seed))]
    return {"pipeline": (Pipeline(steps), space)}


def as_numbers(X, train):
    """Encode a frame once, from its training rows, for the tracks that search models only."""
    numbers, few, many = columns(X.iloc[train])
    wide = len(few) > FEW_LEVELS
    ordinal = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1
    )
    encoder = ColumnTransformer(
        [
            ("numbers", SimpleImputer(strategy="median"), numbers),
            ("few", ordinal if wide else one_hot(), few),
            ("many", ordinal, many),
        ]
    )
    return encoder.fit(X.iloc[train]).transform(X)


def scorer_name(data, scoring):
    if scoring == "roc_auc" and data.task == "multiclass":
        return "roc_auc_ovr"
    return scoring or data.loss


def as_loss(score, scoring):
    """Return the distance from a perfect score."""
    return -score if scoring.startswith("neg_") else 1 - score


def set_up(track, name, seed, scoring=None, n_jobs=1, rows=None):
    """Return a cell's contest, as yet with no budget, and its twin for held-out scores."""
    data = EVERY_SET[name]
    X, y = data.load()
    y = y.to_numpy(float) if data.is_regression else np.unique(y, return_inverse=True)[1]
    size = min(int(len(y) * (1 - TEST_SHARE)), rows or ROWS)
    classes = None if data.is_regression else y
    train, held_out = train_test_split(
        np.arange(len(y)), train_size=size, stratify=classes, random_state=seed
    )
    if track == "c":
        X_train = X.iloc[train]
    else:
        X = as_numbers(X, train)
        X_train = X[train]
    splitter = KFold if data.is_regression else StratifiedKFold
    splits = list(splitter(N_SPLITS, shuffle=True, random_state=seed).split(X_train, y[train]))
    builders = five_families, one_model, pipeline, unknown_model
    estimators = dict(zip(TRACKS, builders, strict=True))[track](X_train, data.is_regression, seed)
    scorer = scorer_name(data, scoring)
    contest = Contest(estimators, None, X_train, y[train], splits, scorer, n_jobs=n_jobs, seed=seed)
    return contest, replace(contest, X=X, y=y, splits=[(train, held_out)])
