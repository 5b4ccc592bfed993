"""The space as Optuna sees it."""

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.svm import SVR

from banditune.space.dimensions import as_dimension
from banditune.space.families import read_branches
from banditune.space.optuna import OptunaSpace, Parameter


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (stats.uniform(2, 3), FloatDistribution(2, 5)),
        (stats.loguniform(1e-3, 10), FloatDistribution(1e-3, 10, log=True)),
        (stats.randint(1, 200), IntDistribution(1, 199)),
        (IntDistribution(2, 64, log=True), IntDistribution(2, 64, log=True)),
        (IntDistribution(10, 50, step=10), IntDistribution(10, 50, step=10)),
        (FloatDistribution(0, 1, step=0.25), FloatDistribution(0, 1, step=0.25)),
        (FloatDistribution(2, 2, log=True), FloatDistribution(2, 2, log=True)),
        (["a", None, 3], CategoricalDistribution(["a", None, 3])),
        (np.array([1, 2]), CategoricalDistribution([1, 2])),
        ([(8,), (8, 8)], CategoricalDistribution(["(8,)", "(8, 8)"])),
        ([1, 1.0], CategoricalDistribution(["1", "1.0"])),
        ([Ridge(), Ridge()], CategoricalDistribution(["Ridge()[0]", "Ridge()[1]"])),
    ],
)
def test_bounds_scales_steps_and_categories_are_kept(given, expected):
    assert Parameter("p", as_dimension("p", given)).distribution == expected


def test_other_distributions_keep_their_shape():
    parameter = Parameter("p", as_dimension("p", stats.expon(scale=3)))
    code = parameter.suggest(optuna.trial.FixedTrial({"p": 0.9}))
    assert code == pytest.approx(stats.expon(scale=3).ppf(0.9))
    assert parameter.encode(code) == pytest.approx(0.9)


def test_trials_and_points_convert_both_ways():
    branches = read_branches(
        {
            "ridge": (Ridge(), {"alpha": stats.loguniform(0.1, 10)}),
            "svr": (SVR(), [{"C": [1, 10]}, {"C": [0.1], "degree": stats.randint(2, 5)}]),
        }
    )
    space = OptunaSpace(branches)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    seen = set()
    for _ in range(20):
        trial = study.ask()
        branch, point = space.suggest(trial)
        codes = dict(zip(branches[branch].dimensions, point, strict=True))
        assert space.params(branch, codes) == trial.params
        assert space.distributions(branch) == trial.distributions
        seen.add(trial.params["family"])
    assert seen == {"ridge", "svr[1]", "svr[2]"}
