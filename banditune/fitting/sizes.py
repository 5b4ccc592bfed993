"""Decides whether a branch's ensemble is plain enough for one fit to score several sizes."""

from numbers import Integral

from sklearn.pipeline import Pipeline

from banditune.fitting.early_stopping import is_booster
from banditune.fitting.ensembles import Ensemble, ensemble_of
from banditune.fitting.folds import WEIGHTS
from banditune.fitting.problem import Problem
from banditune.space.dimensions import Choice, Dimension, Range
from banditune.space.families import Branch, declared_parameters, final_step

# Extra keywords could be aliases of the size or of the boosting type. These are known not to be.
_HARMLESS_KEYWORDS = {
    *("verbose", "verbosity", "deterministic", "force_col_wise", "force_row_wise", "num_threads"),
    *("max_bin", "extra_trees", "path_smooth", "cat_smooth", "cat_l2", "is_unbalance", "seed"),
    *("feature_fraction", "bagging_fraction", "bagging_freq", "lambda_l1", "lambda_l2"),
    *("min_data_in_leaf", "min_gain_to_split", "scale_pos_weight", "metric"),
}


def size_parameter(problem: Problem, branch: Branch) -> str | None:
    """Name the searched parameter, if any, whose smaller values can be read off one fit."""
    if not (branch.dimensions and (ensemble := plain_ensemble(problem, branch))):
        return None
    name = final_step(branch.typical)[0] + ensemble.size
    return name if _are_sizes(branch.dimensions.get(name)) else None


def plain_ensemble(problem: Problem, branch: Branch) -> Ensemble | None:
    """Return the ensemble that every arm ends in, if it simply adds member after member."""
    if any(not name.endswith(WEIGHTS) for name in problem.fit_params[branch.family]):
        return None
    prefix, last = final_step(model := branch.typical)
    ensemble = ensemble_of(last)
    if ensemble is None or (problem.patience is not None and is_booster(last)):
        return None
    while model is not last:
        if type(model) is not Pipeline:
            return None
        model = model.steps[-1][1]
    searched = {
        n.removeprefix(prefix): d for n, d in branch.dimensions.items() if n.startswith(prefix)
    }
    swapped = any(
        (prefix.startswith(f"{name}__") or name.endswith("steps")) and dimension.size > 1
        for name, dimension in branch.dimensions.items()
    )
    params = last.get_params(deep=False)
    declared = declared_parameters(last)
    if swapped or (params.keys() | searched.keys()) - declared - _HARMLESS_KEYWORDS:
        return None
    for name, allowed in ensemble.requires.items():
        values = getattr(searched[name], "values", [...]) if name in searched else [params[name]]
        if any(value not in allowed for value in values):
            return None
    return ensemble


def _are_sizes(dimension: Dimension | None) -> bool:
    if isinstance(dimension, Choice):
        values = dimension.values
        valid = all(isinstance(value, Integral) and int(value) >= 1 for value in values)
        return valid and len(set(values)) == len(values) > 1
    return (
        isinstance(dimension, Range) and dimension.integer and 1 <= dimension.low < dimension.high
    )
