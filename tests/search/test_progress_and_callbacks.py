"""The progress bar, and the callbacks of scikit-learn."""

import pickle
import re

import pytest
from scipy.stats import uniform
from sklearn.base import clone
from sklearn.callback import FitCallback, ScoringMonitor
from sklearn.linear_model import LogisticRegression

from tests.search.fakes import Log, Scripted, X, ids, pulls, qualities, search, y

NOISY = Scripted(noise=0.05)


def test_a_search_is_silent_by_default(capsys):
    search(NOISY, qualities(3)).fit(X, y)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("space", "options"),
    [
        (qualities(9), {}),
        (qualities(9), {"policy": "uniform"}),
        ({"a": uniform()}, {"max_fits": 20}),
        ({"a": uniform()}, {"n_iter": 4}),
    ],
)
def test_the_bar_shows_budget_time_and_leader(space, options, capsys):
    fitted = search({"mine": (NOISY, space)}, verbose=1, **options).fit(X, y)
    out, err = capsys.readouterr()
    last = err.split("\r")[-1]
    shown = re.fullmatch(r"100% of budget.* spent, .* left, (\d+) fits, leader mine (\S+)\s*", last)
    assert shown, last
    assert int(shown[1]) == fitted.n_fits_
    assert float(shown[2]) == pytest.approx(fitted.best_score_, rel=1e-4)
    assert not out
    assert pulls(fitted) == pulls(search({"mine": (NOISY, space)}, **options).fit(X, y))


def test_verbose_2_adds_a_line_a_pull(capsys):
    fitted = search(NOISY, qualities(3), verbose=2).fit(X, y)
    assert len(re.findall(r"arm \d, fold \d", capsys.readouterr().out)) == fitted.n_fits_


def test_a_bar_that_is_cut_short_names_the_leader_so_far(capsys):
    with pytest.raises(ZeroDivisionError):
        search([Scripted(0.25), Scripted(cues={0: "raise"})], verbose=1, error_score="raise").fit(
            X, y
        )
    last = capsys.readouterr().err.split("\r")[-1]
    assert "100%" not in last
    assert "leader Scripted-1 0.25" in last


def first_row(results):
    return 0


class Recorder(FitCallback):
    def __init__(self, stop_after=None):
        self.events, self.stop_after = [], stop_after

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"<{context.task_name}")

    def on_fit_task_end(self, estimator, context):
        self.events.append(f"{context.task_name}>")
        return self.events.count("candidate-split-evaluation>") == self.stop_after


@pytest.mark.parametrize(
    "options", [{}, {"policy": "uniform"}, {"max_fits": 9, "refit": first_row}]
)
def test_callbacks_hear_of_each_task(options):
    recorder = Recorder()
    fitted = clone(search(NOISY, qualities(4), **options).set_callbacks(recorder)).fit(X, y)
    fits = ["<candidate-split-evaluation", "candidate-split-evaluation>"] * fitted.n_fits_
    refit = ["<refit-with-best-params", "refit-with-best-params>"]
    assert recorder.events == [
        "setup",
        "<fit",
        "<search",
        *fits,
        "search>",
        *refit,
        "fit>",
        "teardown",
    ]
    assert pickle.loads(pickle.dumps(fitted)).best_score_ == fitted.best_score_


def test_each_fit_is_reported_with_its_training_rows():
    class Rows(Recorder):
        def _accept_sample_weight(self, hook_name):
            return hook_name == "on_fit_task_end"

        def on_fit_task_end(self, estimator, context, *, X=None, y=None, sample_weight=None):
            self.events.append((ids(X), y.tolist(), sample_weight.tolist()))

    recorder, log = Rows(), Log()
    fitted = search(Scripted(log=log), qualities(2), refit=False).set_callbacks(recorder)
    fitted.fit(X, y, sample_weight=1 + X[:, 0])
    told = [event for event in recorder.events if isinstance(event, tuple)]
    assert told[:-2] == [(f["rows"], y[f["rows"]].tolist(), f["weights"].tolist()) for f in log]


def test_a_callback_can_stop_the_search_and_is_torn_down_after_an_error():
    recorder = Recorder(stop_after=3)
    assert search(NOISY, qualities(20)).set_callbacks(recorder).fit(X, y).stop_reason_ == "callback"
    with pytest.raises(ValueError, match="failed"):
        search(Scripted(cues={0: "raise"})).set_callbacks(recorder).fit(X, y)
    assert recorder.events.count("teardown") == 2


def test_scoring_monitor_on_the_search_and_on_its_estimator():
    labels = y > 2
    outer, inner = (ScoringMonitor(scoring_train=metric) for metric in ("accuracy", "f1"))
    model = LogisticRegression(solver="lbfgs").set_callbacks(inner)
    fitted = search(model, {"C": [1, 2]}, cv=2).set_callbacks(outer).fit(X, labels)
    rows = outer.get_logs().train_scores
    assert [row["accuracy"] for row in rows] == [fitted.score(X, labels)]
    assert len(inner.get_logs(select="all")) == fitted.n_fits_ + 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [NOISY, LogisticRegression()])
def test_scikit_learns_progress_bar(model, capsys):
    pytest.importorskip("rich")
    from sklearn.callback import ProgressBar

    search([model, model], cv=2).set_callbacks(ProgressBar()).fit(X, y > 2)
    assert re.search(r"BanditSearchCV - search.*100%", capsys.readouterr().out)
