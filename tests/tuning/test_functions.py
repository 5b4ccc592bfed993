"""`tune` on plain and repeated functions, and what all kinds of objective share."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.exceptions import FitFailedWarning

from banditune import plots, tune
from tests.tuning.functions import SQUARE, curve, height, steps

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def noisy(params, repeat):
    luck = np.random.default_rng([repeat, int(1e6 * params["a"])]).normal()
    return height(params) + repeat + 0.01 * luck


def training(params):
    return (curve(params, epoch) for epoch in range(1, 9))


KINDS = {
    "plain": (lambda sign: lambda p: sign * height(p), {"max_steps": 30}, height),
    "repeated": (
        lambda sign: lambda p, repeat: sign * noisy(p, repeat),
        {"n_repeats": 4, "max_steps": 60},
        lambda p: np.mean([noisy(p, repeat) for repeat in range(4)]),
    ),
    "stepped": (
        lambda sign: lambda p: (sign * score for score in training(p)),
        {"n_steps": 8, "max_steps": 80},
        lambda p: curve(p, 8),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_either_direction_finds_the_best_and_reports_in_the_users_sign(kind):
    make, options, truth = KINDS[kind]
    rows, options = [], options | {"random_state": 0}
    high = tune(make(1), SQUARE, **options)
    low = tune(make(-1), SQUARE, direction="minimize", callback=rows.append, **options)
    assert height(high.best_params) > -0.01
    assert high.best_score == -low.best_score == pytest.approx(truth(high.best_params))
    assert (high.stop_reason, high.steps_run) == ("max_steps", len(high.history))
    assert high.steps_run <= options["max_steps"]
    assert rows == low.history
    assert steps(high) == [(params, fold, -score) for params, fold, score in steps(low)]

    low = pickle.loads(pickle.dumps(low))
    board, study = low.leaderboard(), low.to_optuna()
    assert (board["params"][0], board["score"][0]) == (low.best_params, low.best_score)
    assert (study.best_params, study.best_value) == (low.best_params, low.best_score)
    assert "lower is better" in str(board)
    assert "Winner" in low._repr_html_()
    for name in ("race", "progress", "allocation", "beliefs", "parameters"):
        assert getattr(plots, f"plot_{name}")(low, ax=Figure().subplots()).has_data()
    assert tune(make(1), SQUARE, start_from=low, **options).history[0]["params"] == low.best_params


@pytest.mark.parametrize("kind", KINDS)
def test_starts_constraint_patience_and_a_callback_steer(kind, capsys):
    make, options, _ = KINDS[kind]
    options = options | {"random_state": 0, "max_steps": None}
    start, rule = {"a": 0.9, "b": 0.1}, lambda p: p["a"] > p["b"]
    result = tune(make(1), SQUARE, start_from=start, constraint=rule, patience=6, **options)
    assert (result.history[0]["params"], result.stop_reason) == (start, "patience")
    assert all(rule(row["params"]) for row in result.history)
    stopped = tune(make(1), SQUARE, callback=lambda row: True, verbose=2, **options)
    assert stopped.stop_reason == "callback"
    assert stopped.steps_run < 10
    assert "a=0.5" in capsys.readouterr().out


@pytest.mark.parametrize("kind", KINDS)
def test_a_grid_of_several_dicts_is_tried_in_full(kind):
    make, options, _ = KINDS[kind]
    grid = [{"a": [0.1, 0.3, 0.9], "b": [0.2, 0.7]}, {"a": [0.0], "b": [0.0], "c": ["x", None]}]
    for caps in {"max_steps": None}, {"max_steps": 500}, {"n_iter": 50, "max_steps": None}:
        result = tune(make(1), grid, random_state=0, **options | caps)
        assert result.best_params == {"a": 0.3, "b": 0.7}
        assert len({row["arm"] for row in result.history}) == 8
        assert result.stop_reason in ("settled", "exhausted")


def test_repeats_are_raced():
    result = tune(noisy, SQUARE, n_repeats=20, n_iter=20, random_state=0)
    assert result.steps_run < 20 * 20 / 2
    folds = [row["fold"] for row in result.history if row["params"] == result.best_params]
    assert sorted(folds) == list(range(20))


def test_failures_are_summed_up_or_raised():
    def fragile(params):
        return np.array([height(params)]) if params["a"] < 0.4 else 1 / 0

    with pytest.warns(FitFailedWarning, match="ZeroDivisionError"):
        assert tune(fragile, SQUARE, n_iter=12, random_state=0).best_params["a"] < 0.4
    with pytest.raises(ZeroDivisionError):
        tune(fragile, SQUARE, error_score="raise")
    with pytest.raises(ValueError, match="All the 3 arms tried failed"):
        tune(lambda params: np.nan, SQUARE, n_iter=3)


def test_a_journal_resumes_as_if_unbroken(tmp_path):
    def interrupt(row):
        if row["fit"] == 9:
            raise KeyboardInterrupt

    options = {"n_repeats": 3, "max_steps": 25, "random_state": 0}
    with pytest.raises(KeyboardInterrupt):
        tune(noisy, SQUARE, journal=tmp_path, callback=interrupt, **options)
    rows = []
    resumed = tune(noisy, SQUARE, journal=tmp_path, callback=rows.append, **options)
    assert steps(resumed) == steps(tune(noisy, SQUARE, **options))
    assert rows == resumed.history[9:]


def never(params):
    pytest.fail("The objective was called.")
    yield


@pytest.mark.parametrize(
    ("objective", "space", "options", "message"),
    [
        (3, SQUARE, {}, "must be a function"),
        (never, SQUARE, {}, "pass n_steps"),
        (noisy, SQUARE, {}, "Without n_repeats"),
        (height, SQUARE, {"n_repeats": 3}, r"objective\(params, repeat\)"),
        (never, SQUARE, {"n_steps": 3, "n_repeats": 3}, "cannot go together"),
        (never, SQUARE, {"n_steps": 0}, "n_steps"),
        (never, SQUARE, {"n_steps": 9, "max_steps": 8}, "max_steps=8 is too small"),
        (never, SQUARE, {"n_steps": 9, "direction": "minimise"}, "Did you mean 'minimize'"),
        (never, None, {"n_steps": 9}, "space must be"),
        (never, {"a": 0.5}, {"n_steps": 9}, "must be a list or a distribution"),
        (never, SQUARE, {"n_steps": 9, "start_from": {"a": 2}}, "outside the space"),
        (training, SQUARE, {}, "pass n_steps"),
        (height, SQUARE, {"n_steps": 9}, "must yield a score"),
        (lambda params: None, SQUARE, {}, "must give one number"),
        (lambda params: [(1, 2)], SQUARE, {"n_steps": 9}, "must give one number"),
    ],
)
def test_bad_input_is_refused_at_once(objective, space, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tune(objective, space, **options)
