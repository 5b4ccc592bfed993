"""Model and hyperparameter search with multi-armed bandits."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from banditune.support.moved import MovedModules

if TYPE_CHECKING:
    from banditune.automl.estimators import BanditAutoClassifier, BanditAutoRegressor
    from banditune.automl.portfolio import portfolio
    from banditune.bandit import Bandit, replay
    from banditune.bandit.simulation import gaussian_testbed, simulate
    from banditune.comparison import compare
    from banditune.search import BanditSearchCV
    from banditune.search.tuning import tune

__version__ = "0.2.0"

sys.meta_path.append(MovedModules())

__all__ = [
    "Bandit",
    "BanditAutoClassifier",
    "BanditAutoRegressor",
    "BanditSearchCV",
    "compare",
    "gaussian_testbed",
    "portfolio",
    "replay",
    "simulate",
    "tune",
]

# Loaded on first use: a worker, or a program that only needs `Bandit`, skips the rest.
_HOMES = {
    "Bandit": "bandit",
    "BanditAutoClassifier": "automl.estimators",
    "BanditAutoRegressor": "automl.estimators",
    "BanditSearchCV": "search",
    "compare": "comparison",
    "gaussian_testbed": "bandit.simulation",
    "portfolio": "automl.portfolio",
    "replay": "bandit",
    "simulate": "bandit.simulation",
    "tune": "search.tuning",
}


def __getattr__(name: str) -> Any:
    if name in ("beliefs", "estimators", "plots", "policies"):
        return import_module(f"banditune.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'banditune' has no attribute {name!r}")
    return getattr(import_module(f"banditune.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
