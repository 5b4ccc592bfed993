"""What the scheduler needs from whatever runs its fits."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Protocol, Self


@dataclass(frozen=True)
class Lost:
    """Stands in for the result of a task that killed its worker or ran out of time."""

    reason: str
    seconds: float
    timed_out: bool = False

    @classmethod
    def at_limit(cls, limit: float, seconds: float) -> Self:
        """Return the loss of a task that ran out of time."""
        return cls(f"The fit was ended at its time limit of {limit:g} s.", seconds, timed_out=True)


def limit_of(reason: str) -> float | None:
    """Return the limit that `Lost.at_limit` named, if it gave this reason. Journals hold these."""
    match = re.fullmatch(r"The fit was ended at its time limit of (\S+) s\.", reason)
    return float(match[1]) if match else None


class Workers(Protocol):
    """Runs one job, a callable that holds the data, on many small tasks.

    The caller keeps at most `size` tasks outstanding, and uses one thread.
    """

    size: int

    def now(self) -> float:
        """Return a monotonic clock's reading in seconds."""

    def submit(self, ticket: int, task: Any, limit: float | None = None) -> None:
        """Start ``job(task)``, to be ended `limit` seconds after the call itself begins."""

    def collect(
        self, timeout: float | None = None, muted: Collection[int] = ()
    ) -> list[tuple[int, Any]]:
        """Wait for a task to end, and return the ticket and result of each that has.

        A result is the job's return value or a `Lost`. An exception from the job is raised
        here, but for the `muted` tickets it is a `Lost`. The list is empty only if `timeout`
        seconds pass first, or no task is outstanding.
        """

    def cancel(self, ticket: int) -> None:
        """Free the task's place and drop its result, ending it if the back end can."""

    def close(self) -> None:
        """Cancel what is outstanding and release the job."""
