"""A training loop scores as it would alone, whatever the other runs in its process do."""

import contextlib
import io
import os
import random
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import joblib
import numpy as np
import optuna
import psutil
import pytest
import sklearn
from sklearn.exceptions import FitFailedWarning

from banditune import tune
from tests.programs import needs_posix
from tests.tuning.functions import SQUARE, curve, height

# ruff: noqa: NPY002
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
EPOCHS = 6
SMALL = {"n_steps": EPOCHS, "max_steps": 60, "random_state": 0}
one_at_a_time = lambda cause: pytest.warns(UserWarning, match=f"one run at a time.*{cause}")  # noqa: E731


def assert_as_alone(result, objective):
    for row in result.history:
        assert row["score"] == list(objective(row["params"]))[row["fold"]]
    assert result.best_score == list(objective(result.best_params))[-1]
    assert len({row["arm"] for row in result.history}) > 5
    assert result.steps_run <= SMALL["max_steps"]


def seeded(params):
    np.random.seed(1)
    random.seed(2)
    for epoch in range(1, EPOCHS + 1):
        yield curve(params, epoch) + (np.random.rand() + random.random()) / 100


def in_a_folder(params):
    with contextlib.chdir(_new_folder(params)):
        Path("state").write_text(repr(params["a"]))
        for epoch in range(1, EPOCHS + 1):
            yield curve(params | {"a": float(Path("state").read_text())}, epoch)


def _new_folder(params):
    (folder := Path(repr(params["a"]))).mkdir(exist_ok=True)
    return folder


