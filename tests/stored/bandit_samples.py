"""Bandits in mid-experiment, and how they go on.

With version 0.1.0 on the path, running this file writes bandits_0.1.0.pickle.xz. NumPy 1.26 should
write it, since later versions read its pickles but not the other way round. With the argument
`json`, it saves those bandits in today's JSON format, with what they then go on to do.
"""

import json
import lzma
import pickle
import sys
from pathlib import Path

import numpy as np

from banditune import Bandit, beliefs
from banditune.policies import NAMES

PATH = Path(__file__).with_name("bandits_0.1.0.pickle.xz")
JSON_PATHS = [Path(__file__).with_name(f"bandits_format_{version}.json") for version in (1, 2)]
RATES = {"a": 0.3, "b": 0.4, "c": 0.6, "d": 0.5}


class Line:
    """A regressor whose pickle depends on no version of scikit-learn."""

    def fit(self, X, y):
        self.weights = np.linalg.lstsq(np.c_[np.ones(len(X)), X], y, rcond=None)[0]

    def predict(self, X):
        return self.weights[0] + X @ self.weights[1:]


def contexts(steps):
    return np.c_[np.sin(steps), 2 + np.cos(3 * np.array(steps))]


def play(bandit, steps, contextual):
    asked = []
    for step, x in zip(steps, contexts(steps), strict=True):
        context = x if contextual else None
        asked.append(arm := bandit.ask(context))
        won = step * 0.618034 % 1 < RATES[arm]
        bandit.tell(arm, won * (0.7 + 0.3 * x[0] if arm == "b" else 1), cost=1, context=context)
    return "".join(asked)


def go_on(bandit):
    """Play on, and return the arms asked for and the numbers that a user would read."""
    contextual = bandit.belief.contextual
    asked = play(bandit, range(40, 100), contextual)
    numbers = [*(bandit.predict([0.5, 2]) if contextual else bandit.values).values()]
    if bandit.objective == "mean" and not contextual:
        numbers += [bandit.posterior(arm).std() for arm in RATES]
        if getattr(bandit.policy, "exhaustive", False) and not hasattr(bandit.belief, "trials"):
            numbers.append(bandit.ab_test("a", "b", randomized=True).p_value)
    return asked, [*map(float, numbers), *bandit.pending.values(), *bandit.costs.values()]


def write():
    settings = {
        "default": {},
        "default with contexts": {},
        "max": {"objective": "max"},
        "RunningMean": {"belief": beliefs.RunningMean(initial=2)},
        "MovingAverage": {"belief": beliefs.MovingAverage(0.2)},
        "BetaBernoulli": {"belief": beliefs.BetaBernoulli(successes=[1, 2, 3, 2], trials=5)},
        "Gaussian": {"belief": beliefs.Gaussian(0.5, noise=0.5)},
        "Discrete": {"belief": beliefs.Discrete([0.3, 0.4, 0.6])},
        "Linear": {"belief": beliefs.Linear(ridge=2)},
        "Regressor": {"belief": beliefs.Regressor(Line())},
    }
    refused = {"default with contexts": ["softmax"], "Linear": ["softmax"]}
    refused["Regressor"] = ["softmax", "thompson", "ucb"]
    samples = {}
    for name, options in settings.items():
        for policy in (policy for policy in NAMES if policy not in refused.get(name, [])):
            bandit = Bandit(RATES, policy, random_state=0, **options)
            play(bandit, range(40), contextual=name in refused)
            bandit.fail("a")
            bandit.retire("d")
            bandit.ask([0, 2] if name in refused else None)
            samples[f"{name}, {policy}"] = pickle.dumps(bandit), *go_on(bandit)
    PATH.write_bytes(lzma.compress(pickle.dumps(samples)))


def write_json():
    """Save a bandit for each belief and each policy, some with an added arm or a narrowed ask."""
    stored = pickle.loads(lzma.decompress(PATH.read_bytes()))
    names = [f"default, {policy}" for policy in NAMES] + ["max, softmax", "Gaussian, uniform"]
    names += [name for name in stored if name.endswith("thompson")]
    lines = []
    for number, name in enumerate(dict.fromkeys(names)):
        bandit = pickle.loads(stored[name][0])
        if number % 2:
            bandit.add_arm(("e", 1))
            bandit.retire(("e", 1))
        if name.startswith("default,"):
            bandit.ask(among=["a", "b"])
            bandit.belief.rare_rewards = True
        if name == "Gaussian, uniform":
            bandit.ask(among=["a", "c"])
            bandit.tell_many(list("aabbcc"), [0, 1, 1, 0.5, 1, 0])
            bandit.ask()
        lines.append(json.dumps([name, json.loads(bandit.to_json()), *go_on(bandit)]))
    JSON_PATHS[-1].write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    # Under its own name, so that the pickles can find `Line`.
    import bandit_samples

    bandit_samples.write_json() if sys.argv[1:] == ["json"] else bandit_samples.write()
