"""The speed benchmark's contests, with records in place of fits and a clock that skips them."""

import math
import pickle
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from time import process_time

import numpy as np
from sklearn.model_selection import KFold

from banditune.comparison.runs import Contest
from banditune.objectives.cv.evaluation import CrossValidation
from banditune.scheduling.pulls import Outcome, Score
from benchmarks.recorded.interpolation import RecordedFamily
from benchmarks.recorded.record import FOLDER
from benchmarks.speed.opaque import REAL_NAMES
from benchmarks.speed.tracks import N_SPLITS, five_families, one_model, unknown_model

BUILDERS = {"a": five_families, "b": one_model, "d": unknown_model}
CACHE = Path(__file__).parents[1] / "runs" / "kriging"
# Scoring one more size of a fitted ensemble takes these seconds, and this share of its fit.
SCORING_SECONDS, SCORING_SHARE = 0.0005, 0.03


class Clock:
    """Counts the time that this process computes, and the seconds that it is told to skip."""

    def __init__(self):
        self.skipped = -process_time()

    def __call__(self):
        return process_time() + self.skipped


@dataclass(frozen=True, eq=False)
class RecordedContest(Contest):
    name: str = ""
    clock: Clock = field(default_factory=Clock)

    def evaluator(self):
        return Replay(self.problem(self.cv), contest=self)


@cache
def set_up(track, name):
    """Return the estimators, and blank data of the recorded shape with its splits."""
    rows, columns, classes = np.load(FOLDER / f"{name}.npz")["shape"]
    rows = rows * N_SPLITS // (N_SPLITS - 1)
    X, y = np.zeros((rows, columns)), np.arange(rows) % (classes or rows)
    scoring = "neg_log_loss" if classes else "neg_root_mean_squared_error"
    splits = list(KFold(N_SPLITS).split(X))
    return BUILDERS[track](X, not classes, 0), None, X, y, splits, scoring


@cache
def families(name):
    """Return the set's interpolated families. They take seconds to fit, so they are saved."""
    if not (path := CACHE / f"{name}.pickle").exists():
        tables, found = np.load(FOLDER / f"{name}.npz"), {}
        for track in "ab":
            objective = Contest(*set_up(track, name)).evaluator()
            objective.lean = True
            for branch, region in zip(objective.branches, objective.regions(), strict=True):
                found[branch.family] = RecordedFamily(region, tables[branch.family])
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(found))
    return pickle.loads(path.read_bytes())


@dataclass
class Replay(CrossValidation):
    """Answers a pull as a fit would. Each seed deals the folds in another order."""

    contest: RecordedContest | None = None

    @cached_property
    def _watchable(self):
        return [self.can_watch(branch) for branch in self.branches]

    def look_up(self, branch, points):
        name, contest = self.branches[branch].family, self.contest
        if name == "opaque":
            real = [REAL_NAMES[own] for own in self.branches[branch].dimensions]
            # It has no penalty, and the least that was recorded is as good as none.
            order = np.argsort([*real, "reg_lambda"])
            name, points = "lightgbm", np.array([[*points[0], 1e-3]])[:, order]
        losses, seconds = families(contest.name)[name].look_up(points, contest.seed)
        losses[:, :N_SPLITS] = np.roll(losses[:, :N_SPLITS], contest.seed, axis=1)
        return losses, seconds

    def outcome(self, pull):
        losses, seconds = self.look_up(pull.branch, pull.points)
        values, scoring = -losses[:, pull.fold], SCORING_SECONDS + SCORING_SHARE * seconds
        first, end = 0, len(values)
        if pull.watch and self._watchable[pull.branch]:
            sizes, times = self._sizes(pull), seconds + scoring.cumsum()
            stages = range(1, end + 1)
            end = next(n for n in stages if pull.watch.ends(sizes, values[:n], times[:n]))
        elif pull.lazy:
            first = max(np.flatnonzero(np.diff(values) > 0), default=0)
        scores = [Score(values[i], fit_time=seconds[i]) for i in range(first, end)]
        spent = seconds[end - 1] + math.fsum(scoring[first : end - 1])
        return Outcome(tuple(scores), spent, len(values) - end)

    def __call__(self, pull):
        outcome = self.outcome(pull)
        self.contest.clock.skipped += outcome.seconds
        return outcome
