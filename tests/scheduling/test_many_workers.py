"""Many workers shorten a search, in simulated time, and change nothing that is repeatable."""

import heapq
from dataclasses import replace

import numpy as np
import pytest

from banditune.policies import as_policy
from banditune.scheduling.budget import Budget
from banditune.scheduling.goals import BestArm
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.planner import AHEAD, Planner
from banditune.scheduling.pulls import Outcome, Score
from banditune.scheduling.session import Session
from banditune.scheduling.settings import Settings
from banditune.space.dimensions import Choice, Range
from banditune.space.region import Hints, Region
from benchmarks.simulated import SimulatedWorkers, losses, simulate
from tests.scheduling.test_deadlines import as_job, hill

GRID = Region([Choice(range(8)), Choice(range(6))], lambda: Hints([(0.0, 0.0)]))
PLANE = Region([Range(0.0, 8.0), Range(0.0, 6.0)], lambda: Hints([(1.0, 1.0)]))
SEARCHES = {"grid": (GRID, {}), "n_iter": (PLANE, {"arms": 48})}


def noisy(pull):
    a, b = pull.point
    seconds = 0.3 + 0.3 * (1000 * (a * np.e + b * np.pi) % 1)
    luck = np.sin(1e4 * (a + np.e * b + 1) * (pull.fold + 1))
    value = 0.03 * luck + 0.1 * np.sin(pull.fold) - ((a - 2.4) ** 2 + (b - 3.6) ** 2) / 50
    return Outcome((Score(value, fit_time=seconds),), seconds)


def loop_for(kind, size, job=noisy, **options):
    region, caps = SEARCHES[kind]
    workers = SimulatedWorkers(job, size)
    budget = Budget(Ledger([region], range(5)), workers.now, size, Settings(), **caps)
    return Session(
        Planner(budget, BestArm(budget), as_policy("thompson"), 0), workers, **options
    ), workers


def decisions(loop):
    ledger = loop.budget.ledger
    return ledger.points, [{**row, "elapsed": 0} for row in ledger.history]


def time_to_play_every_fold(size):
    ends = [0.0] * size
    for seconds in np.repeat(np.random.default_rng(0).uniform(0.3, 0.6, 48), 5):
        heapq.heapreplace(ends, ends[0] + seconds)
    return max(ends)


@pytest.mark.parametrize("kind", SEARCHES)
@pytest.mark.parametrize(
    ("repeatable", "size", "most"),
    [(False, 16, 0.7), (False, 64, 1.15), (True, 16, 0.8), (True, 64, 1.5)],
)
def test_many_workers_are_put_to_use(kind, repeatable, size, most):
    region, caps = SEARCHES[kind]
    options = {"size": size, "repeatable": repeatable, **caps}
    runs = [simulate(noisy, [region], seed=seed, **options)[1] for seed in range(3)]
    assert np.mean([run.time for run in runs]) <= most * time_to_play_every_fold(size)
    assert all(len(set(run.pulls)) == len(run.pulls) <= 48 * 5 for run in runs)


@pytest.mark.parametrize("kind", SEARCHES)
def test_running_ahead_changes_no_decision(kind):
    alone, _ = loop_for(kind, 1)
    reason = alone.run()
    for size in (2, 7, 64):
        loop, workers = loop_for(kind, size)
        assert (loop.run(), decisions(loop)) == (reason, decisions(alone))
        assert (len(workers.pulls) > alone.budget.ledger.n_fits) == (size > 2)


@pytest.mark.parametrize("kind", SEARCHES)
@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("limit", [None, 0.9])
def test_a_hung_fit_that_is_never_asked_for_changes_nothing(kind, strict, limit):
    alone, asked = loop_for(kind, 1)
    alone.run()

    def job(pull):
        return replace(noisy(pull), **{} if pull in asked.pulls else {"seconds": np.inf})

    loop, workers = loop_for(kind, 16, job, strict=strict, fit_timeout=limit)
    loop.run()
    assert decisions(loop) == decisions(alone)
    assert set(workers.pulls) > set(asked.pulls)


@pytest.mark.parametrize("kind", SEARCHES)
@pytest.mark.parametrize("size", [1, 64])
def test_a_search_that_ran_ahead_resumes_exactly_and_repeats_no_fit(kind, size):
    whole, records = loop_for(kind, 64)[0], []
    whole.on_record.append(records.append)
    whole.run()
    assert any(record.pull.reason == AHEAD for record in records)
    for end in (30, 70, len(records)):
        loop, workers = loop_for(kind, size)
        loop.resume(records[:end])
        loop.run()
        assert decisions(loop) == decisions(whole)
        assert not {record.pull for record in records[:end]} & set(workers.pulls)


@pytest.mark.parametrize("repeatable", [True, False])
@pytest.mark.parametrize("kind", SEARCHES)
@pytest.mark.parametrize("cap", [5, 31, 100, 240])
def test_many_workers_keep_a_cap_on_fits(repeatable, kind, cap):
    region, caps = SEARCHES[kind]
    ledger, workers, _ = simulate(noisy, [region], size=64, repeatable=repeatable, fits=cap, **caps)
    assert len(workers.pulls) <= cap
    assert ledger.finished


def test_many_workers_do_not_spend_a_cap_on_blind_proposals():
    def loss(**settings):
        options = {"fits": 120, "size": 64, "repeatable": False, **settings}
        return np.mean([losses("families", seed, **options)[-2] for seed in range(4)])

    assert loss() < 0.5 * loss(window_share=1)


def test_only_a_search_that_need_not_be_repeatable_prefers_quick_arms():
    job = as_job(lambda pull: (1 - (pull.point[0] - 0.7) ** 2, 0.01 * 50 ** pull.point[1]))
    square = Region([Range(0.0, 1.0)] * 2, lambda: Hints([(0.5, 0.5)]))
    blind, thrifty = (simulate(job, [square], fits=80, repeatable=r)[1] for r in (True, False))
    assert thrifty.time < 0.7 * blind.time


def test_one_worker_sees_every_result_before_the_next_decision():
    job, records = as_job(lambda pull: (hill(pull), 0.1)), []
    workers = SimulatedWorkers(job)
    budget = Budget(Ledger([PLANE], range(5)), workers.now, 1, Settings(), 20, repeatable=False)
    loop = Session(Planner(budget, BestArm(budget), as_policy("thompson"), 0), workers)
    loop.on_record.append(records.append)
    loop.run()
    assert [record.seen for record in records] == list(range(loop.budget.ledger.n_fits))
