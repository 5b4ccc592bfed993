"""Made-up functions to minimise: shifted and rotated, some with idle or categorical parameters."""

from itertools import product

import numpy as np
from optuna.distributions import CategoricalDistribution, FloatDistribution
from scipy.stats import ortho_group

N_IDLE, N_CATEGORICAL = 12, 3


def bowl(z):
    return (z**2 * np.geomspace(1, 10, len(z))).sum()


def cone(z):
    return np.sqrt(np.sqrt(bowl(z)))


def valley(z):
    x = 4 * z + 1
    return np.log1p((100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum())


def ripples(z):
    return ((8 * z) ** 2 + 4 * (1 - np.cos(8 * np.pi * z))).sum()


def well(z):
    return 1 - np.exp(-(z**2).sum() / (0.03 * len(z)))


def two_wells(z):
    return min(well(1.3 * z), 0.4 + 0.6 * well(0.8 * (z - 0.7 / np.sqrt(len(z)))))


SHAPES = bowl, cone, valley, ripples, well, two_wells


def problem(number, idle=N_IDLE):
    """Return a function and its space. Any 18 in a row have each shape in each kind of space."""
    rng = np.random.default_rng(number)
    shape, kind, n = SHAPES[number % 6], number // 6 % 3, int(rng.integers(3, 8))
    centre, axes = rng.uniform(0.1, 0.9, n), ortho_group.rvs(n, random_state=rng)
    space = {f"x{i:02}": FloatDistribution(0, 1) for i in range(n + idle * (kind == 1))}
    active = rng.permutation(list(space))[:n]
    # A wrong category costs a share of the typical loss, and shifts the optimum a little.
    typical = np.median([shape(axes @ (x - centre)) for x in rng.random((200, n))])
    costs = {
        f"c{i}": rng.permutation([0, 0.1, 0.2, 0.3]) for i in range(N_CATEGORICAL * (kind == 2))
    }
    space |= {name: CategoricalDistribution(list("abcd")) for name in costs}

    def loss(params):
        wrong = sum(cost["abcd".index(params[name])] for name, cost in costs.items())
        x = np.array([params[name] for name in active])
        return float(shape(axes @ (x - centre) + 0.1 * wrong) + typical * wrong)

    return loss, space


def crowded(number):
    """Return a problem with about 50 parameters, of which three to seven matter."""
    return problem(number % 6 + 6 + 18 * (number // 6), idle=45)


def conditional(number):
    """Return a problem of eight variants, half of which have a further parameter."""
    rng = np.random.default_rng(number)
    inner, shared = problem(number % 6 + 18 * (number // 6))
    typical = np.median([inner({name: rng.random() for name in shared}) for _ in range(200)])
    costs, best = {name: rng.permutation([0, 0.2]) for name in "abc"}, rng.random()
    space = [
        shared | {"a": [a], "b": [b], "c": [c]} | ({"own": FloatDistribution(0, 1)} if a else {})
        for a, b, c in product([0, 1], repeat=3)
    ]

    def loss(params):
        wrong = sum(cost[params[name]] for name, cost in costs.items())
        return inner(params) + typical * (wrong + (params.get("own", best) - best) ** 2)

    return loss, space
