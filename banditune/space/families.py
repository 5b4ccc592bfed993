"""From what the user gave to families and their branches, refusing what cannot work."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from inspect import isfunction
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from banditune.space.dimensions import Choice, Dimension, Point, Product, as_dimension, is_number
from banditune.space.region import Key
from banditune.support.messages import suggest
from banditune.support.signatures import signature
from banditune.support.warning import warn

AUTO = "auto"
# A keyword that is this similar to a declared parameter is a typo. Real aliases, such as
# "max_leaves" beside "num_leaves", are less similar.
TYPO_LIKENESS = 0.88

# A name, an estimator and a space, as given.
_Family = tuple[str | None, Any, Any]
_Spaces = Callable[[Any], Mapping[str, Any]]


@dataclass(frozen=True, eq=False)
class Branch(Product):
    """One family with one dict of its space. An arm is a point in a branch.

    `dimensions` is sorted by name, which makes `points` follow ``ParameterGrid``'s order.
    """

    family: str
    estimator: Any
    dimensions: dict[str, Dimension]

    @property
    def axes(self) -> Iterable[Dimension]:
        return self.dimensions.values()

    def params(self, point: Point) -> dict[str, Any]:
        """Return the parameter values at a point."""
        pairs = zip(self.dimensions.items(), point, strict=True)
        return {name: dimension.value(code) for (name, dimension), code in pairs}

    def variants(self) -> Iterator[Any]:
        """Yield the estimator with each part that the space can swap in, or else as it is."""
        swaps = self.swaps()
        if not swaps:
            yield self.estimator
        first = dict(reversed(swaps))
        for name, value in swaps:
            # A part nested in another may not exist in all of them.
            with suppress(AttributeError, TypeError, ValueError):
                yield configure(self.estimator, {**first, name: value})

    @property
    def typical(self) -> Any:
        """The estimator with the first of the parts that the space swaps in; not to be changed."""
        return next(self.variants(), self.estimator)

    def swaps(self) -> list[tuple[str, Any]]:
        """List the estimators, and lists of steps, that the space holds as values."""
        return [
            (name, value)
            for name, dimension in self.dimensions.items()
            if isinstance(dimension, Choice)
            for value in dimension.values
            if hasattr(value, "get_params") or (isinstance(value, list) and _holds_steps(value))
        ]

    def build(self, point: Point) -> Any:
        """Return an unfitted estimator for a point, sharing nothing with the user's objects."""
        return configure(self.estimator, self.params(point))


def parameter_keys(branches: Sequence[Branch]) -> list[list[Key]]:
    """Return the key of each axis of each branch."""
    ranges: dict[tuple[str, str], dict[Hashable, int]] = {}

    def key(family: str, name: str, dimension: Dimension) -> Key:
        known = ranges.setdefault((family, name), {})
        return Key(family, name, known.setdefault(dimension.signature(), len(known)))

    return [[key(b.family, *named) for named in b.dimensions.items()] for b in branches]


def _holds_steps(values: list[Any]) -> bool:
    return any(isinstance(v, tuple) and len(v) > 1 and hasattr(v[1], "fit") for v in values)


def configure(estimator: Any, params: dict[str, Any]) -> Any:
    """Clone an estimator and set copies of the parameters on it."""
    model = clone(estimator)
    return model.set_params(**clone(params, safe=False)) if params else model


def final_step(estimator: Any) -> tuple[str, Any]:
    """Return the parameter prefix and the last step of a (nested) pipeline, or the estimator."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def list_families(estimators: Any) -> list[_Family]:
    """Return each family's name, estimator and space, unchecked; None where not given."""
    if isinstance(estimators, Mapping):
        entries = list(estimators.items())
    elif isinstance(estimators, list | tuple) and not _is_pair(estimators):
        entries = [(None, entry) for entry in estimators]
    else:
        entries = [(None, estimators)]
    return [
        (name, entry[0], entry[1]) if _is_pair(entry) else (name, entry, None)
        for name, entry in entries
    ]


def _is_pair(entry: Any) -> bool:
    return (
        isinstance(entry, list | tuple)
        and len(entry) == 2
        and hasattr(entry[0], "fit")
        and not hasattr(entry[1], "fit")
        and not _is_pair(entry[1])
    )


def read_branches(
    estimators: Any, param_distributions: Any = None, auto_space: _Spaces = lambda estimator: {}
) -> list[Branch]:
    """Turn any form of `estimators` into branches, in order. `auto_space` serves ``"auto"``."""
    families = list_families(estimators)
    if not families:
        raise ValueError("estimators is empty. Pass at least one estimator.")
    for _, estimator, _ in families:
        _check_estimator(estimator)
    if isinstance(param_distributions, str):
        families = _with_built_in_spaces(families, param_distributions, auto_space)
    elif param_distributions is not None:
        name, estimator, space = families[0]
        if len(families) > 1 or space is not None:
            raise ValueError(
                "param_distributions goes with one bare estimator. Give each family its own "
                "space instead: [(estimator, space), (estimator, space)]."
            )
        families = [(name, estimator, param_distributions)]
    branches = []
    for name, (_, estimator, space) in zip(_names(families), families, strict=True):
        for branch in read_bare_space(name, {} if space is None else space):
            branches.append(replace(branch, estimator=estimator))
            if branch.dimensions:
                _check_names(branches[-1])
    _check_one_task(branches)
    return branches


