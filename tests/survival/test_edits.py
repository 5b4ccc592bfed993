"""After any edit a journal gives the scores of a fresh search. Without one, it loses no fit."""

import importlib
import sys

import numpy as np
import pytest
from cues import FOLDS, X, search, y
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from banditune.tables.encoding import TableEncoder

# The winner's folds and one other fit.
CHECK = FOLDS + 1
MODEL = """
import functools, importlib, os, pathlib, random, time
import numpy as np
from sklearn.base import BaseEstimator
import config

class Model(BaseEstimator):
    def __init__(self, a=0):
        self.a = a
    def fit(self, X, y):
        with open("fits.log", "a") as log:
            log.write(".")
        {fit}
        return self
    def score(self, X, y):
        return self.a * 100 + self.limit
{rest}
"""
DECORATOR = """
class times:
    def __init__(self, function, k):
        functools.update_wrapper(self, function)
        self.k = k
    def __call__(self):
        return self.k * self.__wrapped__()
@functools.partial(times, k=?)
def one(): return 1
"""


def edit(fit, rest="", **files):
    """Describe a project. Each ``?`` is the value that gets edited."""
    files = {"model": MODEL.format(fit=fit, rest=rest), "config": "limit = 0", **files}
    return {name.replace("__", "/"): text for name, text in files.items()}


def of_config(fit, rest="", config="limit = ?"):
    return edit(fit, rest, config=config)


