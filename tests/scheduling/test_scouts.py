"""A first search on a sample of the rows guides the real one, and never stands in for it."""

import math

import numpy as np
import pytest

from banditune.scheduling import explorer
from tests.scheduling.test_deadlines import ROWS, search

BEST = np.array([0.85, 0.25, 0.9])


def bowl(power, on_sample=None):
    """Return a job that is best at `BEST`, and whose time follows rows**power."""

    def job(fit):
        point = np.array(fit.points[-1])
        score = -1 - ((point[:3] - BEST) ** 2).sum() - 0.01 * fit.fold
        if fit.rows:
            score = score - 0.5 if on_sample is None else on_sample(point)
        return score, ((fit.rows or ROWS) / ROWS) ** power

    return job


def distance(job, seconds, size=1):
    ledger, _, winner, _ = search(job, [3], seconds, size, rows=ROWS)
    return math.dist(ledger.points[winner], BEST)


@pytest.mark.parametrize("size", [1, 2])
def test_scouts_find_what_a_dozen_full_fits_cannot(size, monkeypatch):
    scouted = distance(bowl(2), 12 / size, size)
    monkeypatch.setattr(explorer, "MIN_ROWS", math.inf)
    assert scouted < 0.15 < distance(bowl(2), 12 / size, size) / 2


def test_scouts_count_as_fits_and_give_no_fold_score():
    ledger, workers, _, _ = search(bowl(2, lambda point: 99.0), [3], 30, rows=ROWS)
    sampled = sum(fit.rows is not None for fit in workers.fits)
    assert sampled > 10
    assert ledger.n_fits == len(ledger.history) + sampled
    assert all(row["score"] < 0 for row in ledger.history)


def test_there_are_no_scouts_where_a_sample_saves_little():
    _, workers, _, _ = search(bowl(0.7), [3], 30, rows=ROWS)
    assert sum(fit.rows is not None for fit in workers.fits) == 2


@pytest.mark.parametrize(
    "on_sample",
    [lambda point: -((point - 0.1) ** 2).sum(), lambda point: 0.0],
    ids=["wrong", "flat"],
)
def test_a_misleading_sample_only_delays_the_search(on_sample):
    assert distance(bowl(2, on_sample), 200) < 0.1


def test_scouts_keep_to_their_share_of_the_time():
    ledger, *_ = search(bowl(1.2), [8], 12, rows=ROWS)
    scouts = [outcome.seconds for _, outcome in ledger.probes[0][2:]]
    assert 0.5 < sum(scouts) < 1.3
