"""Proposals close in on an optimum, ignore idle parameters, and learn across a list of dicts."""

import numpy as np
import pytest
from optuna.distributions import FloatDistribution, IntDistribution
from scipy.stats import loguniform, norm, uniform
from sklearn.svm import SVC

from banditune import tune
from banditune.scheduling.explorer import Explorer
from banditune.scheduling.features import PointEncoder
from banditune.scheduling.surrogate import Surrogate
from banditune.space.families import parameter_keys, read_bare_space, read_branches
from banditune.space.region import Hints, Region, find_kin


def regions_of(branches):
    keyed = zip(branches, parameter_keys(branches), strict=True)
    return [Region(list(branch.axes), lambda: Hints([]), keys=keys) for branch, keys in keyed]


def least(loss, space, calls, seed):
    return tune(loss, space, direction="minimize", max_steps=calls, random_state=seed).best_score


def distance(params):
    return float(np.hypot(params["x00"] - 0.23, params["x01"] - 0.81))


@pytest.mark.parametrize(("idle", "within"), [(0, 0.01), (40, 0.03)])
def test_a_sharp_optimum_is_found_among_idle_parameters(idle, within):
    """Sixty random points come within 0.06, in the median."""
    space = {f"x{index:02}": uniform() for index in range(2 + idle)}
    assert np.median([least(distance, space, 60, seed) for seed in range(3)]) < within


def test_variants_learn_a_shared_parameter_together():
    def loss(params):
        x, y = (value for name, value in params.items() if name != "variant")
        return distance({"x00": x, "x01": y}) + 0.01 * params["variant"]

    shared = [{"variant": [v], "x": uniform(), "y": uniform()} for v in range(8)]
    apart = [{"variant": [v], f"x{v}": uniform(), f"y{v}": uniform()} for v in range(8)]
    together, alone = (np.mean([least(loss, s, 32, k) for k in range(4)]) for s in (shared, apart))
    assert together < 0.6 * alone


def test_every_variant_is_tried_and_a_poor_start_does_not_hide_the_best():
    def loss(params):
        return (params["x"] - 0.9) ** 2 if params["variant"] == 3 else 0.1 + params["x"] / 10

    space = [{"variant": [v], "x": uniform()} for v in range(5)]
    found = [least(loss, space, 40, seed) for seed in range(5)]
    assert np.median(found) < 0.01


@pytest.mark.parametrize(
    ("one", "other", "is_shared"),
    [
        (loguniform(1e-3, 1), loguniform(1e-3, 1), True),
        (norm(0, 1), norm(0, 1), True),
        (["a", None, (1, 2)], ["a", None, (1, 2)], True),
        (loguniform(1e-3, 1), loguniform(1e-2, 1), False),
        (FloatDistribution(1, 9), IntDistribution(1, 9), False),
        ([1, 2], [2, 1], False),
        ([1], [1], False),
    ],
)
def test_a_parameter_is_shared_only_with_one_range(one, other, is_shared):
    kin = find_kin(regions_of(read_bare_space("f", [{"x": one}, {"y": [0, 1]}, {"x": other}])))
    assert (kin[0] == kin[2], kin[0] == kin[1]) == (is_shared, False)


def test_kinship_passes_through_a_third_dict_and_never_between_families():
    chain = [{"C": uniform()}, {"tol": uniform()}, {"C": uniform(), "tol": uniform()}]
    kin = find_kin(regions_of(read_branches({"one": (SVC(), chain), "two": (SVC(), chain)})))
    assert len({*kin[:3]}) == len({*kin[3:]}) == 1
    assert kin[0] != kin[3]


def test_dicts_that_fix_nothing_still_differ_in_their_features():
    regions = regions_of(read_bare_space("f", [{"x": uniform()}, {"x": uniform(), "y": uniform()}]))
    encode = PointEncoder(dict(enumerate(regions)), {})
    one, other = encode(0, np.array([[0.2]])), encode(1, np.array([[0.2, 0.5]]))
    assert one.features[0, 0] == other.features[0, 0] == pytest.approx(0.2)
    assert not np.array_equal(one.features, other.features)


@pytest.mark.parametrize(("cap", "is_thorough"), [(40, True), (5000, False)])
def test_a_seeded_search_thinks_hard_only_under_a_low_cap(cap, is_thorough, monkeypatch):
    tunings, fit = [], Surrogate.tune
    monkeypatch.setattr(Surrogate, "tune", lambda *given: tunings.append(1) or fit(*given))
    space = {"x00": uniform(), "x01": uniform()}
    tune(distance, space, max_steps=cap, random_state=0, callback=lambda row: row["fit"] >= 40)
    assert (len(tunings) > 10) == is_thorough


def test_very_many_dicts_are_searched_apart():
    regions = regions_of(read_bare_space("f", [{"k": [k], "x": uniform()} for k in range(65)]))
    assert (len(set(find_kin(regions[:64]))), len(set(find_kin(regions)))) == (1, 65)


def test_a_forecast_that_flatters_new_runs_does_not_starve_the_later_looks(monkeypatch):
    def train(params):
        return (distance(params) + 1 / epoch for epoch in range(1, 25))

    gain_of = Explorer.gain_of
    monkeypatch.setattr(Explorer, "gain_of", lambda *given: 3 * gain_of(*given))
    space = {"x00": uniform(), "x01": uniform()}
    result = tune(train, space, direction="minimize", n_steps=24, max_steps=240, random_state=0)
    assert np.mean([row["fold"] < 2 for row in result.history]) < 0.6
