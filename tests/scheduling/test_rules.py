"""Each rule of the scheduler has a promise that holds with it and fails without it."""

import numpy as np
import pytest

from banditune.scheduling.planner import RULES
from banditune.scheduling.pulls import Outcome, Score, Start, Watch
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


def the_users_settings_come_first(**settings):
    job, start = as_job(lambda pull: (hill(pull), 0)), Start(0, (0.123,))
    return simulate(job, [line()], fits=9, starts=[start], **settings)[0].points[0] == start.point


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


def a_rising_leader_gets_more_rounds(order=range(5), **settings):
    hints = Hints([(0.1, 10.0), (0.2, 10.0), (0.3, 10.0)], trusted=True)
    region = Region([Range(0.0, 1.0), Range(1, 1000, log=True, integer=True)], lambda: hints, 1)

    def job(pull):
        scores = [
            as_job(lambda _, p=p: (0.01 * pull.fold - p[0] - 5 / p[1], 0))(pull)
            for p in pull.points
        ]
        return type(scores[0])(tuple(outcome.scores[0] for outcome in scores), 0.1)

    ledger, *_ = simulate(job, [region], order, seconds=6, **settings)
    return ledger.level.values[ledger.finished].max() > 300


def on_many_rows(folds=1, seconds=40, **settings):
    """Search a booster that gains from a low rate. Return its best loss, and the workers."""
    hints = Hints([(0.2, 0.1, 200.0)], True, {2: 0.9}, True, 1, many_rows=True)
    axes = [Range(0.0, 1.0), Range(0.01, 0.5, log=True), Range(10, 2000, log=True, integer=True)]

    def job(pull):
        scores, sizes = [], [point[2] for point in pull.points]
        for x, rate, rounds in pull.points:
            loss = 0.1 * (x - 0.5) ** 2 + 0.1 * rate + 0.02 * np.log(rate * rounds / 15) ** 2
            scores.append(Score(1e-4 * np.sin(pull.fold + 99 * x) - loss, fit_time=rounds / 50))
            values, times = zip(*((s.value, s.fit_time) for s in scores), strict=True)
            if pull.watch and pull.watch.ends(sizes, values, times):
                break
        return Outcome(tuple(scores), scores[-1].fit_time, len(sizes) - len(scores))

    region = Region(axes, lambda: hints, 2)
    ledger, workers, _ = simulate(job, [region], range(folds), seconds=seconds, **settings)
    return -ledger.belief.mean[ledger.finished].max(), workers


def a_booster_on_many_rows_ends_at_a_low_rate(**settings):
    return on_many_rows(**settings)[0] < 0.004 and on_many_rows(5, 80, **settings)[0] < 0.006


def a_good_arm_is_finished_early(**settings):
    return mean_losses("booster", runs=4, **settings)[1] < 0.1


def a_grid_is_raced(**settings):
    return misses(generated.crowded, **settings) < 0.1


PROMISES = {
    "start": the_users_settings_come_first,
    "sweep": a_grids_last_arm_can_win,
    "wait": proposals_learn_from_scores,
    "refine": a_booster_on_many_rows_ends_at_a_low_rate,
    "finish": a_leader_is_finished_however_bold_the_policy,
    "open": every_family_is_tried,
    "race": a_good_arm_is_finished_early,
    "propose": proposals_learn_from_scores,
    "settle": a_grid_is_raced,
}


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_keeps_its_promise(rule):
    assert PROMISES[rule]()
    assert not PROMISES[rule](without=(rule,))


@pytest.mark.parametrize("order", [[0], range(5)])
def test_a_leader_that_still_gains_is_promoted_even_once_it_is_finished(order):
    assert a_rising_leader_gets_more_rounds(order)
    assert not a_rising_leader_gets_more_rounds(order, headroom=1)


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("folds", [1, 5])
@pytest.mark.parametrize("seconds", [5, 30, 300])
def test_refining_keeps_the_deadline(seconds, folds, size):
    assert on_many_rows(folds, seconds, size=size)[1].time < seconds + 1e-6


def test_a_draft_gets_no_further_fold_once_a_refined_arm_has_beaten_it():
    pulls = on_many_rows(5, 80)[1].pulls
    drafted = {point for pull in pulls if pull.reason == "draft" for point in pull.points}
    later = pulls[[pull.reason for pull in pulls].index("refine") :]
    assert len(later) >= 5
    assert not drafted & {pull.point for pull in later}


def test_drafts_leave_fits_for_refining():
    assert "refine" in [pull.reason for pull in on_many_rows(5, 300, fits=8)[1].pulls]


def test_ample_time_finishes_an_arm_early_in_place_of_drafts():
    reasons = [pull.reason for pull in on_many_rows(5, 900)[1].pulls]
    assert "refine" not in reasons
    assert "race" in reasons[:5]


@pytest.mark.parametrize(
    ("watch", "values", "ends"),
    [
        (Watch(), [3, 2, 1], False),
        (Watch(), [1, 2, 3, 4], True),
        (Watch(bar=10), [0], False),
        (Watch(bar=10), [0, 4], False),
        (Watch(bar=10), [12, 11], False),
        (Watch(bar=10), [0, 1], True),
        (Watch(bar=10, seconds=5), [0, 1], False),
        (Watch(limit=3), [0, 4], True),
        (Watch(limit=5), [0, 4], False),
        (Watch(due=20), [2, 1], True),
        (Watch(due=40), [2, 1], False),
        (Watch(due=20), [1, 3, 2], True),
        (Watch(due=20, seconds=99), [1, 3, 2], False),
    ],
)
def test_a_watch_ends_a_fit_that_is_late_hopeless_or_past_its_peak(watch, values, ends):
    assert watch.ends([10, 20, 40, 80], values, [1, 2, 4, 8][: len(values)]) is ends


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


def test_each_named_policy_beats_choosing_at_random():
    random = mean_losses("families", 6, policy=Random())
    for policy in ("thompson", "ucb", "successive_epsilon_greedy"):
        assert mean_losses("families", 6, policy=policy)[1] < 0.7 * random[1], policy


def test_late_arms_begin_on_every_fold():
    def first_folds(**settings):
        job = as_job(lambda pull: (hill(pull), 0))
        pulls = simulate(job, [line(2)], fits=60, **settings)[1].pulls
        return {pull.fold for pull in pulls if pull.reason == "propose"}

    assert (first_folds(), first_folds(rotate_after=np.inf)) == ({0, 1, 2, 3, 4}, {0})


def test_a_cheaper_arm_is_preferred_among_equals():
    def fits(**settings):
        job = as_job(lambda pull: (1 - (pull.point[0] - 0.7) ** 2, 0.01 * 50 ** pull.point[1]))
        runs = (simulate(job, [line(2)], seed=s, seconds=8, **settings) for s in range(5))
        return sum(ledger.n_fits for ledger, *_ in runs)

    assert fits() > 1.15 * fits(thrift=0)
