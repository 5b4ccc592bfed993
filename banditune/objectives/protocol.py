"""What a search needs of the thing that it optimises."""

from collections.abc import Sequence
from typing import Any, Protocol

from banditune.scheduling.pulls import Outcome, Pull
from banditune.space.families import Branch
from banditune.space.region import Region


class Objective(Protocol):
    """Scores an arm on a fold. Higher is better, and an arm's score is its mean over the folds.

    It is sent to each worker once, with whatever data it holds.
    """

    @property
    def branches(self) -> Sequence[Branch]:
        """The families and their spaces, in the user's terms."""

    @property
    def order(self) -> Sequence[int]:
        """The folds, in the order in which to play them."""

    @property
    def n_steps(self) -> int | None:
        """If a pull is one step of a training loop, the most steps of an arm."""

    @property
    def recheck(self) -> bool:
        """Whether a saved score could be stale even though `identity` holds only installed code."""

    def regions(self) -> Sequence[Region]:
        """Describe each branch to the scheduler."""

    def __call__(self, pull: Pull) -> Outcome:
        """Train and score. This runs in a worker."""

    def identity(self) -> tuple[Any, ...]:
        """List all that a score depends on. A change here orphans every journal."""

    def afresh(self) -> Objective:
        """Return an objective whose pulls share no work and raise nothing, to check saved ones."""
