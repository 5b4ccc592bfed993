"""Searches under a time budget, on workers with a make-believe clock."""

import math

import numpy as np
import pytest

from banditune.scheduling.pulls import Outcome, Score
from banditune.space.dimensions import Range
from banditune.space.region import Hints, Region
from benchmarks.simulated import simulate

ROWS = 100_000


def as_job(score_and_seconds):
    def job(pull):
        value, seconds = score_and_seconds(pull)
        return Outcome((Score(value, fit_time=seconds),), seconds)

    return job


def search(job, dimensions, seconds, size=1, rows=100, **options):
    """Search one branch for each number of parameters in `dimensions`."""
    regions = [
        Region([Range(0.0, 1.0)] * n, lambda n=n: Hints([(0.1,) * n]), rows=rows)
        for n in dimensions
    ]
    ledger, workers, reason = simulate(as_job(job), regions, size=size, seconds=seconds, **options)
    winner = max(ledger.finished, key=lambda arm: ledger.belief.mean[arm])
    return ledger, workers, winner, reason


def hill(fit):
    return 1 - sum((code - 0.7) ** 2 for code in fit.points[-1]) + 0.01 * fit.fold


@pytest.mark.parametrize(("size", "seed"), [(1, 0), (1, 1), (2, 2), (2, 3), (8, 0)])
def test_the_deadline_holds_and_the_budget_is_used(size, seed):
    rng = np.random.default_rng(seed)
    ledger, workers, winner, reason = search(
        lambda fit: (hill(fit), rng.lognormal(-1, 0.5)), [2, 3], 30, size
    )
    assert 25 < workers.time <= 30.001
    assert reason == "time_budget"
    assert ledger.belief.mean[winner] > 1.0


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("stuck", [0, 1])
def test_an_endless_fit_is_cut_short_without_failing(size, stuck):
    ledger, workers, winner, _ = search(
        lambda fit: (hill(fit), math.inf if fit.branch == stuck else 0.1), [0, 0], 10, size
    )
    assert workers.time <= 10.001
    assert ledger.branch.values[winner] != stuck
    assert not ledger.failed.values.any()


@pytest.mark.parametrize("dimensions", [[0], [0, 0, 0], [2]])
def test_a_budget_too_short_for_any_arm_is_overrun_for_exactly_one(dimensions):
    ledger, workers, _, _ = search(lambda fit: (hill(fit), 5.0), dimensions, 3)
    assert len(ledger.finished) == 1
    assert ledger.n_fits == 5
    assert workers.time < 5 * 5 + 15


def test_the_better_family_gets_most_of_the_time_and_the_other_some():
    ledger, *_ = search(lambda fit: (hill(fit) - 0.5 * fit.branch, 0.1), [3, 3], 20)
    assert 0.02 < ledger.spent_seconds[1] / 20 < 0.4


def test_a_late_bloomer_is_found():
    def job(fit):
        return (0.9 + 0.001 * fit.points[-1][0] if fit.branch == 0 else hill(fit)), 0.1

    ledger, _, winner, _ = search(job, [1, 3], 20)
    assert ledger.branch.values[winner] == 1


def test_samples_keep_a_quadratic_family_from_eating_the_budget():
    def job(fit):
        share = (fit.rows or ROWS) / ROWS
        return hill(fit), 100 * share**2 if fit.branch else 0.5 * share

    ledger, workers, _, _ = search(job, [2, 2], 60, rows=ROWS)
    assert all(fit.rows for fit in workers.pulls if fit.branch == 1)
    assert ledger.spent_seconds[1] < 2
    assert search(job, [2, 2], 60, rows=ROWS, sample_rows=np.inf)[0].spent_seconds[1] > 10


def test_a_family_that_is_poor_on_few_rows_can_still_win():
    def job(fit):
        return (-5.0 if fit.rows else 2.0) if fit.branch else hill(fit), 0.5

    ledger, _, winner, _ = search(job, [2, 2], 60, rows=ROWS)
    assert ledger.branch.values[winner] == 1
