import copy
import pickle
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.base import clone

from banditune.policies import (
    NAMES,
    UCB,
    EpsilonGreedy,
    Softmax,
    SuccessiveEpsilonGreedy,
    as_policy,
)


def view(mean, count=1, scale=1.0, arms=None, step=None):
    mean = np.asarray(mean, dtype=float)
    count = np.full(mean.shape, count)
    spread = scale / np.sqrt(np.maximum(count, 1))
    return SimpleNamespace(
        mean=mean,
        spread=spread,
        count=count,
        scale=scale,
        arms=np.arange(mean.shape[-1]) if arms is None else arms,
        step=int(count.sum(axis=-1).max()) if step is None else step,
        draw=lambda rng: mean + spread * rng.standard_normal(mean.shape),
    )


def shares(policy, mean, batched, n=2000, **options):
    rng = np.random.default_rng(0)
    if batched:
        choices = policy.choose(view(np.tile(mean, (n, 1)), **options), rng)
    else:
        belief = view(mean, **options)
        choices = [policy.choose(belief, rng) for _ in range(n)]
    return np.bincount(choices, minlength=len(mean)) / n


both_shapes = pytest.mark.parametrize("batched", [False, True])


@both_shapes
@pytest.mark.parametrize("name", NAMES)
def test_ties_break_at_random(name, batched):
    assert shares(as_policy(name), [3, 3, 3, 3], batched) == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("name", NAMES)
def test_choices_on_a_changing_view_ignore_scale_and_offset(name):
    def play(factor, offset):
        policy, rng, world = as_policy(name), np.random.default_rng(0), np.random.default_rng(1)
        chosen = []
        for step in range(200):
            arms = np.sort(world.choice(20 + step, world.integers(1, 9), replace=False))
            mean = world.integers(5, size=len(arms)) / 100 * factor + offset
            belief = view(mean, world.integers(1, 5, len(arms)), 0.01 * factor, arms, step + 9)
            index = policy.choose(belief, rng)
            chosen.append(arms[index])
            if hasattr(policy, "learn"):
                policy.learn(belief, index, mean[index])
        return chosen

    assert play(1, 0) == play(1e6, -3e6) == play(1e-6, 1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_policies_are_plain_values(name):
    policy = as_policy(name)
    assert policy == pickle.loads(pickle.dumps(policy)) == clone(policy, safe=False)
    assert policy == as_policy(policy) is not policy
    assert getattr(policy, "exhaustive", False) == (name == "uniform")


@both_shapes
@pytest.mark.parametrize(("decay", "epsilon"), [(0, 0.6), (0.01, 0.3)])
def test_epsilon_is_the_share_of_random_pulls(decay, epsilon, batched):
    found = shares(EpsilonGreedy(0.6, decay), [0, 1, 0], batched, step=100)
    assert found == pytest.approx([epsilon / 3, 1 - 2 * epsilon / 3, epsilon / 3], abs=0.035)


@both_shapes
@pytest.mark.parametrize(("step", "survivors", "epsilon"), [(16, 8, 0.8), (48, 4, 0.4)])
def test_each_round_drops_the_worst_and_lowers_epsilon(step, survivors, epsilon, batched):
    policy = SuccessiveEpsilonGreedy(0.8, shrink=0.5)
    found = shares(policy, np.arange(16), batched, step=step)
    assert np.flatnonzero(found).tolist() == list(range(16 - survivors, 16))
    assert found[-1] == pytest.approx(1 - epsilon + epsilon / survivors, abs=0.035)


def test_ucb_follows_its_formula():
    rng = np.random.default_rng(0)
    mean, count = rng.normal(size=(200, 6)), rng.integers(1, 30, (200, 6))
    expected = (mean + 2 * 0.5 * np.sqrt(np.log(100) / count)).argmax(axis=1)
    assert (UCB(2).choose(view(mean, count, 0.5, step=99), rng) == expected).all()
    assert UCB(2).choose(view([9, -9], [1, 0]), rng) == 1


def test_softmax_keeps_preferences_by_arm_and_anneals():
    policy, rng = Softmax(2, baseline=False, decay=1), np.random.default_rng(0)
    policy.learn(view([0, 0], arms=np.array([3, 70])), 1, 0.5)
    for step, gap in [(0, 1), (2, 3)]:
        belief = view([0, 0], arms=np.array([70, 3]), step=step)
        share = Counter(policy.choose(belief, rng) for _ in range(2000))[0] / 2000
        assert share == pytest.approx(1 / (1 + np.exp(-gap)), abs=0.03)
    assert copy.deepcopy(policy) == Softmax(2, baseline=False, decay=1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: as_policy("thomson"), "Did you mean 'thompson'"),
        (lambda: as_policy(UCB), r"pass an instance: UCB\(\)"),
        (lambda: as_policy(3), "choose"),
        (lambda: EpsilonGreedy(1.5), "epsilon must be .* at most 1"),
        (lambda: UCB("2"), "c must be a number"),
        (lambda: Softmax(temperature=0), "temperature must be .* above 0"),
    ],
)
def test_bad_policies_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
