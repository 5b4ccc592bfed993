"""`portfolio`."""

from pkgutil import resolve_name
from typing import Any

from sklearn.pipeline import Pipeline

from banditune.estimators.registry import FAMILIES, auto_space
from banditune.space.families import declared_parameters
from banditune.support.messages import suggest
from banditune.tables.encoding import NumberedClasses, TableEncoder

TASKS = ("classification", "regression")


def portfolio(
    task: str,
    *,
    lightgbm: bool = False,
    xgboost: bool = False,
    catboost: bool = False,
    random_state: int | None = 0,
) -> dict[str, tuple[Pipeline, dict[str, Any]]]:
    """Return model families that take a raw table, for `BanditSearchCV`.

    Parameters
    ----------
    task : {"classification", "regression"}
    lightgbm, xgboost, catboost : bool, default=False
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

    def make(stem: str, *, numbered: bool = False, **params: Any) -> Any:
        """Build the seeded model whose class's full name starts with `stem`."""
        kind = resolve_name(stem + ("Regressor" if regression else "Classifier"))
        if "random_state" in declared_parameters(kind()):
            params["random_state"] = random_state
        return NumberedClasses(kind(**params)) if numbered and not regression else kind(**params)

    optional, families = {"lightgbm": lightgbm, "xgboost": xgboost, "catboost": catboost}, {}
    for name, family in FAMILIES.items():
        if optional.get(name, True):
            encoder = TableEncoder(scale="scale" in family.encoding, regression=regression)
            pipeline = Pipeline(
                [("encode", encoder), ("model", family.portfolio(make, regression))]
            )
            families[name] = pipeline, auto_space(pipeline)
    return families
