"""What a verbose search writes to a log and to a terminal."""

import re
import sys
from itertools import count

import numpy as np
import pytest
from scipy.stats import uniform
from sklearn.pipeline import Pipeline

from tests.search.fakes import Scripted, X, qualities, search, y


def fit_at_a_minute_a_pull(monkeypatch):
    minutes = count()
    monkeypatch.setattr("banditune.search.progress.monotonic", lambda: 60 * next(minutes))
    search(Scripted(), qualities(40), policy="uniform", verbose=1).fit(X, y)


def test_a_log_gets_a_few_plain_lines(monkeypatch, capsys):
    fit_at_a_minute_a_pull(monkeypatch)
    log = capsys.readouterr().err
    shares = [int(line.split("%")[0]) for line in log.splitlines()]
    assert 10 < len(shares) < 30
    assert shares == sorted(shares)
    assert shares[-1] == 100
    assert log.isascii()
    assert "\r" not in log


def test_a_terminal_gets_one_line_that_is_drawn_again(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    fit_at_a_minute_a_pull(monkeypatch)
    screen = capsys.readouterr().err
    assert screen.count("\n") == 1
    assert screen.count("\r") > 100
    assert screen.split("\r")[-1].startswith("100% of budget |")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize("values", [np.linspace(0, 1, 7), uniform(0.3, 0.7)])
def test_verbose_2_shows_each_pulls_parameters_as_code(values, capsys):
    model = Pipeline([("model", Scripted(fragile=0.6))])
    fitted = search(model, {"model__a": values}, n_iter=7, verbose=2).fit(X, y)
    lines = capsys.readouterr().out.splitlines()
    assert any(row["error"] for row in fitted.history_)
    for line, row in zip(lines, fitted.history_, strict=True):
        call = re.fullmatch(rf"arm {row['arm']}, fold {row['fold']}: .*, (Scripted\(.*\))", line)[1]
        assert eval(call, {"Scripted": dict}) == fitted.cv_results_["params"][row["arm"]]
        assert ("failed" in line) == bool(row["error"])
