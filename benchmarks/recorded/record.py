"""python -m benchmarks.recorded.record [SET ...]

Fits settings of the six families of tracks a and b, and saves each fold's curve, the held-out
curve and the seconds. A set takes about two minutes. Those that have a file are skipped.
"""

import sys
import warnings
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
from scipy.stats import qmc

from banditune.objectives.cv.evaluation import CrossValidation
from banditune.scheduling.pulls import Pull
from benchmarks.speed.tracks import SETS, one_model, set_up

FOLDER = Path(__file__).parent / "records"
ROWS = 2000
# A family gets this many settings a parameter. The further ones stop when it has had its seconds.
LEAST, MOST, SECONDS = 3, 9, 4
# The sizes at which a curve is scored, as shares of the one that is trained.
LEVELS = 1.7 ** -np.arange(7.0)[::-1]
# A booster is trained until rate times rounds is this much, which is past nearly every peak.
TRAVEL = 30


def objective_of(name):
    """Return the cross-validation of all six families. Its sixth fold is the held-out rows."""
    contest, whole = set_up("a", name, seed=0, rows=ROWS)
    [(train, held_out)] = whole.splits
    splits = [(train[fit], train[test]) for fit, test in contest.splits]
    regression = "error" in contest.scoring
    families = contest.estimators | one_model(None, regression, 0)
    contest = replace(whole, estimators=families, splits=[*splits, (train, held_out[:ROWS])])
    return CrossValidation(contest.problem(contest.cv))


def curve(region, point):
    """Return the points at which a setting is scored, smallest first."""
    if region.size_axis is None:
        return [point]
    size = TRAVEL / region.rate_of(point) if region.hints.is_boosting else np.inf
    size = min(size, region.largest_size)
    return list(dict.fromkeys(region.with_size(point, size * share) for share in LEVELS))


def settings(region, rows, rng):
    """Yield the first start, then in turn two settings from anywhere and one near the best."""
    yield region.hints.starts[0]
    spread = qmc.Sobol(len(region.dimensions), rng=rng).random(64)
    for turn, positions in enumerate(spread, 1):
        if turn % 3 == 0:
            best = min(rows, key=lambda row: np.mean(row[-7:-2]))
            centre = [d.position(np.array([best[1 + a]]))[0] for a, d in enumerate(region.axes)]
            positions = rng.normal(centre, 0.2).clip(0, 1)
        pairs = zip(region.axes, positions[:, None], strict=True)
        yield tuple(float(d.code_at(position)[0]) for d, position in pairs)


def record_family(objective, branch, region, rng):
    """Return rows of: the setting's number, the codes, six losses, and the seconds of a fit.

    The seconds are those of the trained size, and are NaN for the smaller ones.
    """
    rows, began, n = [], perf_counter(), region.n_parameters
    for number, point in enumerate(settings(region, rows, rng)):
        is_late = perf_counter() - began > SECONDS * n
        if number >= (LEAST if is_late else MOST) * n:
            break
        points = curve(region, point)
        outcomes = [objective(Pull.of(branch, points, fold)) for fold in range(6)]
        if any(score.error for outcome in outcomes for score in outcome.scores):
            continue
        tops = [outcome.scores[-1] for outcome in outcomes[:5]]
        seconds = np.median([top.fit_time + top.score_time for top in tops])
        for level, scored in enumerate(points):
            losses = [-outcome.scores[level].value for outcome in outcomes]
            rows.append([number, *scored, *losses, seconds if scored == points[-1] else np.nan])
    if region.size_axis is not None:
        # A fit of the least size shows how much of the time does not grow with the size.
        least = region.with_size(region.hints.starts[0], 1)
        seconds = np.median([objective(Pull(branch, least, fold)).seconds for fold in range(5)])
        rows.append([-1, *least, *[np.nan] * 6, seconds])
    return np.array(rows, np.float32)


def main():
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or SETS:
        if (path := FOLDER / f"{name}.npz").exists():
            continue
        objective, rng, began = objective_of(name), np.random.default_rng(0), perf_counter()
        tables = {
            branch.family: record_family(objective, index, region, rng)
            for index, (branch, region) in enumerate(
                zip(objective.branches, objective.regions(), strict=True)
            )
        }
        np.savez_compressed(path, shape=objective.fold_shape, **tables)
        counts = {family: int(table[:, 0].max()) + 1 for family, table in tables.items()}
        print(name, counts, f"{perf_counter() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main()
