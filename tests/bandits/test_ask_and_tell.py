import io
import pickle

import numpy as np
import pytest
from scipy import stats

from banditune import Bandit
from banditune.beliefs import BetaBernoulli, Discrete, Gaussian, MovingAverage
from banditune.policies import NAMES, Softmax

RATES = {"a": 0.1, "b": 0.2, "c": 0.7}


def click(arm, rng):
    return rng.random() < RATES[arm]


def play(bandit, pull, n, costs=None):
    rng, asked = np.random.default_rng(1), []
    for _ in range(n):
        asked.append(arm := bandit.ask())
        bandit.tell(arm, pull(arm, rng), cost=costs and costs[arm])
    return asked


@pytest.mark.parametrize("policy", ["thompson", "ucb", "successive_epsilon_greedy", "softmax"])
@pytest.mark.parametrize(
    "belief", [None, MovingAverage(0.02), BetaBernoulli(), Gaussian(), Discrete([0.1, 0.2, 0.7])]
)
def test_the_best_arm_gets_most_pulls(policy, belief):
    bandit = Bandit(RATES, policy, belief=belief, random_state=0)
    assert play(bandit, click, 300).count("c") == bandit.counts["c"] > 180
    assert bandit.best_arm == "c"


@pytest.mark.parametrize("objective", ["mean", "max"])
@pytest.mark.parametrize("policy", NAMES)
def test_a_pickled_bandit_carries_on_alike(policy, objective):
    bandit = Bandit(RATES, policy, objective=objective, random_state=0)
    play(bandit, click, 20)
    bandit.ask()
    assert play(pickle.loads(pickle.dumps(bandit)), click, 50) == play(bandit, click, 50)


@pytest.mark.parametrize("policy", NAMES)
def test_a_pickle_names_only_the_bandit_its_policy_and_its_belief(policy):
    bandit, named = Bandit(RATES, policy, random_state=0), set()
    play(bandit, click, 20)

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("banditune"):
                named.add(name)
            return super().find_class(module, name)

    Reader(io.BytesIO(pickle.dumps(bandit))).load()
    assert named == {"Bandit", "RunningMean", type(bandit.policy).__name__}


@pytest.mark.parametrize("objective", ["mean", "max"])
@pytest.mark.parametrize("policy", NAMES)
def test_the_unit_of_reward_changes_no_choice(policy, objective):
    def asked(unit):
        bandit = Bandit(RATES, policy, objective=objective, random_state=0)
        return play(bandit, lambda arm, rng: unit * rng.normal(RATES[arm]), 100)

    assert asked(1) == asked(1e6) == asked(1e-12)


@pytest.mark.parametrize("policy", ["thompson", "ucb", "uniform", "successive_epsilon_greedy"])
def test_outstanding_asks_go_to_different_arms(policy):
    bandit = Bandit(5, policy, random_state=0)
    asked = [bandit.ask() for _ in range(5)]
    assert bandit.pending == dict.fromkeys(range(5), 1)
    assert bandit.best_arm is None
    for arm in reversed(asked):
        bandit.tell(arm, -1 - arm, cost=2)
    assert (sum(bandit.pending.values()), bandit.best_arm, bandit.costs[3]) == (0, 0, 2)


@pytest.mark.parametrize("policy", NAMES)
def test_an_arm_that_always_fails_is_dropped(policy):
    bandit = Bandit(RATES, policy, max_failures=3, random_state=0)
    for _ in range(60):
        arm = bandit.ask()
        bandit.fail(arm, cost=1) if arm == "a" else bandit.tell(arm, -1)
    assert (bandit.failures["a"], bandit.costs["a"], bandit.active_arms) == (3, 3, ["b", "c"])
    assert bandit.best_arm != "a"
    bandit.tell("a", 0)
    bandit.retire("b")
    assert bandit.active_arms == ["a", "c"]


def test_asking_with_no_arm_left_raises():
    bandit = Bandit(1)
    bandit.retire(0)
    with pytest.raises(RuntimeError, match="No arm is left"):
        bandit.ask()


@pytest.mark.parametrize("policy", ["thompson", "ucb", "greedy", "epsilon_greedy"])
def test_max_funds_the_wild_arm_and_mean_the_steady_one(policy):
    arms = {"steady": (0.6, 0.01), "wild": (0.4, 0.3)}
    for objective, favourite in [("max", "wild"), ("mean", "steady")]:
        bandit = Bandit(arms, policy, objective=objective, random_state=0)
        bandit.tell("steady", 0.6)
        asked = play(bandit, lambda arm, rng: rng.normal(*arms[arm]), 300)
        assert asked.count(favourite) > 220
        assert bandit.best_arm == favourite


def test_max_prefers_the_cheaper_of_equal_arms():
    costs = {"cheap": 1, "dear": 10}
    bandit = Bandit(costs, objective="max", random_state=0)
    assert play(bandit, lambda arm, rng: rng.normal(), 300, costs).count("cheap") > 220