def configured(params):
    os.environ["TUNED_B"] = repr(params["b"])
    with (
        sklearn.config_context(working_memory=params["a"]),
        contextlib.redirect_stdout(log := io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        for epoch in range(1, EPOCHS + 1):
            print(end=".")
            warnings.warn("Slow.", stacklevel=1)
            own = {"a": sklearn.get_config()["working_memory"], "b": float(os.environ["TUNED_B"])}
            yield curve(own, len(log.getvalue())) + 0 * epoch


@pytest.mark.parametrize("objective", [seeded, in_a_folder, configured])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_runs_keep_their_own_state_and_leave_the_callers(objective, n_jobs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TUNED_B", "mine")
    before = random.getstate(), sys.stdout, list(warnings.filters), threading.active_count()
    result = tune(objective, SQUARE, n_jobs=n_jobs, **SMALL)
    assert before == (random.getstate(), sys.stdout, warnings.filters, threading.active_count())
    assert (Path.cwd(), os.environ["TUNED_B"]) == (tmp_path, "mine")
    assert_as_alone(result, objective)


def test_unseeded_runs_draw_numbers_of_their_own_and_repeat_under_a_seed():
    def train(params):
        while True:
            yield np.random.rand()

    first, second = (tune(train, SQUARE, **SMALL).history for _ in range(2))
    assert [row["score"] for row in first] == [row["score"] for row in second]
    assert len({row["score"] for row in first}) == len({(r["arm"], r["fold"]) for r in first})


def test_pytorch_runs_keep_their_own_seed_and_modes():
    torch = pytest.importorskip("torch")
    X = torch.linspace(-1, 1, 32)[:, None]

    def train(params):
        torch.manual_seed(0)
        net = torch.nn.Sequential(torch.nn.Linear(1, 8), torch.nn.Dropout(params["b"] / 2))
        optimiser = torch.optim.SGD(net.parameters(), lr=params["a"] / 20)
        for _ in range(EPOCHS):
            optimiser.zero_grad()
            ((net(X).sum(1) - X[:, 0]) ** 2).mean().backward()
            optimiser.step()
            with torch.inference_mode(), torch.autocast("cpu"):
                yield -float(((net(X).sum(1) - X[:, 0]) ** 2).mean())

    assert_as_alone(tune(train, SQUARE, **SMALL), train)
    assert torch.is_grad_enabled()


@pytest.mark.parametrize("options", [{}, {"error_score": "raise"}, {"random_state": None}])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_tracker_with_one_open_run_fails_no_arm(options, n_jobs):
    runs = []

    def train(params):
        if runs:
            raise RuntimeError("A run is already open.")
        runs.append(params)
        try:
            yield from (curve(params, epoch) for epoch in range(1, EPOCHS + 1))
        finally:
            runs.clear()

    with one_at_a_time("already open"):
        result = tune(train, SQUARE, n_jobs=n_jobs, **SMALL | options)
    assert_as_alone(result, train)


def test_what_belongs_to_the_callers_thread_can_be_used():
    with contextlib.closing(sqlite3.connect(":memory:")) as database:

        def train(params):
            for epoch in range(1, EPOCHS + 1):
                yield database.execute("select ?", [curve(params, epoch)]).fetchone()[0]

        with one_at_a_time("same thread"):
            result = tune(train, SQUARE, **SMALL)
        assert_as_alone(result, train)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_one_model_that_every_run_resets_is_not_shared(backend):
    model = {}

    def train(params):
        model.update(params, epoch=0)
        for _ in range(EPOCHS):
            model["epoch"] += 1
            yield curve(model, model["epoch"])

    with one_at_a_time("scored differently"), joblib.parallel_config(backend):
        result = tune(train, SQUARE, n_jobs=2, **SMALL)
    assert_as_alone(result, train)


def test_noise_is_seldom_taken_for_a_clash():
    rng = np.random.default_rng(0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for seed in range(60):
            tune(lambda _: rng.normal(size=3), SQUARE, n_steps=3, n_iter=2, random_state=seed)
    assert len(caught) <= 2


def test_a_real_error_is_tried_alone_once_and_pausing_goes_on():
    failures = []

    def train(params):
        for epoch in range(1, EPOCHS + 1):
            if params["b"] < 0.55:
                failures.append(repr(params))
                raise ValueError(f"{params['b']} is too low.")
            yield curve(params, epoch)

    with pytest.warns(FitFailedWarning, match="too low"):
        result = tune(train, SQUARE, **SMALL)
    failed = [repr(row["params"]) for row in result.history if row["error"]]
    assert sorted(failed) == sorted(set(failures))
    assert len(failed) > 1
    # The arms that fail side by side at first are each tried alone, and no later one is.
    assert len(failed) < len(failures) <= len(failed) + 4
    with pytest.raises(ValueError, match="too low"):
        tune(train, SQUARE, error_score="raise", **SMALL)


def test_no_child_program_trains_on_behind_a_pause():
    programs, alive = [], []

    def is_alive(program):
        return program.is_running() and program.status() != psutil.STATUS_ZOMBIE

    def train(params):
        child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(60)"])
        programs.append(psutil.Process(child.pid))
        for epoch in range(1, EPOCHS + 1):
            time.sleep(0.01)
            alive.append(sum(map(is_alive, programs)))
            yield curve(params, epoch)
        child.kill()

    with one_at_a_time("child process"):
        tune(train, SQUARE, **SMALL | {"max_steps": 20})
    psutil.wait_procs(programs, timeout=10)
    assert len(programs) > 2
    assert not any(map(is_alive, programs))
    assert np.median(alive) == 1


def test_the_code_after_the_loop_runs_for_every_finished_arm():
    saved = []

    def train(params):
        for batch in range(10 * EPOCHS):
            if batch % 10 == 0:
                yield curve(params, 1 + batch // 10)
        saved.append(params)

    result = tune(train, SQUARE, **SMALL)
    assert saved == [row["params"] for row in result.history if row["fold"] == EPOCHS - 1]
    assert result.best_params in saved


def test_an_endless_loop_runs_one_epoch_too_many_just_once():
    epochs = []

    def train(params):
        while True:
            epochs.append(params)
            yield height(params)

    assert tune(train, SQUARE, **SMALL).steps_run + 1 == len(epochs)


@pytest.mark.parametrize("options", [{}, {"n_steps": 2}, {"n_repeats": 2}])
def test_a_call_may_change_its_parameters(options):
    def score(params, repeat=0):
        value = params["layers"].pop() * params["width"]
        return [value] * 2 if "n_steps" in options else value

    space = {"layers": [[1, 2], [3, 4]], "width": [1, 2, 3], "library": [np]}
    result = tune(score, space, random_state=0, **options)
    assert result.best_params == {"layers": [3, 4], "width": 3, "library": np}
    assert space["layers"] == [[1, 2], [3, 4]]


@needs_posix
@pytest.mark.parametrize(("at", "has_winner"), [(1, False), (50, True)])
@pytest.mark.parametrize("is_generator", [False, True])
def test_ctrl_c_leaves_the_result_so_far(at, has_winner, is_generator, request):
    # A shell starts a background job with Ctrl-C ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    calls, begun, ended = [], [], []

    def step(params):
        calls.append(params)
        if len(calls) == at:
            os.kill(os.getpid(), signal.SIGINT)
            for _ in range(6000):
                time.sleep(0.01)
            calls.clear()
        return height(params)

    def train(params):
        begun.append(params)
        try:
            yield from (step(params) for _ in range(EPOCHS))
        finally:
            ended.append(params)

    with pytest.raises(KeyboardInterrupt) as caught:
        tune(train, SQUARE, **SMALL) if is_generator else tune(step, SQUARE, random_state=0)
    result = caught.value.result
    assert (result.stop_reason, len(result.history)) == ("interrupted", at - 1)
    assert (len(begun), len(calls)) == (len(ended), at)
    assert result.best_score == height(result.best_params) if has_winner else not result.best_params


def test_only_finished_runs_are_complete_trials():
    trials = tune(seeded, SQUARE, **SMALL).to_optuna().trials
    assert {trial.state.name for trial in trials} == {"COMPLETE", "PRUNED"}
    for trial in trials:
        scores = list(seeded(trial.params))
        assert trial.intermediate_values[1] == scores[0]
        assert trial.state.name == "PRUNED" or trial.value == scores[-1]


@pytest.mark.filterwarnings("ignore:.*constraints_func")
def test_a_studys_infeasible_trials_are_no_starts():
    sampler = optuna.samplers.TPESampler(constraints_func=lambda trial: [trial.params["a"] - 0.5])
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for a in (0.9, 0.8, 0.7, 0.4):
        study.enqueue_trial({"a": a})
    study.optimize(lambda trial: trial.suggest_float("a", 0, 1), n_trials=4)
    rows = tune(height, SQUARE, start_from=study, n_iter=4, random_state=0).history
    assert [row["params"]["a"] for row in rows if row["reason"] == "start"][:1] == [0.4]
