"""What the user knows: the estimator as configured, `start_from` and `constraint`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from banditune.estimators.registry import find
from banditune.scheduling.pulls import Start
from banditune.space.dimensions import Point, is_same
from banditune.space.families import Branch
from banditune.space.optuna import FAMILY
from banditune.space.region import Hints, Region
from banditune.support.messages import suggest

# So many of an earlier search's best arms are tried. Proposals do better than any further ones.
RECALLED = 3

Constraint = Callable[[dict[str, Any]], Any]
# A family's name, if known, and values for some of its parameters.
_Settings = tuple[Any, Mapping[str, Any]]


def constrain(branch: Branch, region: Region, constraint: Constraint) -> Region:
    """Return the region of a branch without the arms that the constraint rules out."""

    def allows(point: Point) -> bool:
        try:
            return bool(constraint(branch.params(point)))
        except Exception as error:
            error.add_note(f"constraint was called with {branch.params(point)!r}.")
            raise

    def find_hints() -> Hints:
        starts = list(filter(allows, region.hints.starts)) or [narrowed.example or ()]
        return replace(region.hints, starts=starts)

    narrowed = replace(region, allows=allows, find_hints=find_hints)
    return narrowed


def find_starts(branches: Sequence[Branch], regions: Sequence[Region], given: Any) -> list[Start]:
    """Return the arms to try first: those of `start_from`, then each family as configured."""
    space = _Starts(branches, regions)
    starts = [] if given is None else list(space.read(given))
    for indices in space.families.values():
        # A family of one arm needs no help to be tried as it is.
        if len(indices) > 1 or branches[indices[0]].dimensions:
            starts += space.configured(indices)
    return list(dict.fromkeys(starts))


class _Starts:
    """Finds settings among the branches."""

    def __init__(self, branches: Sequence[Branch], regions: Sequence[Region]) -> None:
        self._branches, self._regions = branches, regions
        self.families: dict[str, list[int]] = {}
        for index, branch in enumerate(branches):
            self.families.setdefault(branch.family, []).append(index)

    def configured(self, indices: list[int]) -> list[Start]:
        """Return the estimator as it is, in the first of these branches that holds it, if any."""
        for index in indices:
            branch = self._branches[index]
            point: Any = tuple(_codes(branch, _configured(branch)).values())
            if None not in point and self._regions[index].allows(point):
                return [Start(index, point, is_asked_for=False)]
        return []

    def read(self, given: Any, family: str | None = None) -> Iterator[Start]:
        """Yield the arms that any form of `start_from` names."""
        if isinstance(given, list | tuple):
            for entry in given:
                yield from self.read(entry, family)
        elif not isinstance(given, Mapping):
            yield from self._recall(_ranked(given), family)
        elif family is None and given and all(map(self._is_family, given)):
            for name, entry in given.items():
                yield from self.read(entry, name)
        else:
            yield self._require(given, family)

    def _is_family(self, name: Any) -> bool:
        return name in self.families and not any(name in b.dimensions for b in self._branches)

    def _require(self, settings: Mapping[str, Any], family: str | None) -> Start:
        if family is None and len(self.families) > 1:
            stray = next((name for name in settings if name not in self.families), None)
            raise ValueError(
                f"With several families, start_from must be {{'name': settings}}, and {stray!r} "
                f"names none. {suggest(stray, self.families)}"
            )
        family = family or next(iter(self.families))
        found = [self._place(index, settings, whole=True) for index in self.families[family]]
        if starts := [start for start in found if isinstance(start, Start)]:
            return starts[0]
        reasons = " ".join(dict.fromkeys(map(str, found)))
        raise ValueError(f"start_from={settings!r} lies outside the space of {family}: {reasons}")

    def _recall(self, ranked: list[_Settings], family: str | None) -> list[Start]:
        """Return the best of an earlier search's arms that lie in the space, one for each curve."""
        starts: dict[tuple[int, Point], Start] = {}
        # A family's old name counts, unless no family has kept its name.
        is_named = any(name in self.families for name, _ in ranked)
        for name, settings in ranked:
            indices = self.families.get(name, []) if is_named else range(len(self._branches))
            for index in indices:
                branch = self._branches[index]
                is_akin = is_named or not settings.keys().isdisjoint(branch.dimensions)
                if is_akin and family in (None, branch.family):
                    start = self._place(index, settings, whole=False)
                    if isinstance(start, Start):
                        curve = self._regions[index].curve_of(start.point)
                        starts.setdefault((index, curve), start)
                        break
            if len(starts) == RECALLED:
                break
        return list(starts.values())

    def _place(self, index: int, settings: Mapping[str, Any], *, whole: bool) -> Start | str:
        """Return the arm of a branch that has these settings, or say why there is none.

        Unless the `whole` of them must be met, those that are not searched are ignored. A missing
        one is as configured or else as the search would begin.
        """
        branch, region = self._branches[index], self._regions[index]
        fixed = _configured(branch)
        for name in settings.keys() - branch.dimensions.keys() if whole else ():
            if not (name in fixed and is_same(fixed[name], settings[name])):
                known = suggest(name, branch.dimensions) if branch.dimensions else ""
                return f"{name!r} is not searched. {known}"
        codes, point = _codes(branch, fixed | dict(settings)), []
        for axis, (name, code) in enumerate(codes.items()):
            if code is None and name in settings:
                return f"{name!r} cannot be {settings[name]!r}. Change the start, or the space."
            if code is None and region.is_empty:
                break
            point.append(region.hints.starts[0][axis] if code is None else code)
        if len(point) < len(codes) or not region.allows(tuple(point)):
            return "the constraint rules it out."
        return Start(index, tuple(point))