@pytest.mark.parametrize("policy", ["thompson", "ucb", "epsilon_greedy"])
def test_a_context_makes_the_bandit_contextual(policy):
    bandit, rng, right = Bandit([-1, 1], policy, random_state=0), np.random.default_rng(0), []
    for x in rng.normal(size=(300, 2)):
        arm = bandit.ask(context=x)
        bandit.tell(arm, rng.normal(arm * x[0], 0.2), context=x)
        right.append(arm * x[0] > 0)
    assert np.mean(right[100:]) > 0.88


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: b.tell("cc", 1), "Did you mean 'c'"),
        (lambda b: b.fail(["a"]), "Unknown arm"),
        (lambda b: b.tell("a", np.nan), "finite"),
        (lambda b: b.tell("a", -np.inf), "finite"),
        (lambda b: b.tell("a", None), r"fail\(arm\)"),
        (lambda b: b.tell("a", 1.5, cost=1), r"\[0, 1\]"),
        (lambda b: b.tell("a", 1, cost=-1), "cost"),
        (lambda b: b.ask(context=[1]), "takes no context"),
    ],
)
def test_bad_input_changes_no_state(call, message):
    bandit = Bandit(RATES, belief=BetaBernoulli(), random_state=0)
    bandit.ask()
    before = pickle.dumps(bandit)
    with pytest.raises((TypeError, ValueError), match=message):
        call(bandit)
    assert pickle.dumps(bandit) == before


@pytest.mark.parametrize("context", [None, [1], [[1, 2]], 1.0, [1, np.nan], ["x", "y"]])
def test_a_bad_context_changes_no_state(context):
    bandit = Bandit(RATES, random_state=0)
    arm = bandit.ask(context=[1, 2])
    before = pickle.dumps(bandit)
    with pytest.raises((TypeError, ValueError), match="context"):
        bandit.ask(context=context)
    with pytest.raises((TypeError, ValueError), match="context"):
        bandit.tell(arm, 1, context=context)
    assert pickle.dumps(bandit) == before


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Bandit([]), "one or more"),
        (lambda: Bandit(["a", "a"]), "each once"),
        (lambda: Bandit("abc"), "list of names"),
        (lambda: Bandit([[1], [2]]), "hashable"),
        (lambda: Bandit(2, objective="maxx"), "Did you mean 'max'"),
        (lambda: Bandit(2, objective="max", belief=Gaussian()), "own belief"),
        (lambda: Bandit(2, "softmax").ask(context=[1]), "cannot use a context"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_the_objects_passed_in_never_change():
    given = Softmax(), BetaBernoulli()
    before = pickle.dumps(given)
    play(Bandit(RATES, given[0], belief=given[1], random_state=0), click, 20)
    assert pickle.dumps(given) == before


@pytest.mark.parametrize("binary", [False, True])
def test_ab_test_matches_scipy(binary):
    bandit, rng = Bandit(["a", "b"], "uniform", random_state=0), np.random.default_rng(0)
    seen = {"a": [], "b": []}
    for _ in range(201):
        arm = bandit.ask()
        seen[arm].append(click(arm, rng) if binary else rng.normal(RATES[arm], 5 * RATES[arm]))
        bandit.tell(arm, seen[arm][-1])
    if binary:
        expected = stats.chi2_contingency([np.bincount(seen["a"]), np.bincount(seen["b"])])
    else:
        expected = stats.ttest_ind(seen["b"], seen["a"], equal_var=False)
    result = bandit.ab_test("a", "b")
    assert (result.statistic, result.p_value) == pytest.approx(expected[:2])
    assert result.difference == pytest.approx(np.mean(seen["b"]) - np.mean(seen["a"]))


def test_adaptive_data_gets_no_p_value():
    adaptive, replayed = Bandit(RATES, random_state=0), Bandit(RATES, "uniform")
    for arm in play(adaptive, click, 50) + list(RATES) * 2:
        replayed.tell(arm, 0)
    with pytest.raises(ValueError, match="adaptively"):
        adaptive.ab_test("a", "c", randomized=True)
    with pytest.raises(ValueError, match="randomized=True"):
        replayed.ab_test("a", "c")
    assert replayed.ab_test("a", "c", randomized=True).p_value == 1


@pytest.mark.parametrize("told", [[], [1, 0, 1], [0.5, 0.25]])
def test_ab_test_counts_logged_results(told):
    logged = BetaBernoulli(successes={"a": 10, "b": 30}, trials={"a": 100, "b": 120})
    bandit = Bandit(["a", "b"], "uniform", belief=logged)
    for reward in told:
        bandit.tell("a", reward)
    a, b = [1] * 10 + [0] * 90 + told, [1] * 30 + [0] * 90
    if 0.5 in told:
        expected = stats.ttest_ind(b, a, equal_var=False)
    else:
        expected = stats.chi2_contingency([np.bincount(a), np.bincount(b)])
    result = bandit.ab_test("a", "b", randomized=True)
    assert (result.statistic, result.p_value) == pytest.approx(expected[:2])
    assert result.standard_error == pytest.approx(np.hypot(stats.sem(a), stats.sem(b)))


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_ab_test_at_any_scale(unit):
    bandit, rewards = Bandit(2, "uniform"), np.random.default_rng(0).normal(size=(9, 2))
    for (_, arm), reward in np.ndenumerate(rewards * unit):
        bandit.tell(arm, reward)
    expected = stats.ttest_ind(*rewards.T, equal_var=False).pvalue
    assert bandit.ab_test(0, 1, randomized=True).p_value == pytest.approx(expected)


@pytest.mark.parametrize("objective", ["mean", "max"])
def test_the_best_arm_is_one_that_is_still_offered(objective):
    bandit = Bandit(RATES, objective=objective, max_failures=1)
    for arm, rate in RATES.items():
        bandit.tell(arm, rate)
    bandit.retire("c")
    assert bandit.best_arm == "b"
    bandit.fail("b")
    assert bandit.best_arm == "a"
    bandit.retire("a")
    assert (bandit.best_arm, bandit.values) == (None, RATES)
