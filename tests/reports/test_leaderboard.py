import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scripted_arms import WINNER, Scripted, crowd, interrupted, race, run
from sklearn.datasets import make_regression
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from banditune import BanditSearchCV
from benchmarks.leaderboard import called_worse

NOISE = np.array([0.001, -0.001, 0.0, 0.0005, -0.0005])
SCRIPTS = {
    "far": WINNER + NOISE - 0.1,
    "best": WINNER,
    "near": WINNER + NOISE - 0.004,
    "noisy": WINNER + 60 * NOISE - 0.01,
}


def verdicts(search, **options):
    board = search.leaderboard(**options)
    return dict(zip(board["estimator"], board["verdict"], strict=True))


def test_columns_make_a_frame_with_the_winner_first():
    search = race(SCRIPTS)
    frame = pd.DataFrame(search.leaderboard())
    assert frame["estimator"].tolist() == ["best", "near", "noisy", "far"]
    assert frame["arm"][0] == search.best_index_
    assert frame["difference"].tolist() == pytest.approx([0, -0.004, -0.01, -0.1])
    # Four arms make six pairs, and an arm that is judged on its own noise gets half the risk.
    reach = stats.t(4).isf(0.0125 / 6) * np.sqrt((1 / 5 + 1 / 4) * NOISE.var(ddof=1))
    assert frame.loc[3, ["low", "high"]].tolist() == pytest.approx([-0.1 - reach, -0.1 + reach])
    assert frame["fit_time"].tolist() == search.cv_results_["mean_fit_time"][frame["arm"]].tolist()


@pytest.mark.parametrize(
    ("tolerance", "near", "noisy", "far"),
    [
        (0, "worse", "undecided", "worse"),
        (None, "equivalent", "undecided", "worse"),
        (0.5, "equivalent", "equivalent", "equivalent"),
    ],
)
def test_verdicts_follow_the_tolerance(tolerance, near, noisy, far):
    expected = {"best": "equivalent", "near": near, "noisy": noisy, "far": far}
    assert verdicts(race(SCRIPTS), tolerance=tolerance) == expected


def test_default_tolerance_follows_the_units_of_the_score():
    losses = {name: 1e6 * (np.array(scores) - 1.8) for name, scores in SCRIPTS.items()}
    assert verdicts(race(losses)) == verdicts(race(SCRIPTS))


@pytest.mark.parametrize(("unit", "offset"), [(1e-300, 0), (1e300, 0), (1, 1e9), (1, -1e11)])
def test_verdicts_ignore_scale_and_offset(unit, offset):
    search = race({name: unit * np.array(scores) + offset for name, scores in SCRIPTS.items()})
    assert verdicts(search, tolerance=0.009 * unit) == verdicts(race(SCRIPTS))
    assert verdicts(search)["far"] == "worse"
    assert "nan" not in repr(search.leaderboard())


def test_constant_differences_on_all_folds_are_decided():
    search = race({"best": [1] * 5, "twin": [1] * 5, "chance": [0.5] * 5})
    expected = {"best": "equivalent", "twin": "equivalent", "chance": "worse"}
    assert verdicts(search, tolerance=0) == expected


def test_rounding_alone_is_no_difference():
    search = race({"best": WINNER, "twin": np.nextafter(WINNER, 0)})
    assert search.leaderboard(tolerance=0)["verdict"] == ["equivalent"] * 2


def test_one_split_decides_nothing_and_says_so():
    search = race(SCRIPTS, n_splits=1)
    assert search.leaderboard()["verdict"][1:] == ["undecided"] * 3
    assert "One split gives no interval" in repr(search.leaderboard())


def test_paused_arms_are_paired_by_fold_and_unplayed_arms_left_out():
    search = crowd(max_fits=30)
    board = search.leaderboard(top=None)
    assert sorted(board["arm"]) == np.flatnonzero(search.cv_results_["n_folds"]).tolist()
    assert min(board["n_folds"]) < 5
    gaps = [params["shift"] - search.best_params_["shift"] for params in board["params"]]
    assert board["difference"] == pytest.approx(gaps)


def test_failed_arms_are_left_out_whatever_the_error_score():
    search = race({"best": WINNER, "broken": [1, 1, None, 1, 1]}, error_score=5, refit=False)
    assert search.leaderboard()["estimator"] == ["best"]


def test_the_steering_metric_is_compared():
    scoring = {"up": lambda m, X: m.score(X), "down": lambda m, X: -m.score(X)}
    board = race(SCRIPTS, scoring=scoring, refit="down").leaderboard()
    assert board["estimator"] == ["far", "noisy", "near", "best"]
    assert "by down" in repr(board)


