"""Changed anything never matches; the same thing in another process does."""

import functools
import os
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from optuna.distributions import FloatDistribution
from scipy import sparse, stats
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Lasso, Ridge
from sklearn.metrics import get_scorer, make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from banditune.journal import fingerprint
from banditune.space.families import read_branches
from tests.programs import run_script

X = np.arange(12.0).reshape(4, 3)
y = np.arange(4.0)


def define(source):
    """Return ``f`` as a notebook cell would define it."""
    namespace = {"__name__": "__main__", "functools": functools}
    exec(source, namespace)
    return namespace["f"]


def space(values):
    return read_branches(Ridge(), {"alpha": values})


def weighted():
    with config_context(enable_metadata_routing=True):
        return Ridge().set_fit_request(sample_weight=True)


def test_different_things_differ():
    sources = [
        "f = lambda a, b: a + b",
        "f = lambda a, b: a - b",
        "f = lambda a, b=1: a - b",
        "f = lambda a, *, b=1: a - b",
        "f = lambda a, *, b=2: a - b",
        *(
            template.replace("?", value)
            for value in "12"
            for template in [
                "f = lambda: ?",
                "K = ?\nf = lambda: K",
                "K = {'a': ?}\nf = lambda: [K[k] for k in 'a']",
                "f = (lambda k: lambda: k)(?)",
                "g = lambda: ?\nf = lambda: g()",
                "@functools.cache\ndef g(): return ?\nf = lambda: g()",
                "f = functools.partial(lambda k: k, k=?)",
                "class A:\n def m(self): return ?\nclass B(A): pass\nf = B()",
                "class A:\n k = ?\nf = A()",
                "class A:\n @property\n def k(self): return ?\nf = A()",
                "class A:\n def m(self): return self.k\na = A(); a.k = ?; f = a.m",
            ]
        ),
    ]
    things = [
        *(X, X + np.eye(4, 3), X.astype("f4"), X.reshape(3, 4), X.tolist(), X.astype(object)),
        *(np.ma.masked_less(X, 1), np.ma.masked_less(X, 2)),
        *(sparse.csr_array(X), sparse.csr_array(X * 2), sparse.csc_array(X)),
        *([1, 2], ["1", "2"], [1.0, 2.0], [[1], 2], [True, 2], ["ab", "c"], ["a", "bc"]),
        *(pd.DataFrame(X), pd.DataFrame(X * 2), pd.DataFrame(X, columns=list("abc"))),
        *(pd.Series(["a", "b"]), pd.Series(["a", None]), pd.Series(["a", "b"], index=[1, 0])),
        *(pd.Series(pd.Categorical(["a"], categories=list(c))) for c in ("ab", "ac", "ba")),
        *(pd.Series([1, v], dtype="Int64") for v in (None, 0)),
        *(pd.Series(pd.date_range(year, periods=2, tz="UTC")) for year in ("2020", "2021")),
        *(pl.DataFrame({"a": v}) for v in ([1, 2], [1, 3], [1, None], ["x"], ["y"])),
        *(Ridge(), Ridge(2), Lasso(), weighted(), Ridge(random_state=np.random.RandomState(0))),
        *(StandardScaler(), StandardScaler().set_output(transform="pandas")),
        *(make_pipeline(FunctionTransformer(f), Ridge()) for f in (np.sin, np.cos)),
        *(FrozenEstimator(Ridge().fit(X, target)) for target in (y, -y)),
        *({"init_model": Ridge().fit(X, target)} for target in (y, -y)),
        *map(space, ([1, 2], [1, 3], stats.uniform(), stats.expon(), stats.expon(scale=2))),
        *(space(FloatDistribution(1, 2, log=log)) for log in (False, True)),
        *(space(stats.rv_discrete(values=([1, v], [0.5, 0.5]))) for v in (2, 3)),
        *(get_scorer("f1_macro"), get_scorer("f1_micro"), get_scorer("accuracy")),
        *map(define, sources),
        *(make_scorer(define(source)) for source in sources[:2]),
    ]
    seen = {}
    for thing in things:
        assert seen.setdefault(fingerprint(thing), thing) is thing


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (X, np.asfortranarray(X)),
        (X[:, ::2], X[:, ::2].copy()),
        ([X, X], [X, X.copy()]),
        (pd.DataFrame(X), pd.concat([pd.Series(X[:, k]) for k in range(3)], axis=1)),
        (sparse.csr_array(([1, 2], [1, 0], [0, 2])), sparse.csr_array(np.array([[2, 1]]))),
        (Ridge(), Ridge().fit(X, y)),
        (read_branches([Ridge()]), read_branches([Ridge().fit(X, y)])),
        (space(stats.expon()), space(clone(stats.expon(), safe=False))),
        (define("f = lambda: 1"), define("\n\nK = 2\nf = lambda: 1  # Moved.")),
        ({"lock": threading.Lock()}, {"lock": threading.Lock()}),
    ],
)
def test_equal_things_match(one, other):
    assert fingerprint(one) == fingerprint(other)


