"""The hint of which range to widen."""

import re

import numpy as np
import pytest
from scipy import stats
from scripted_arms import Scripted, run
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import ElasticNet
from sklearn.pipeline import Pipeline
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from banditune import BanditSearchCV


class Undeclared(Scripted):
    """Takes any parameter and declares no limits, as the boosting libraries do."""

    def set_params(self, **params):
        vars(self).update(params)
        return self


def hints(search):
    return re.findall(r"Widen the range of (\S+) (\w+)wards", str(search.leaderboard()))


def hints_when_best_is(model, name, values, best):
    def scoring(model, X, y):
        return float(getattr(model, name) == best)

    search = BanditSearchCV(model, {name: values}, scoring=scoring, cv=[(range(6), [6])])
    return [way for _, way in hints(search.fit(np.eye(7, 3), np.arange(7.0)))]


@pytest.mark.parametrize(
    ("model", "name", "values", "lowest", "highest"),
    [
        (SVR(), "C", [1, 10, 100], ["down"], ["up"]),
        (SVR(), "gamma", [0.01, "scale", 1.0], ["down"], ["up"]),
        (SVR(), "degree", [1, 3], [], ["up"]),
        (ElasticNet(), "l1_ratio", [0.1, 0.5, 0.99], ["down"], []),
        (DecisionTreeRegressor(), "max_depth", [2, None, 8], ["down"], []),
        (DecisionTreeRegressor(), "min_samples_leaf", [1, 3], [], ["up"]),
        (DecisionTreeRegressor(), "min_samples_split", [2, 3], [], ["up"]),
        (DecisionTreeRegressor(), "ccp_alpha", [0, 0.1], [], ["up"]),
        (DecisionTreeRegressor(), "max_features", [0.5, 1.0], ["down"], []),
        (DecisionTreeRegressor(), "max_features", [1, 3], [], []),
        (DecisionTreeRegressor(), "random_state", [1, 3], [], []),
        (GradientBoostingRegressor(n_estimators=1), "subsample", [0.5, 1], ["down"], []),
        (HistGradientBoostingRegressor(max_iter=1), "max_bins", [15, 255], ["down"], []),
        (Undeclared(), "rsm", [0.5, 1], ["down"], []),
        (Undeclared(), "subsample", [0.5, 1.0], ["down"], []),
        (Undeclared(), "reg_lambda", [0, 1.0], [], ["up"]),
        (Undeclared(), "min_child_weight", [1, 5], ["down"], ["up"]),
        (Undeclared(), "l2_leaf_reg", [1, 5], ["down"], ["up"]),
        (Undeclared(), "aspect_ratio", [0.5, 2.0], ["down"], ["up"]),
        (Undeclared(), "num_leaves", [2, 31], [], ["up"]),
        (Undeclared(), "max_depth", [-1, 3, 8], [], []),
        (Undeclared(), "offset", [-5, 0], ["down"], ["up"]),
    ],
)
def test_an_end_is_named_unless_it_is_a_natural_limit(model, name, values, lowest, highest):
    assert hints_when_best_is(model, name, values, values[0]) == lowest
    assert hints_when_best_is(model, name, values, values[-1]) == highest


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        ({"shift": [1, 2, 3], "other": [5, 6]}, [("shift", "up")]),
        ({"shift": stats.uniform(1, 1)}, [("shift", "up")]),
        ({"shift": stats.norm()}, [("shift", "up")]),
        ({"shift": stats.beta(2, 2), "other": [1]}, [("shift", "up")]),
        ({"shift": [1]}, []),
        ([{"other": [1, 2], "shift": [0]}, {"other": [2, 3], "shift": [-1]}], []),
    ],
)
def test_only_a_range_that_gains_towards_its_end_is_named(space, expected):
    assert hints(run(Scripted(), space, policy="thompson", max_fits=60)) == expected


def test_no_hint_inside_a_range_or_where_another_dict_goes_on():
    assert hints_when_best_is(SVR(), "C", [1, 10, 100], 10) == []

    def peaked(model, X):
        return -abs(model.shift - 2)

    assert hints(run(Scripted(), [{"shift": [1, 2]}, {"shift": [3, 4]}], scoring=peaked)) == []
    kinds = [{"shift": [1, 2], "other": ["a"]}, {"shift": [3, 4], "other": ["b"]}]
    assert hints(run(Scripted(), kinds, scoring=peaked)) == [("shift", "up")]


def test_the_printed_leaderboard_gives_the_full_name():
    search = run(Pipeline([("last", Scripted())]), {"last__shift": [0.5, 0.25]})
    hint = "Widen the range of last__shift upwards: the winner's 0.5 is at its top."
    assert str(search.leaderboard()).endswith(hint)
    assert "Widen the range of last__shift upwards" in search._repr_html_()