def read_bare_space(name: str, space: Any) -> list[Branch]:
    """Return the branches of a space that belongs to no estimator."""
    if space is None:
        raise TypeError("space must be a dict or a list of dicts, got None.")
    parts = [space] if isinstance(space, Mapping) else space
    if not isinstance(parts, list | tuple) or not all(isinstance(p, Mapping) for p in parts):
        raise TypeError(f"The space of {name} must be a dict or a list of dicts, got {space!r}.")
    if not parts:
        raise ValueError(f"The space of {name} is empty. Pass {{}} to try it as configured.")
    return [Branch(name, None, _read_dimensions(name, part)) for part in parts]


def _with_built_in_spaces(families: list[_Family], given: str, auto: _Spaces) -> list[_Family]:
    if given != AUTO:
        raise ValueError(
            f"param_distributions must be a dict, a list of dicts or {AUTO!r}, got {given!r}."
        )
    filled = [
        (name, estimator, auto(estimator) if space is None else space)
        for name, estimator, space in families
    ]
    if not any(space for _, _, space in filled):
        raise ValueError(
            f"param_distributions={AUTO!r} found no built-in space for {', '.join(_names(filled))}"
            ". Pass a space of your own, or none to compare the estimators as they are."
        )
    return filled


def representative(estimators: Iterable[Any]) -> Any:
    """Return the first estimator that says what task it is for, or else the first."""
    first, *others = estimators
    return next((e for e in (first, *others) if get_tags(e).estimator_type is not None), first)


def _check_estimator(estimator: Any) -> None:
    if isinstance(estimator, type):
        name = estimator.__name__
        raise TypeError(f"Got the class {name} where an instance is needed. Write {name}().")
    if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
        raise TypeError(
            f"Expected an estimator or an (estimator, space) pair, got {estimator!r}. "
            "To name families, pass a dict: {'name': estimator}."
        )


def _names(families: list[_Family]) -> list[str]:
    """Name unnamed families after their final step, numbering those that repeat."""
    names = []
    for name, estimator, _ in families:
        if name is None:
            last = final_step(estimator)[1]
            name = type(last if hasattr(last, "fit") else estimator).__name__
        names.append(str(name))
    totals, seen = Counter(names), Counter[str]()
    for index, name in enumerate(names):
        if totals[name] > 1:
            seen[name] += 1
            names[index] = f"{name}-{seen[name]}"
    return names


def _read_dimensions(family: str, space: Mapping[str, Any]) -> dict[str, Dimension]:
    for name, values in space.items():
        if not isinstance(name, str):
            raise TypeError(f"The keys of {family}'s space must be parameter names, got {name!r}.")
        if isinstance(values, tuple) and len(values) == 2 and all(map(is_number, values)):
            warn(
                f"The tuple {values} for {name!r} means these two values, not a range. For a "
                "range use scipy.stats.uniform, loguniform or randint; for two values, a list."
            )
    return {name: as_dimension(name, space[name]) for name in sorted(space)}


def _check_names(branch: Branch) -> None:
    """Refuse a parameter that neither the estimator nor a part swapped into it has."""
    for name, value in branch.swaps():
        if isinstance(value, type) and hasattr(branch.estimator.get_params().get(name), "fit"):
            _check_estimator(value)
    variants = list(branch.variants()) or [branch.estimator]
    known = sorted({name for variant in variants for name in variant.get_params()})
    for name, dimension in branch.dimensions.items():
        if name in known or None in (meant := list(_misspelt(variants, name, dimension))):
            continue
        nested = [full for full in known if full.endswith(f"__{name}")] + meant
        hint = f"Did you mean {nested[0]!r}?" if nested else suggest(name, known)
        raise ValueError(f"Invalid parameter {name!r} for {branch.family}. {hint}")


def _misspelt(variants: list[Any], name: str, dimension: Dimension) -> Iterator[str | None]:
    """For each variant that passes any keyword on, yield the name that `name` misspells or None."""
    prefix, joint, keyword = name.rpartition("__")
    for model in variants:
        with suppress(AttributeError, TypeError, ValueError):
            configure(model, {name: dimension.example()})
            declared = declared_parameters(model.get_params().get(prefix) if prefix else model)
            close = get_close_matches(keyword, declared, cutoff=TYPO_LIKENESS)
            yield prefix + joint + close[0] if close and keyword not in declared else None


def declared_parameters(estimator: Any) -> set[str]:
    """Return the names in the constructors of an estimator's class and of its base classes."""
    constructors = (vars(kind).get("__init__") for kind in type(estimator).__mro__)
    return {
        name for init in filter(isfunction, constructors) for name in signature(init).parameters
    }


def takes(estimator: Any, argument: str) -> bool:
    """Whether an estimator's `fit` accepts a keyword."""
    given = signature(estimator.fit).parameters.values()
    return any(each.name == argument or each.kind is each.VAR_KEYWORD for each in given)


def _check_one_task(branches: list[Branch]) -> None:
    models = [variant for branch in branches for variant in branch.variants()]
    names = {get_tags(m).estimator_type: type(final_step(m)[1]).__name__ for m in models}
    if "classifier" in names and "regressor" in names:
        raise ValueError(
            f"{names['classifier']} is a classifier and {names['regressor']} is a regressor, so "
            "their scores cannot be compared. Search classifiers and regressors separately."
        )
