"""What every strategy is given, and what it hands back."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sklearn.utils.metadata_routing import get_routing_for_object

from banditune.estimators import auto_space
from banditune.objectives.cv.evaluation import CrossValidation
from banditune.objectives.cv.problem import Problem, prepare
from banditune.space.families import Branch, read_branches


@dataclass(frozen=True, eq=False)
class DrawnSplits:
    """Gives splits that were drawn already, and asks for the metadata that their splitter did."""

    splits: list[tuple[Any, Any]]
    splitter: Any

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Any, Any]]:
        return iter(self.splits)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return len(self.splits)

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.splitter)


@dataclass(frozen=True, eq=False)
class Contest:
    """One repeat's terms, the same for every strategy.

    `splits` lists the training and validation rows of each fold, as drawn by `splitter`, and
    `params` holds the arguments of ``fit``. A limit that is not set is None.
    """

    estimators: Any
    param_distributions: Any
    X: Any
    y: Any
    splits: list[tuple[Any, Any]]
    scoring: Any = None
    params: dict[str, Any] = field(default_factory=dict)
    time_budget: float | None = None
    max_fits: int | None = None
    n_jobs: int | None = None
    seed: int = 0
    splitter: Any = None

    @cached_property
    def branches(self) -> list[Branch]:
        return read_branches(self.estimators, self.param_distributions, auto_space)

    @property
    def cv(self) -> DrawnSplits:
        return DrawnSplits(self.splits, self.splitter)

    def problem(self, cv: Any) -> Problem:
        """Check the data, and split it as `cv` says."""
        caps = self.max_fits or math.inf, self.time_budget or math.inf
        data = self.X, self.y, self.params
        return prepare(self.branches, *data, cv=cv, scoring=self.scoring, refit=False, caps=caps)

    def evaluator(self) -> CrossValidation:
        """Return the job that gives a baseline a plain fresh fit of an arm on a fold."""
        return CrossValidation(self.problem(self.cv), share=False, lean=False)

    def allows(self, seconds: float, fits: int) -> bool:
        """Whether a result that lands at this moment counts."""
        return seconds <= (self.time_budget or math.inf) and fits <= (self.max_fits or math.inf)


@dataclass(frozen=True)
class Finish:
    """An arm at the moment when its last fold was scored.

    Attributes
    ----------
    seconds : float
        Wall time since the search began, the strategy's own thinking included.
    fits : int
        Fits spent until then.
    score : float
        Its mean over all folds.
    family : str
        As `best_name_`, so a last step that was swapped in gives its own name.
    params : dict
    owner : str or None
        The family as it was given; None if that is `family`.
    """

    seconds: float
    fits: int
    score: float
    family: str
    params: dict[str, Any]
    owner: str | None = None


@dataclass(frozen=True)
class Run:
    """One strategy's search in one repeat.

    Attributes
    ----------
    finishes : list of Finish
        The arms finished within the budget, in order.
    winner : Finish or None
        The arm that the strategy chose; None if it finished none.
    n_arms, n_fits : int
        Distinct arms begun, and fits that ended within the budget.
    seconds : float
        Wall time of the search.
    family_seconds : dict of str to float
        Seconds of fitting and scoring that went to each family.
    errors : list of str
        Why fits failed, one entry a fit.
    """

    finishes: list[Finish]
    winner: Finish | None
    n_arms: int
    n_fits: int
    seconds: float
    family_seconds: dict[str, float]
    errors: list[str]


def best_of(finishes: list[Finish]) -> Finish | None:
    """Return the first arm with the highest score."""
    return max(finishes, key=lambda finish: finish.score, default=None)
