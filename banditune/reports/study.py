"""A search as an Optuna study."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from numbers import Integral

import numpy as np
import optuna
from optuna.exceptions import ExperimentalWarning
from optuna.trial import TrialState, create_trial

from banditune.reports.standings import Standings
from banditune.space.dimensions import WIDE_RATIO, Choice, Dimension, Range, is_number
from banditune.space.families import Branch
from banditune.space.optuna import OptunaSpace


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Silence Optuna about a study that the user did not create, then restore their settings."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


@quiet_optuna()
def as_study(standings: Standings, pruned: bool) -> optuna.Study:
    """Return a study with a trial for each arm that played, in the order of `cv_results_`."""
    arms = np.flatnonzero(standings.last_pull >= 0).tolist()
    # An arm's name may be that of a step swapped in, but its parameters belong to its family.
    owners = [branch.family for branch, _ in standings.source.arms]
    families = standings.allocation if owners == list(standings.families) else owners
    places = {family: place for place, family in enumerate(dict.fromkeys(families))}
    space, codes = _space_and_codes(standings, arms, list(places))
    # A lucky start must not make an unfinished arm the study's best trial.
    finished = standings.mean[standings.finished]
    ceiling = np.nextafter(finished.max(), -np.inf) if len(finished) else np.inf
    values = np.where(standings.finished, standings.mean, np.minimum(standings.mean, ceiling))
    values, paths = standings.sign * values, standings.sign * standings.running_means
    history = standings.history
    began = datetime.now() - timedelta(seconds=history[-1]["elapsed"] if history else 0)

    # A paused run's score is that of an early epoch, and no estimate of its last.
    pruned |= standings.source.are_steps
    study = optuna.create_study(direction="minimize" if standings.source.minimize else "maximize")
    for arm in arms:
        place, n_folds = places[owners[arm]], int(standings.n_folds[arm])
        params, distributions = space.params(place, codes[arm]), space.distributions(place)
        first, last = history[standings.first_pull[arm]], history[standings.last_pull[arm]]
        state = TrialState.PRUNED if pruned and not standings.finished[arm] else TrialState.COMPLETE
        failed = standings.failed[arm]
        trial = create_trial(
            state=TrialState.FAIL if failed else state,
            value=None if failed else float(values[arm]),
            params=params,
            distributions={name: distributions[name] for name in params},
            intermediate_values=dict(enumerate(paths[arm, :n_folds].tolist(), 1)),
            user_attrs={"arm": arm, "estimator": standings.families[arm], "n_folds": n_folds},
        )
        start = first["elapsed"] - np.nan_to_num(first["fit_time"])
        trial.datetime_start = began + timedelta(seconds=start)
        trial.datetime_complete = began + timedelta(seconds=last["elapsed"])
        study.add_trial(trial)
    return study


def _space_and_codes(
    standings: Standings, arms: list[int], families: list[str]
) -> tuple[OptunaSpace, dict[int, dict[str, float]]]:
    """Return a space with one branch a family, and each arm's codes in it.

    A parameter that several dicts of a family's space share stays one parameter, so that a plot
    of it shows all its trials.
    """
    uses: dict[tuple[str, str], dict[int, tuple[Dimension, float]]] = defaultdict(dict)
    for arm in arms:
        branch, point = standings.source.arms[arm]
        for (name, dimension), code in zip(branch.dimensions.items(), point, strict=True):
            uses[branch.family, name][arm] = dimension, code

    dimensions: dict[str, dict[str, Dimension]] = {f: {} for f in families}
    codes: dict[int, dict[str, float]] = defaultdict(dict)
    for (family, name), used in uses.items():
        dimensions[family][name], recoded = _one_dimension(list(used.values()))
        for arm, code in zip(used, recoded, strict=True):
            codes[arm][name] = code
    return OptunaSpace([Branch(family, None, own) for family, own in dimensions.items()]), codes


def _one_dimension(used: list[tuple[Dimension, float]]) -> tuple[Dimension, list[float]]:
    """Return a list or range that holds every value used, with the values' codes in it.

    `OptunaSpace` would show any other distribution by its quantiles, which suits a sampler but
    not a reader.
    """
    given = {dimension for dimension, _ in used}
    if len(given) == 1 and isinstance(used[0][0], Choice | Range):
        return used[0][0], [code for _, code in used]
    values = [dimension.value(code) for dimension, code in used]
    listed = all(isinstance(dimension, Choice) for dimension in given)
    if not listed and all(is_number(value) and np.isfinite(value) for value in values):
        low, high = min(values), max(values)
        integer = all(isinstance(value, Integral) for value in values)
        return Range(low, high, log=0 < WIDE_RATIO * low <= high, integer=integer), values
    labels = [repr(value) for value in values]
    distinct = dict(zip(labels, values, strict=True))
    places = {label: place for place, label in enumerate(distinct)}
    return Choice(list(distinct.values())), [places[label] for label in labels]
