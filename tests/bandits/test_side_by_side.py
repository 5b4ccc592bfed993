"""Under "uniform", arms share the traffic at all times, and only shared traffic is compared."""

import pickle

import numpy as np
import pytest
from scipy import stats

from banditune import Bandit
from banditune.beliefs import BetaBernoulli
from benchmarks.bandits import on_servers

COPIES = {
    "itself": lambda bandit: bandit,
    "json": lambda bandit: Bandit.from_json(bandit.to_json()),
    "pickle": lambda bandit: pickle.loads(pickle.dumps(bandit)),
}


def uniform(arms="abc", **options):
    return Bandit(list(arms), "uniform", random_state=0, **options)


def serve(bandit, n, level, among=None, batch=False):
    """Pull `n` times while every arm pays about `level`, and return the arms and rewards."""
    rewards = np.random.default_rng(level).normal(level, size=n)
    if batch:
        bandit.tell_many(arms := bandit.ask_many(n, among=among), rewards)
        return list(zip(arms, rewards, strict=True))
    log = []
    for reward in rewards:
        bandit.tell(arm := bandit.ask(among=among), reward)
        log.append((arm, reward))
    return log


def check_test_of(bandit, pair, log, **options):
    a, b = ([reward for arm, reward in log if arm == wanted] for wanted in pair)
    result = bandit.ab_test(*pair, **options)
    assert result.counts == (len(a), len(b))
    assert (result.statistic, result.p_value) == pytest.approx(
        stats.ttest_ind(b, a, equal_var=False)[:2]
    )


def test_copies_split_the_traffic_evenly_and_decide_nothing_on_a_changing_rate():
    for seed in range(5):
        decided, shares = on_servers("uniform", [0.1, 0.4] * 5, seed, n_visitors=25)
        assert not decided
        assert shares == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("kind", ["json", "pickle"])
def test_copies_that_ask_once_do_not_all_finish_the_same_block(kind):
    bandit, asked = uniform(), []
    bandit.ask_many(2)
    for seed in range(300):
        copy = COPIES[kind](bandit)
        copy.reseed(seed)
        asked.append(copy.ask())
    assert [asked.count(arm) for arm in "abc"] == pytest.approx([100] * 3, abs=25)


def test_no_arm_catches_up():
    bandit = uniform(belief=BetaBernoulli(trials=[500, 0, 20]))
    assert sorted(bandit.ask_many(6)) == list("aabbcc")
    bandit.ask_many(51, among=["a", "b"])
    assert sorted(bandit.ask_many(6)) == list("aabbcc")
    bandit.add_arm("d")
    assert sorted(bandit.ask_many(8)) == list("aabbccdd")
    bandit.tell_many(["d"] * 50, [0] * 50)
    assert sorted(bandit.ask_many(8)) == list("aabbccdd")


def test_failures_and_unasked_rewards_leave_the_blocks_alone():
    bandit = uniform()
    for _ in range(5):
        bandit.fail(first := bandit.ask())
        bandit.tell_many(["a"] * 3, [0] * 3)
        assert sorted([first, *bandit.ask_many(2)]) == list("abc")


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
def test_arms_that_come_and_go_are_compared_while_both_ran(copy, batch):
    bandit = uniform("ab")
    first = serve(bandit, 41, 0, batch=batch)
    bandit.add_arm("c")
    second = serve(bandit := copy(bandit), 50, 10, batch=batch)
    bandit.retire("a")
    bandit.add_arm("d")
    third = serve(bandit := copy(bandit), 40, 20, batch=batch)
    bandit = copy(bandit)
    check_test_of(bandit, "ab", first + second)
    check_test_of(bandit, "ac", second)
    check_test_of(bandit, "cb", second + third)
    with pytest.raises(ValueError, match=r"have 0 and 0\. Run them side by side"):
        bandit.ab_test("a", "d")


def test_pulls_for_which_an_arm_was_not_eligible_are_left_out():
    bandit, narrow, wide = uniform(), [], []
    for level in range(300):
        narrow += serve(bandit, 1, 1000 + level, among=["a", "b"])
        wide += serve(bandit, 1, level)
    check_test_of(bandit, "ab", narrow + wide)
    check_test_of(bandit, "ac", wide)
    assert bandit.ab_test("a", "c").counts == pytest.approx((100, 100), abs=25)


def test_the_time_that_an_arm_was_failing_is_left_out():
    bandit = uniform("ab", max_failures=1)
    before = serve(bandit, 20, 0)
    bandit.fail("b")
    serve(bandit, 20, 10)
    check_test_of(bandit, "ab", before)


def test_logs_from_servers_are_compared_while_both_arms_were_active():
    bandit = uniform("ab")
    bandit.tell_many(*zip(*serve(uniform("ab"), 40, 0), strict=True))
    bandit.add_arm("c")
    bandit.tell_many(*zip(*(log := serve(uniform(), 60, 10)), strict=True))
    check_test_of(bandit, "ac", log, randomized=True)


@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
def test_rewards_that_may_answer_asks_from_before_a_change_are_left_out(copy):
    bandit = uniform("ab")
    early = bandit.ask_many(30)
    bandit.add_arm("c")
    late = bandit.ask_many(30)
    bandit = copy(bandit)
    bandit.tell_many(late + early, [10] * 30 + [0] * 30)
    with pytest.raises(ValueError, match="tell or fail every ask"):
        bandit.ab_test("a", "c")
    assert bandit.ab_test("a", "b").counts == (25, 25)
    check_test_of(bandit, "ac", serve(bandit, 30, 20))


def test_rewards_that_arrive_after_an_arm_is_retired_count():
    bandit = uniform()
    log = list(zip(bandit.ask_many(30), np.random.default_rng(0).random(30), strict=True))
    bandit.retire("c")
    bandit.tell_many(*zip(*log, strict=True))
    check_test_of(bandit, "ac", log)


def test_logged_results_of_one_arm_alone_are_left_out():
    bandit = uniform("ab", belief=BetaBernoulli(successes=[900, 0], trials=[1000, 0]))
    bandit.tell_many(bandit.ask_many(40), [0] * 40)
    assert bandit.ab_test("a", "b", randomized=True).difference == 0


def test_a_log_with_other_shares_than_the_asks_is_refused():
    bandit = uniform("ab")
    bandit.tell_many(list("aaaaaaaaab") * 20, [1] * 200)
    bandit.tell_many(bandit.ask_many(200), [0] * 200)
    with pytest.raises(ValueError, match=r"different shares.* Bandit of its own"):
        bandit.ab_test("a", "b", randomized=True)


def test_ever_new_sets_of_eligible_arms_take_bounded_room():
    bandit, rng, log = uniform(range(20)), np.random.default_rng(0), []
    for level in range(2000):
        log += serve(bandit, 1, level, among=[0, 1, *rng.integers(20, size=6).tolist()])
    assert len(bandit.to_json()) < 30_000
    check_test_of(bandit, (0, 1), log)