def _codes(branch: Branch, values: Mapping[str, Any]) -> dict[str, float | None]:
    pairs = branch.dimensions.items()
    return {name: d.code_of(values[name]) if name in values else None for name, d in pairs}


def _configured(branch: Branch) -> dict[str, Any]:
    """Return an estimator's parameters, with its library's defaults for those left unset."""
    if branch.estimator is None:
        return {}
    params = branch.estimator.get_params()
    for name in branch.dimensions:
        owner, _, leaf = name.rpartition("__")
        defaults = find(params.get(owner) if owner else branch.estimator)[0].defaults
        if params.get(name) is None and leaf in defaults:
            params[name] = defaults[leaf]
    return params


def _ranked(earlier: Any) -> list[_Settings]:
    """List the sound arms of a search, a result of `tune` or a study, best first."""
    if hasattr(earlier, "get_trials"):
        sign = 1 if earlier.directions[0].name == "MINIMIZE" else -1
        trials = [t for t in earlier.get_trials(deepcopy=False) if t.state.name == "COMPLETE"]
        trials.sort(key=lambda trial: sign * trial.values[0])
        feasible = (t for t in trials if all(value <= 0 for value in t.constraints.values()))
        return [_from_trial(trial.params) for trial in feasible]
    if hasattr(earlier, "best_params"):
        return [(None, params) for params in earlier.leaderboard(top=None)["params"]]
    if not hasattr(earlier, "cv_results_"):
        is_search = hasattr(earlier, "fit") and hasattr(earlier, "refit")
        raise (ValueError if is_search else TypeError)(
            "start_from must be a dict, a list of dicts, a fitted search or an Optuna study; got "
            + (f"a {type(earlier).__name__} that is not fitted." if is_search else f"{earlier!r}.")
        )
    results = earlier.cv_results_
    ranks = [key for key in results if key.startswith("rank_test_")]
    rank = next((key for key in ranks if key == f"rank_test_{earlier.refit}"), ranks[0])
    rows = np.flatnonzero(~np.isnan(results[rank.replace("rank", "mean", 1)])).tolist()
    rows.sort(key=lambda row: (row != getattr(earlier, "best_index_", None), results[rank][row]))
    arms = getattr(earlier, "_arms", None)
    return [(arms[row][0].family if arms else None, results["params"][row]) for row in rows]


def _from_trial(params: Mapping[str, Any]) -> _Settings:
    """Undo the names that `to_optuna` gives the parameters of several families."""
    prefix = f"{params.get(FAMILY)}."
    if FAMILY in params and all(name == FAMILY or name.startswith(prefix) for name in params):
        own = {name.removeprefix(prefix): v for name, v in params.items() if name != FAMILY}
        return params[FAMILY], own or params
    return None, params
