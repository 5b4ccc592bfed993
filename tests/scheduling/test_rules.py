"""Each rule of the scheduler has a promise that holds with it and fails without it."""

import numpy as np
import pytest

from banditune.scheduling.planner import RULES
from banditune.space.dimensions import Range
from banditune.space.region import Hints, Region
from benchmarks import generated
from benchmarks.replay import replay
from benchmarks.simulated import Random, losses, simulate
from tests.scheduling.test_deadlines import as_job, hill


def line(n=1):
    return Region([Range(0.0, 1.0)] * n, lambda: Hints([(0.1,) * n]))


def misses(kind, runs=15, **settings):
    tables = [kind(np.random.default_rng(seed)) for seed in range(runs)]
    return np.mean([generated.shortfall(t, replay(t, **settings)[0]) > 1 for t in tables])


def mean_losses(track, runs=12, **options):
    return np.mean([losses(track, seed, **options) for seed in range(runs)], axis=0)


def a_grids_last_arm_can_win(**settings):
    return replay(np.add.outer(np.arange(9), np.arange(5.0)), **settings)[0] == 8


def proposals_learn_from_scores(**settings):
    ledger, *_ = simulate(as_job(lambda pull: (hill(pull), 0)), [line(3)], fits=80, **settings)
    return ledger.belief.mean[ledger.finished].max() > 1.01


def a_leader_is_finished_however_bold_the_policy(**settings):
    class Restless:
        def choose(self, belief, rng):
            return len(belief.arms) - 1

    job = as_job(lambda pull: (hill(pull), 0.1))
    _, workers, _ = simulate(job, [line(2)], policy=Restless(), seconds=6, **settings)
    return [pull.reason for pull in workers.pulls if pull.fold][0:1] == ["finish"]


def every_family_is_tried(**settings):
    class Loyal:
        def choose(self, belief, rng):
            return 0

    job = as_job(lambda pull: (hill(pull), 0))
    return simulate(job, [line()] * 3, policy=Loyal(), fits=30, **settings)[0].spent_fits.all()


def a_rising_leader_gets_more_rounds_before_more_folds(**settings):
    hints = Hints([(0.1, 10.0), (0.2, 10.0), (0.3, 10.0)], trusted=True)
    region = Region([Range(0.0, 1.0), Range(1, 1000, log=True, integer=True)], lambda: hints, 1)

    def job(pull):
        scores = [
            as_job(lambda _, p=p: (0.01 * pull.fold - p[0] - 5 / p[1], 0))(pull)
            for p in pull.points
        ]
        return type(scores[0])(tuple(outcome.scores[0] for outcome in scores), 0.1)

    ledger, *_ = simulate(job, [region], seconds=6, **settings)
    return ledger.level.values[ledger.finished[1]] > 300


def a_good_arm_is_finished_early(**settings):
    return mean_losses("booster", runs=4, **settings)[1] < 0.1


def a_grid_is_raced(**settings):
    return misses(generated.crowded, **settings) < 0.1


PROMISES = {
    "sweep": a_grids_last_arm_can_win,
    "wait": proposals_learn_from_scores,
    "finish": a_leader_is_finished_however_bold_the_policy,
    "open": every_family_is_tried,
    "climb": a_rising_leader_gets_more_rounds_before_more_folds,
    "race": a_good_arm_is_finished_early,
    "propose": proposals_learn_from_scores,
    "settle": a_grid_is_raced,
}


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_keeps_its_promise(rule):
    assert PROMISES[rule]()
    assert not PROMISES[rule](without=(rule,))


def flat_first_folds(rng):
    table = rng.normal(0.9, 0.03, (20, 1)) + rng.normal(0, 0.01, (20, 5))
    table[:, :2] = rng.normal(0.99, 0.001, (20, 2))
    return table


def one_deciding_fold(rng):
    table = rng.normal(0.8, 0.02, (8, 1)) + rng.normal(0, 0.001, (8, 5))
    table[:, 4] -= rng.exponential(2, 8)
    return table


@pytest.mark.parametrize(
    ("kind", "off"),
    [(flat_first_folds, {"clear_loss": -np.inf}), (one_deciding_fold, {"least_witnesses": 0})],
)
def test_each_ground_for_going_on_prevents_misses(kind, off):
    assert misses(kind, 40) <= 0.05 < misses(kind, 40, **off)


@pytest.mark.parametrize("policy", ["thompson", "ucb", "successive_epsilon_greedy"])
def test_each_named_policy_beats_choosing_at_random(policy):
    named, random = (mean_losses("families", 6, policy=p) for p in (policy, Random()))
    assert named[1] < 0.7 * random[1]


def test_late_arms_begin_on_every_fold():
    def first_folds(**settings):
        job = as_job(lambda pull: (hill(pull), 0))
        pulls = simulate(job, [line(2)], fits=60, **settings)[1].pulls
        return {pull.fold for pull in pulls if pull.reason == "propose"}

    assert (first_folds(), first_folds(rotate_after=np.inf)) == ({0, 1, 2, 3, 4}, {0})


def test_a_cheaper_arm_is_preferred_among_equals():
    def fits(**settings):
        job = as_job(lambda pull: (1 - (pull.point[0] - 0.7) ** 2, 0.01 * 50 ** pull.point[1]))
        return simulate(job, [line(2)], seconds=8, **settings)[0].n_fits

    assert fits() > 1.3 * fits(thrift=0)
