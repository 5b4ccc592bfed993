"""Tells from their scores and errors whether training loops in one process disturb each other."""

import numpy as np

from banditune.scheduling.pulls import Pull, Score, Status

# The reasons of the steps that test for it: a replay around another run's step, and a replay alone.
CHECK, RETRY = "check", "retry"
# A step that follows another run's is disturbed if it is off by this many times what the step
# before it was. Mere noise does that in under 1% of searches.
DISTURBED = 100


class Interference:
    """What the steps so far have shown.

    Attributes
    ----------
    cause : str or None
        Why runs cannot be paused, if that has been found. Each then runs alone in its process.
    suspects : dict
        The failed step of each arm that is yet to be tried alone, with its score.
    is_checked : bool
        Whether a run has been replayed around another's step.
    """

    def __init__(self) -> None:
        self.cause: str | None = None
        self.suspects: dict[int, tuple[Pull, Score]] = {}
        self.is_checked, self._noise, self._real_errors = False, 0.0, set[str]()

    def doubts(self, score: Score) -> bool:
        """Whether a failure could be another run's fault."""
        return score.status is Status.SUSPECT and _origin(score) not in self._real_errors

    def voids(self, arm: int, pull: Pull, score: Score, path: list[float]) -> bool:
        """Learn from a step of an arm with the earlier scores `path`. Return whether it is void."""
        step = pull.step or 0
        if score.status is Status.UNPAUSABLE:
            self.cause = "a paused run's child process would go on working"
        if self.doubts(score):
            self.suspects[arm] = pull, score
            return True
        if arm in self.suspects and score.error is not None:
            self._real_errors.add(_origin(score))
            del self.suspects[arm]
        elif arm in self.suspects and step == self.suspects[arm][0].step:
            error = str(self.suspects.pop(arm)[1].error).strip().splitlines()[-1]
            self.cause = self.cause or f"an arm that works alone failed otherwise ({error})"
        if pull.reason == CHECK and step < len(path):
            gap, self.is_checked = abs(score.value - path[step]), step > 0
            if not step:
                self._noise = max(gap, float(np.finfo(np.float32).eps) * abs(score.value))
            elif not gap <= DISTURBED * self._noise:
                self.cause = "a run scored differently after another had taken a step"
                return True
        return False


def _origin(score: Score) -> str:
    """Return the file and line at which an exception was raised."""
    return str(score.error).rpartition("  File ")[2].partition("\n")[0]
