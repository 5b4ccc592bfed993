"""The names that released versions gave to classes that have moved since.

Pickles hold those names, and a journal's key hashes them.
"""

from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# From a released module and class to today's, both within the package.
MOVED = {
    "automatic.blending:Blend": "automl.blending:Blend",
    "automatic.boosters:CatBoost": "estimators.catboost:StagedCatBoost",
    "automatic.boosters:HistBoosting": "estimators.sklearn_ensembles:StagedHistBoosting",
    "automatic.boosters:LightGBM": "estimators.lightgbm:StagedLightGBM",
    "automatic.boosters:XGBoost": "estimators.xgboost:StagedXGBoost",
    "automatic.classics:Forest": "estimators.sklearn_ensembles:StagedForest",
    "automatic.classics:Kernel": "estimators.sklearn_models:KernelModel",
    "automatic.classics:Linear": "estimators.sklearn_models:LinearModel",
    "automatic.classics:Neighbours": "estimators.sklearn_models:NeighboursModel",
    "automatic.estimators:BanditAutoClassifier": "automl.estimators:BanditAutoClassifier",
    "automatic.estimators:BanditAutoRegressor": "automl.estimators:BanditAutoRegressor",
    "automatic.features:Encoder": "tables.features:Encoder",
    "automatic.network:Network": "estimators.network:Perceptron",
    "automatic.reading:Table": "tables.reading:Table",
    "automatic.reading:TableReader": "tables.reading:TableReader",
    "automatic.reading:TextReader": "tables.reading:TextReader",
    "automatic.search:EnsembleSearch": "automl.search:EnsembleSearch",
    "automatic.training:Member": "automl.training:Member",
    "automatic.training:Target": "automl.training:Target",
    "automatic.training:Training": "automl.training:Training",
    "automl.columns:Reader": "tables.columns:Reader",
    "automl.encoding:NumberedClasses": "tables.encoding:NumberedClasses",
    "automl.encoding:TableEncoder": "tables.encoding:TableEncoder",
    "automl.formats:Format": "tables.formats:Format",
    "scheduling.records:Fidelity": "search.warm:ReleasedFields",
    "scheduling.records:Outcome": "search.warm:ReleasedFields",
    "scheduling.records:Pull": "search.warm:ReleasedFields",
    "scheduling.records:Record": "search.warm:ReleasedFields",
    "scheduling.records:Score": "search.warm:ReleasedFields",
    "scheduling.records:Watch": "search.warm:ReleasedFields",
    "scheduling.records:WhileRising": "search.warm:ReleasedFields",
}
_RELEASED = {f"banditune.{new}": f"banditune.{old}" for old, new in MOVED.items()}


def released_name(obj: Any) -> list[str]:
    """Return the module and the name that a class or function had when it was first released."""
    name = f"{obj.__module__}:{obj.__qualname__}"
    return _RELEASED.get(name, name).split(":", 1)


class MovedModules:
    """An import finder for the modules that are gone. Each holds only the classes that it had."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        is_known = any(f"banditune.{old}".startswith((f"{name}:", f"{name}.")) for old in MOVED)
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if is_known else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for old, new in MOVED.items():
            home, name = old.split(":")
            if module.__name__ == f"banditune.{home}":
                setattr(module, name, resolve_name(f"banditune.{new}"))