EDITS = {
    "literal": edit("self.limit = ?"),
    "global": edit("self.limit = K", "K = ?"),
    "global named as the attribute": edit("self.limit = limit", "limit = ?"),
    "globals()": edit("self.limit = globals()['K']", "K = ?"),
    "eval": edit("self.limit = eval('K + 0')", "K = ?"),
    "default": edit("self.limit = f()", "def f(k=?): return k"),
    "closure": edit("self.limit = f()", "f = (lambda k: lambda: k)(?)"),
    "function attribute": edit("self.limit = f.k", "def f(): pass\nf.k = ?"),
    "decorator argument": edit("self.limit = one()", DECORATOR),
    "cached function": edit("self.limit = f()", "@functools.cache\ndef f(): return ?"),
    "class attribute": edit("self.limit = self.limit + 0", "Model.limit = ?"),
    "special attribute": edit("self.limit = self.__k__", "Model.__k__ = ?"),
    "docstring": edit("self.limit = int(Doc.__doc__)", "class Doc: '?'"),
    "patched method": edit("self.limit = self.f()", "Model.f = lambda self: ?"),
    "setting beside a count": edit("S['n'] += 1; self.limit = S['k']", "S = {'n': 0, 'k': ?}"),
    "list that grows": edit("L.append(0); self.limit = L[0]", "L = [?]"),
    "rebound global": edit("global K; K = K + 0; self.limit = K", "K = ?"),
    "module attribute": of_config("self.limit = config.limit"),
    "module attribute set by the script": edit("self.limit = config.limit", "config.limit = ?"),
    "module as an argument": of_config("self.limit = f(config)", "f = lambda m: m.limit"),
    "module in a container": of_config("self.limit = M[0].limit", "M = [config]"),
    "getattr": of_config("self.limit = getattr(config, 'limit')"),
    "getattr of a built name": of_config("self.limit = getattr(config, 'LIMIT'.lower())"),
    "vars": of_config("self.limit = vars(config)['limit']"),
    "module's __getattr__": of_config("self.limit = config.k", config="__getattr__ = lambda _: ?"),
    "import in a function": edit("from late import k; self.limit = k", late="k = ?"),
    "import_module": edit("self.limit = importlib.import_module('late').k", late="k = ?"),
    "nested module": edit("self.limit = pkg.sub.limit", "import pkg.sub", pkg__sub="limit = ?"),
    "library imported in a function": edit(
        "import library; self.limit = library.k", **{"site-packages__library": "k = ?"}
    ),
    "environment": edit("self.limit = int(os.environ['K'])", "os.environ['K'] = '?'"),
    "file": edit("self.limit = int(pathlib.Path('k.py').read_text())", k="?"),
    "one arm only": of_config("self.limit = config.limit * (self.a == 1)"),
    "one fold only": of_config("self.limit = config.limit * (X[-1, 0] < 20)"),
    "unseeded, in a file": edit(
        "self.limit = int(pathlib.Path('k.py').read_text()) + 1e-6 * random.random()", k="?"
    ),
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Write a project and search with it as a new process would. Return the scores and fits."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("K", "")

    def run(files, value=3, journal="journal", **options):
        for name, text in files.items():
            path = tmp_path / f"{name}.py"
            path.parent.mkdir(exist_ok=True)
            path.write_text(text.replace("?", str(value)))
        importlib.invalidate_caches()
        (tmp_path / "fits.log").write_text("")
        try:
            model = importlib.import_module("model").Model()
            options = {"policy": "uniform", "journal": journal, **options}
            fitted = search(model, {"a": [0, 1, 2]}, **options).fit(X, y)
        finally:
            for name in ("model", "config", "late", "library", "pkg", "pkg.sub"):
                sys.modules.pop(name, None)
        scores = fitted.cv_results_["mean_test_score"].tolist()
        return scores, len((tmp_path / "fits.log").read_text())

    return run


@pytest.mark.parametrize("kind", EDITS)
def test_an_edit_gives_fresh_scores_and_undoing_it_finds_the_old_ones(kind, run):
    files = EDITS[kind]
    old, _ = run(files, 3)
    with pytest.warns(UserWarning, match="starts over"):
        new, _ = run(files, 7)
    assert new == pytest.approx(run(files, 7, journal=None)[0], abs=1e-5)
    assert new != pytest.approx(old, abs=1e-5)
    for value, expected in [(3, old), (7, new)]:
        scores, fits = run(files, value)
        assert scores == expected
        assert fits <= CHECK or "unseeded" in kind


@pytest.mark.parametrize(
    "files",
    [
        edit("self.limit = np.random.rand()"),
        edit("self.limit = np.random.default_rng().normal() * 1e3"),
        edit("self.limit = random.random()"),
        of_config(
            "self.limit = 0; self.began = config.began", config="import time; began = time.time()"
        ),
        edit("self.limit = 0; f.calls += 1", "def f(): pass\nf.calls = 0"),
    ],
)
def test_an_unchanged_script_loses_no_fit(files, run):
    first, _ = run(files)
    for _ in range(2):
        assert run(files)[0] == first


def test_two_unseeded_fits_that_tie_lose_no_fit(run, tmp_path):
    files = edit("self.limit = int(next(luck.DRAWS))", "import luck", luck="")
    luck = sys.modules["luck"] = type(sys)("luck")
    try:
        luck.DRAWS = (draw for draw in "001001001" + "2" * 13 + "21" * 20)
        assert run(files)[0] == run(files)[0]
    finally:
        del sys.modules["luck"]


def test_an_edit_that_no_fit_reads_loses_no_fit(run):
    files = of_config("self.limit = config.limit", "# Try ?.", "limit = 1\nmax_fits = ?")
    first, _ = run(files, 3)
    assert run(files, 7) == (first, CHECK)


def test_mended_code_is_tried_again(run):
    files = edit("self.limit = 1 / int(pathlib.Path('k.py').read_text())", k="?")
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        run(files, 0)
    assert run(files, 1)[0] == [1, 101, 201]


class Jitter(DummyRegressor):
    def transform(self, X):
        return X + np.random.default_rng().normal(size=X.shape)


def test_an_unseeded_leading_step_loses_no_fit(tmp_path):
    model = make_pipeline(Jitter(), Ridge())
    first, second = (search([model], journal=tmp_path).fit(X, X[:, 0]) for _ in range(2))
    assert second.history_ == first.history_


@pytest.mark.filterwarnings("ignore:The search starts over")
@pytest.mark.parametrize(("kind", "method"), [(TableEncoder, "transform"), (Ridge, "predict")])
def test_a_change_inside_our_estimators_or_a_librarys_is_seen(kind, method, tmp_path, monkeypatch):
    def best(journal):
        model = make_pipeline(TableEncoder(), Ridge()) if kind is TableEncoder else Ridge()
        return search([model], journal=journal).fit(X, X[:, 0]).best_score_

    before, usual = best(tmp_path), getattr(kind, method)
    monkeypatch.setattr(kind, method, lambda self, X: usual(self, X) * 2)
    assert best(tmp_path) == best(None) != before
