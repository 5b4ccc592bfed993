"""A journal is resumed through noise, and never with a winner whose score has changed."""

import warnings
from contextlib import contextmanager

import numpy as np
import pytest
from cues import X, search, y
from scipy.stats import uniform
from sklearn.dummy import DummyRegressor

from banditune import tune

pytestmark = pytest.mark.filterwarnings("error:The search starts over")
LINE = {"x": uniform()}


class Outside:
    """State that no key can see, as that of a file or a service."""

    def __init__(self, seed=0):
        self.setting, self.calls, self.rng = 0, 0, np.random.default_rng(seed)

    def __reduce__(self):
        return str, ()

    def noise(self):
        self.calls += 1
        return self.rng.normal()


@contextmanager
def starting_over():
    with pytest.warns(UserWarning, match="starts over.*run again, and its .* moved by"):
        yield


def training(outside, noise=0.0):
    def objective(params):
        for epoch in range(1, 9):
            late = outside.setting if epoch == 8 else 0
            yield late - abs(params["x"] - 0.3) - 1 / epoch + noise * outside.noise()

    return objective


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_change_of_the_last_epoch_alone_is_seen(noise, tmp_path):
    outside, options = Outside(), {"n_steps": 8, "max_steps": 50, "random_state": 0}
    objective = training(outside, noise)
    first = tune(objective, LINE, journal=tmp_path, **options)
    assert tune(objective, LINE, journal=tmp_path, **options).best_score == first.best_score
    outside.setting = -1
    with starting_over():
        result = tune(objective, LINE, journal=tmp_path, **options)
    truth = -1 - abs(result.best_params["x"] - 0.3) - 1 / 8
    assert result.best_score == pytest.approx(truth, abs=1e-9 + 4 * noise)


def test_a_run_that_now_ends_later_is_seen(tmp_path):
    outside, options = Outside(), {"n_steps": 9, "max_steps": 40, "journal": tmp_path}

    def objective(params):
        for epoch in range(3 + outside.setting):
            yield params["x"] + epoch

    first = tune(objective, LINE, random_state=0, **options)
    assert tune(objective, LINE, random_state=0, **options).best_score == first.best_score
    outside.setting = 2
    with starting_over():
        result = tune(objective, LINE, random_state=0, **options)
    assert result.best_score == result.best_params["x"] + 4


def test_a_run_that_now_rises_after_a_plateau_at_its_old_end_is_seen(tmp_path):
    outside, options = Outside(), {"n_steps": 9, "max_steps": 40, "journal": tmp_path}

    def objective(params):
        for gain in [0, 1, 1, 1, 1, 2][: 3 + outside.setting]:
            yield params["x"] + gain

    tune(objective, LINE, random_state=0, **options)
    outside.setting = 3
    with starting_over():
        result = tune(objective, LINE, random_state=0, **options)
    assert result.best_score == result.best_params["x"] + 2


@pytest.mark.parametrize("changed", range(4))
def test_a_change_of_one_repeat_is_seen(changed, tmp_path):
    outside, options = Outside(), {"n_repeats": 4, "max_steps": 24, "journal": tmp_path}

    def objective(params, repeat):
        # The repeats differ by far more than the change, which makes none of that noise.
        score = 100 * repeat + params["x"] + 0.001 * outside.noise()
        return score + (outside.setting if repeat == changed else 0)

    tune(objective, LINE, random_state=0, **options)
    outside.setting = -1
    with starting_over():
        result = tune(objective, LINE, random_state=0, **options)
    assert result.best_score == pytest.approx(149.75 + result.best_params["x"], abs=0.01)


@pytest.mark.parametrize("metric", ["first", "second"])
def test_a_scorer_that_changes_for_the_winner_alone_is_seen(metric, tmp_path):
    outside = Outside()

    def scorer(model, X, y):
        scores = dict.fromkeys(["first", "second"], model.constant)
        scores[metric] += outside.setting if model.constant == 5 and X[0, 0] == 20 else 0
        return scores

    model = DummyRegressor(strategy="constant")
    fitted = search(model, {"constant": range(6)}, scoring=scorer, journal=tmp_path).fit(X, y)
    outside.setting = 3
    with starting_over():
        assert fitted.fit(X, y).cv_results_[f"mean_test_{metric}"][fitted.best_index_] == 6


def test_noise_is_told_from_change(tmp_path):
    false_alarms, found, calls = 0, 0, []
    for seed in range(20):
        outside = Outside(seed)

        def objective(params, outside=outside):
            return outside.setting - abs(params["x"] - 0.3) + 0.05 * outside.noise()

        def starts_over(seed=seed, objective=objective):
            with warnings.catch_warnings(record=True, action="always") as caught:
                tune(objective, LINE, max_steps=12, random_state=0, journal=tmp_path / str(seed))
            return bool(caught)

        starts_over()
        false_alarms += starts_over()
        calls.append(outside.calls - 12)
        outside.setting = 1 if seed % 2 else -1
        found += starts_over()
    assert (false_alarms, found) == (0, 20)
    assert np.mean(calls) < 6


def test_an_objective_that_sometimes_fails_is_resumed(tmp_path):
    outside = Outside()

    def objective(params):
        outside.setting -= 1
        return params["x"] / (outside.setting <= 0)

    first = tune(objective, LINE, max_steps=6, journal=tmp_path)
    outside.setting = 3
    assert tune(objective, LINE, max_steps=6, journal=tmp_path).history == first.history


def test_an_arm_that_is_now_ruled_out_is_not_run(tmp_path):
    tried = []

    def objective(params):
        tried.append(params["x"])
        return params["x"]

    tune(objective, {"x": [1, 2, 3]}, journal=tmp_path)
    tried.clear()
    tune(objective, {"x": [1, 2, 3]}, journal=tmp_path, constraint=lambda params: params["x"] < 3)
    assert tried == [2, 1]