def test_use_does_not_change_a_space():
    [branch] = space(stats.expon())
    before = fingerprint(branch)
    branch.dimensions["alpha"].distribution.rvs()
    assert branch.size == np.inf
    assert fingerprint(branch) == before


@pytest.mark.parametrize(
    "source",
    [
        "LOG = []\ndef f(): LOG.append(1)",
        "N = 0\ndef f():\n global N\n N += 1",
        "N = {'calls': 0}\ndef f(): N['calls'] += 1",
        "f = (lambda log: lambda: log.append(1))([])",
        "class f:\n n = 0\n def __init__(self): type(self).n += 1",
        "class f:\n log = []\n def __init__(self): self.log.append(1)",
    ],
)
def test_what_code_records_about_its_calls_is_no_change(source):
    function = define(source)
    before = fingerprint(function)
    function()
    assert fingerprint(function) == before


@pytest.mark.parametrize(
    "source",
    ["import own\nf = lambda: own.loss()", "def f():\n from own import loss\n return loss()"],
)
def test_the_users_own_modules_are_followed(source, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    keys = set()
    for value in ("1", "1000"):
        (tmp_path / "own.py").write_text(f"def loss(): return {value}")
        keys.add(fingerprint(define(source)))
        del sys.modules["own"]
    assert len(keys) == 2


SCRIPT = """
import dataclasses, enum, logging, re
import numpy as np, pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import make_scorer, r2_score
from sklearn.pipeline import make_pipeline
from numpy.random import rand
from banditune.journal import fingerprint
from banditune.space.families import read_branches

WORDS, log, pattern = {"a", "b", "c", "d"}, logging.getLogger("mine"), re.compile("a+")
Kind = enum.Enum("Kind", "A B")

@dataclasses.dataclass
class Options:
    kind: Kind = Kind.A
    tags: list = dataclasses.field(default_factory=list)

class Mine(TransformerMixin, BaseEstimator):
    def __init__(self, k=1, options=Options()):
        self.k, self.options = k, options
    def fit(self, X, y, sample_weight=None):
        log.info(pattern, rand(), WORDS, y in {"p", "q", "r"})
        return super().fit(X)
    def transform(self, X):
        return Mine().transform(X)

frame = pd.DataFrame({"a": ["x", "y"], "b": [1.0, None]}).astype({"a": "category"})
forest = RandomForestRegressor(2, random_state=0).fit([[0], [1]], [0, 1])
pipeline = make_pipeline(Mine(), FrozenEstimator(forest))
branches = read_branches(pipeline, {"mine__k": stats.poisson(3)})
print(fingerprint(frame, branches, make_scorer(lambda a, b: r2_score(a, b))))
"""


def test_another_process_gets_the_same_key(tmp_path):
    key = run_script(SCRIPT, tmp_path)
    # Another seed puts sets in another order.
    command, environment = [sys.executable, "-c", SCRIPT], os.environ | {"PYTHONHASHSEED": "4242"}
    assert subprocess.check_output(command, env=environment, text=True) == key
