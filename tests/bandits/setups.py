"""Every policy with every belief that it can use, and a way to play any of them."""

import numpy as np
from sklearn.linear_model import Ridge

from banditune import Bandit, beliefs
from banditune.policies import NAMES

ARMS = ["a", "b", "c"]
SETTINGS = {
    "default": {},
    "default with contexts": {},
    "max": {"objective": "max"},
    "RunningMean": {"belief": beliefs.RunningMean({"c": 1, "b": 2, "a": 3}, rare_rewards=False)},
    "MovingAverage": {"belief": beliefs.MovingAverage(0.2)},
    "optimistic MovingAverage": {"belief": beliefs.MovingAverage(0.2, np.array([1, 2, 3]))},
    "BetaBernoulli": {"belief": beliefs.BetaBernoulli([1, 2, 3], successes=[1, 2, 3], trials=5)},
    "Gaussian": {"belief": beliefs.Gaussian([0.4, 0.5, 0.6], noise=0.5)},
    "Discrete": {"belief": beliefs.Discrete([0.6, 0.3, 0.4], {0.3: 1, 0.4: 0, 0.6: 2})},
    "Linear": {"belief": beliefs.Linear(ridge=2)},
    "Regressor": {"belief": beliefs.Regressor(Ridge(), growth=0)},
}
REFUSED = {
    "default with contexts": ["softmax"],
    "Linear": ["softmax"],
    "Regressor": ["softmax", "thompson", "ucb", "successive_epsilon_greedy", "epsilon_greedy"],
}
PAIRS = [(name, p) for name in SETTINGS for p in NAMES if p not in REFUSED.get(name, [])]


def make(name, policy="greedy"):
    return Bandit(ARMS, policy, random_state=0, **SETTINGS[name])


def context(name, step):
    return {"x": np.sin(step), "y": 2 + np.cos(3 * step)} if name in REFUSED else None


def play(bandit, name, steps, **options):
    asked = []
    for step in steps:
        asked.append(arm := bandit.ask(context(name, step), **options))
        won = step * 0.618034 % 1 < 0.3 + 0.1 * bandit.arms.index(arm)
        bandit.tell(arm, won * (1 - step % 3 / 10), cost=1 + step % 2, context=context(name, step))
    return asked
