"""Kills one search 20 times with SIGKILL. Each run is forked, so that none pays for imports."""

import json
import multiprocessing
import random
import time
from pathlib import Path

import joblib
from cues import FOLDS, PATIENCE, Cued, X, begun, results, search, y
from scipy import stats

KILLS = 20
# The winner's folds and one other fit.
CHECK = FOLDS + 1
context = multiprocessing.get_context("fork")


def build(log=None, seconds=0.0, **options):
    estimator = Cued(log=log, seconds=seconds)
    return search(estimator, {"quality": stats.uniform(0, 0.3)}, max_fits=160, **options)


def resumable(**options):
    return build("fits.log", 0.001, journal="journal", **options)


def run(n_jobs, pulls, signal):
    """Say when `pulls` new pulls are in, and stall a few later in case the killer is slow."""
    rows = []

    def callback(row):
        rows.append(row)
        if len(rows) == pulls:
            signal.send(None)
        if len(rows) > pulls + 2:
            time.sleep(PATIENCE)

    if pulls == 0:
        signal.send(None)
    with joblib.parallel_config("threading"):
        resumable(n_jobs=n_jobs, callback=callback).fit(X, y)


def saved():
    """Read the journal as its documentation describes it."""
    whole = [
        line for p in Path("journal").glob("*.jsonl") for line in p.read_text().split("\n")[:-1]
    ]
    return [(r["points"][0][0], r["fold"]) for r in map(json.loads, whole) if "scores" in r]


def pulls_begun():
    return [(fit.quality, fit.fold) for fit in begun("fits.log")]


unbroken = results(build().fit(X, y))
rng = random.Random(0)
for _ in range(KILLS):
    before, logged = saved(), len(pulls_begun())
    n_jobs, pulls = rng.choice([1, 3]), rng.randrange(9)
    ours, theirs = context.Pipe()
    child = context.Process(target=run, args=(n_jobs, pulls, theirs))
    child.start()
    assert ours.poll(PATIENCE)
    time.sleep(rng.uniform(0, 0.004 if pulls else 0.03))
    child.kill()
    child.join()
    assert child.exitcode == -9
    after, started = saved(), set(pulls_begun()[logged:])
    assert after[: len(before)] == before, "a saved fit was lost"
    assert len(started & set(before)) <= CHECK, "more than the checked fits were repeated"
    assert len(started - set(after)) <= n_jobs, "a finished fit was not saved"

before, logged = saved(), len(pulls_begun())
assert results(resumable().fit(X, y)) == unbroken
assert len(set(pulls_begun()[logged:]) & set(before)) == CHECK
print(f"survived {KILLS} kills")
