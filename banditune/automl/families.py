"""The built-in families: which of them can be used, and the settings with which a search opens."""

from collections.abc import Collection, Sequence
from importlib import import_module
from importlib.util import find_spec
from itertools import cycle
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from banditune.automl.metric import Metric
from banditune.estimators.adapter import Params, Shape, as_range
from banditune.estimators.registry import FAMILIES
from banditune.support.messages import suggest
from banditune.support.warning import warn
from banditune.tables.features import Encoder
from banditune.tables.reading import Table, TableReader

SIZE, RATE = "model__n_estimators", "model__learning_rate"


def load_failure(name: str) -> str | None:
    """Import a family's installed library. If that fails, return why and what to do."""
    library = FAMILIES[name].learner.library
    try:
        import_module(library)
    except Exception as error:
        return (
            f"{library} is installed but cannot be loaded. Reinstall it, or install the system "
            f"library that it lacks (often OpenMP: libomp or libgomp). {error!r}"
        )
    return None


def loads(name: str) -> bool:
    """Whether a family's library can be loaded. If not, warn that the search goes on without."""
    if failure := load_failure(name):
        warn(f"The family {name!r} is left out: {failure}")
    return not failure


def build_families(names: Sequence[str] | None, table: Table, metric: Metric) -> dict[str, Any]:
    """Return the named families, or all that are installed, as `BanditSearchCV` takes them."""
    for name in names or ():
        if name not in FAMILIES:
            raise ValueError(f"Unknown family {name!r}. {suggest(name, list(FAMILIES))}")
        if not find_spec(library := FAMILIES[name].learner.library):
            raise ImportError(f"The family {name!r} needs a package: pip install {library}")
        if failure := load_failure(name):
            raise ImportError(f"The family {name!r} cannot be used: {failure}")
    if names is None:
        names = [name for name, family in FAMILIES.items() if find_spec(family.learner.library)]
        # LightGBM opens every search. The other libraries are loaded when their turn comes.
        names = [name for name in names if name != "lightgbm" or loads(name)]
    classes = metric.n_classes
    unused = {"categories"} if not table.levels.any() else set()
    unused |= {"shrinkage"} if not classes else set()
    families = {}
    for name in names:
        family = FAMILIES[name]
        model = type(family.learner)(**family.learner.get_params() | {"classes": classes})
        steps = TableReader(), Encoder(classes, **family.encoding), model
        space = {
            _path(key): as_range(ends) for key, ends in family.ranges.items() if key not in unused
        }
        if not metric.is_quick:
            # The mean, which squared error finds, may serve such a metric badly.
            space[_path("loss")] = (
                [*model.losses, "log"] if metric.y.min() >= 0 else [*model.losses]
            )
        families[name] = Pipeline(list(zip(("read", "encode", "model"), steps, strict=True))), space
    return families


def _path(name: str) -> str:
    return f"encode__{name}" if hasattr(Encoder, name) else f"model__{name}"


def opening(shape: Shape, names: Collection[str]) -> list[tuple[str, Params]]:
    """Return settings that differ much from each other, those likeliest to count first."""
    leaves = np.clip(0.35 * shape.rows**0.5, 4, 200)
    columns = np.clip(2.5 * shape.columns**-0.5, 0.1, 0.6)
    leaf_rows = np.clip(shape.rows**0.33, 1, shape.rows / 10)
    # The penalty is added to a leaf's Hessian, which is tiny when a class has few rows.
    penalty = max(shape.plenty**2, 0.02)
    # Dropout blurs a quantity more than it steadies it, and many rows need none.
    dropout = 0.25 if shape.classes and shape.rows < 20_000 else 0.0
    # Ramps multiply the inputs, and so the cost.
    bins = min(2000 / shape.columns, shape.rows / 20)

    def trees(size: float, leaf: float, share: float, **others: Any) -> Params:
        return {
            "num_leaves": size * leaves,
            "min_child_samples": leaf * leaf_rows,
            "colsample_bytree": share * columns,
            "reg_lambda": penalty,
            "extra_trees": False,
        } | others

    def net(bins: float, depth: int, width: int, dropout: float) -> Params:
        shape = {"bins": bins, "depth": depth, "width": width, "dropout": dropout}
        return shape | {"learning_rate": 0.006, "weight_decay": 0.08}

    def cat(depth: int, strength: float) -> Params:
        return {"depth": depth, "l2_leaf_reg": 3, "rsm": 0.8 * columns, "random_strength": strength}

    shrinkage = 0.003 if shape.classes > 2 else 0
    depth = 6 if shape.rows < 20_000 else 8
    arms = [
        ("lightgbm", trees(1, 0.8, 1, categories="native")),
        ("mlp", net(min(bins, 32), 3, 96, dropout / 2)),
        ("linear", {"alpha": 2, "shrinkage": shrinkage, "bins": min(bins, 4)}),
        ("lightgbm", trees(2, 0.3, 1.4, categories="both", extra_trees=True)),
        ("catboost", cat(depth, 1)),
        ("mlp", net(min(bins, 4), 2, 128, dropout)),
        ("extra_trees", {"max_features": 0.5, "min_samples_leaf": 2 if shape.classes else 1}),
        ("svm", {"alpha": 0.05, "gamma": 0.3, "bins": 0}),
        ("xgboost", trees(1, 0.4, 0.6)),
        ("lightgbm", trees(0.3, 0.5, 0.6, categories="target")),
        ("mlp", net(min(bins, 16), 2, 192, dropout)),
        ("linear", {"alpha": 10, "shrinkage": 0, "bins": 0}),
        ("forest", {"max_features": 0.25, "min_samples_leaf": 3}),
        ("neighbours", {"n_neighbors": 15}),
        ("boosting", trees(0.6, 1.5, 0.6)),
        ("catboost", cat(depth - 2, 3)),
    ]
    if "lightgbm" not in names:
        arms = [("boosting" if name == "lightgbm" else name, arm) for name, arm in arms]
    losses = cycle(["squared", "absolute", "log", "absolute", "log", "log", "squared"])
    arms = [(name, arm | {"loss": next(losses)}) for name, arm in arms]
    return [(name, {_path(k): v for k, v in arm.items()}) for name, arm in arms if name in names]
