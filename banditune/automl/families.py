"""`portfolio`."""

from typing import Any

from sklearn import ensemble, linear_model, neighbors, neural_network, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from banditune.automl.encoding import NumberedClasses, TableEncoder
from banditune.messages import suggest
from banditune.space.builtin import auto_space

TASKS = ("classification", "regression")


def portfolio(
    task: str, *, lightgbm: bool = False, xgboost: bool = False, random_state: int | None = 0
) -> dict[str, tuple[Pipeline, dict[str, Any]]]:
    """Return model families that take a raw table, for `BanditSearchCV`.

    Parameters
    ----------
    task : {"classification", "regression"}
    lightgbm, xgboost : bool, default=False
        Whether to add these families, whose packages must then be installed.
    random_state : int or None, default=0
        Seeds every model.

    Returns
    -------
    dict of str to (Pipeline, dict)
        ``"boosting"``, ``"linear"``, ``"forest"``, ``"extra_trees"``, ``"svm"``, ``"mlp"`` and
        ``"neighbours"``, each with its space. Delete, replace or add entries freely.

    Examples
    --------
    >>> families = portfolio("regression")
    >>> del families["svm"]
    >>> list(families)
    ['boosting', 'linear', 'forest', 'extra_trees', 'mlp', 'neighbours']
    """
    if task not in TASKS:
        raise ValueError(f"Unknown task {task!r}. {suggest(task, TASKS)}")
    regression = task == "regression"

    def make(module: Any, stem: str, **params: Any) -> Any:
        return getattr(module, stem + ("Regressor" if regression else "Classifier"))(**params)

    trees = {}
    if lightgbm:
        import lightgbm as lgb

        trees["lightgbm"] = make(lgb, "LGBM", n_jobs=0, verbose=-1, random_state=random_state)
    # The search finds the number of rounds, so no rows need be held out to stop on.
    trees["boosting"] = make(
        ensemble, "HistGradientBoosting", early_stopping=False, random_state=random_state
    )
    if xgboost:
        import xgboost as xgb

        booster = make(xgb, "XGB", random_state=random_state)
        trees["xgboost"] = booster if regression else NumberedClasses(booster)
    forests = {
        "forest": make(ensemble, "RandomForest", random_state=random_state),
        "extra_trees": make(ensemble, "ExtraTrees", random_state=random_state),
    }
    # Few epochs without gain, since the search cannot stop a fit halfway.
    mlp = make(
        neural_network, "MLP", n_iter_no_change=5, tol=1e-3, max_iter=300, random_state=random_state
    )
    if regression:
        linear = linear_model.Ridge()
        kernel, mlp = (
            TransformedTargetRegressor(m, transformer=StandardScaler()) for m in (svm.SVR(), mlp)
        )
    else:
        linear = linear_model.LogisticRegression(max_iter=1000)
        kernel = CalibratedClassifierCV(svm.SVC(), cv=3, ensemble=False)
    models = trees | {"linear": linear} | forests | {"svm": kernel, "mlp": mlp}
    models["neighbours"] = make(neighbors, "KNeighbors")

    families = {}
    for name, model in models.items():
        encoder = TableEncoder(scale=name not in trees | forests, regression=regression)
        pipeline = Pipeline([("encode", encoder), ("model", model)])
        families[name] = pipeline, auto_space(pipeline)
    return families