def test_a_winner_picked_by_refit_leads_and_better_arms_are_not_worse():
    board = race(SCRIPTS, refit=lambda results: 0).leaderboard()
    assert board["estimator"][:2] == ["far", "best"]
    assert board["low"][1] > 0
    assert "worse" not in board["verdict"]


def test_top_and_per_family_pick_the_rows():
    search = run(
        {"b": (Scripted(), {"shift": [-0.2, -0.1]}), "a": (Scripted(), {"shift": [-0.01, 0]})}
    )
    assert search.leaderboard(top=2)["estimator"] == ["a", "a"]
    assert search.leaderboard(per_family=True)["params"] == [{"shift": 0}, {"shift": -0.1}]


@pytest.mark.parametrize("prefix", ["", "last__"])
def test_only_the_best_size_of_an_ensemble_is_shown(prefix):
    def board(rates, **options):
        model = HistGradientBoostingRegressor(min_samples_leaf=2)
        model = Pipeline([("last", model)]) if prefix else model
        space = {f"{prefix}max_iter": [1, 2, 3], f"{prefix}learning_rate": rates}
        search = BanditSearchCV(model, space, cv=[(range(20), range(20))], refit=False)
        return search.fit(*make_regression(20, 2, random_state=0)).leaderboard(**options)

    shown = board([0.1, 0.5])
    assert [list(params.values()) for params in shown["params"]] == [[0.5, 3], [0.1, 3]]
    assert "Passed over: 4 arms" in str(shown)
    assert len(board([0.1, 0.5], top=None)["arm"]) == 6
    assert len(board([0.1])["arm"]) == 3


def test_arms_with_the_same_scores_give_way_to_others():
    search = run(Scripted(), {"shift": [0, -0.1, -0.2], "other": range(4)})
    for top, shifts in [(3, [0, -0.1, -0.2]), (4, [0, 0, -0.1, -0.2])]:
        assert [params["shift"] for params in search.leaderboard(top=top)["params"]] == shifts


def test_nearly_the_same_settings_give_way_to_others():
    search = run(Scripted(), {"shift": stats.uniform()}, n_splits=2, n_iter=40)
    shifts = [params["shift"] for params in search.leaderboard(top=4)["params"]]
    assert shifts[0] == search.best_params_["shift"]
    assert (np.diff(shifts) <= -0.05).all()


@pytest.mark.parametrize("value", ["rbf", 1.0, 1, np.float64(0.123456), None, (8, 8), 1e-5])
def test_printed_parameters_can_be_pasted_back(value):
    model = Pipeline([("long_name_" * 6 + "end", Pipeline([("last", Scripted())]))])
    prefix = f"{model.steps[0][0]}__last__"
    search = run(model, {f"{prefix}other": [value], f"{prefix}shift": [0.5]}, n_splits=1)
    printed = str(search.leaderboard()).splitlines()[1]
    pasted = eval(f"dict({printed[printed.index(prefix) :]})")
    assert pasted == search.best_params_
    assert isinstance(value, type(pasted[f"{prefix}other"]))


def test_prints_as_a_table_also_after_pickling():
    board = pickle.loads(pickle.dumps(race(SCRIPTS).leaderboard()))
    lines = str(board).splitlines()
    assert lines[1].split()[:5] == ["1", "best", "0.9000", "5/5", "winner"]
    assert lines[4].split()[:8] == ["0", "far", "0.8000", "5/5", "-0.1", "-0.1", "to", "-0.097"]
    assert lines[3].split()[8:10] == ["undecided", f"{board['high'][2]:.2g}"]
    assert "Against the winner: 1 equivalent, 1 undecided, 1 worse." in lines[-1]


@pytest.mark.parametrize(
    "options", [{"tolerance": -1}, {"tolerance": np.nan}, {"tolerance": "1%"}, {"top": 0}]
)
def test_bad_arguments_are_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        race(SCRIPTS).leaderboard(**options)


def test_needs_results_and_a_winner():
    with pytest.raises(NotFittedError, match="Call fit"):
        BanditSearchCV(Scripted()).leaderboard()
    with pytest.raises(ValueError, match="no winner"):
        interrupted().leaderboard()


def test_one_of_two_equal_trees_is_rarely_called_worse():
    worse = called_worse("tree", 200, 2, "thompson", n_runs=40)
    assert stats.binomtest(int(worse.sum()), len(worse), 0.05, "greater").pvalue > 0.01
