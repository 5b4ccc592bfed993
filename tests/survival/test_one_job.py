"""At one job, a limit may change when a search stops, never what a fit computes."""

import importlib
import os
import random
import sys

import numpy as np
import pytest
from cues import PATIENCE, X, search, y
from sklearn.linear_model import Ridge
from sklearn.tree import ExtraTreeRegressor

from banditune import tune
from tests.programs import run_script

pytestmark = pytest.mark.filterwarnings("error:The fits need")

SHOP = """
import abc, dataclasses, enum, functools, importlib, logging, os, sqlite3, threading, time
from numpy.random import rand
from random import random
import stock.prices
from stock.prices import TABLE

with open("imports.log", "a") as imports:
    imports.write(".")

PRICE, UNSET = 1, object()
LOCK, DATABASE, LOG = threading.Lock(), sqlite3.connect(":memory:"), open("shop.log", "w")
MIXED = {"database": DATABASE, "numbers": (n for n in range(9)), "price": 1}
logger = logging.getLogger(__name__)

class Size(enum.Enum):
    SMALL = 1
    def __init__(self, value):
        self.rate = value

@dataclasses.dataclass
class Options:
    price: int = 1
    size: Size = Size.SMALL

class Base(abc.ABC):
    @functools.cached_property
    def price(self):
        return PRICE

class Till(Base):
    rate = 1
    def total(self):
        return super().price * self.rate

@functools.singledispatch
def weigh(value):
    return PRICE

@functools.lru_cache(maxsize=0)
def cached():
    return PRICE

def helper(value=UNSET):
    return 1 if value is UNSET else 0

def late():
    from stock import late
    return late.PRICE

def locked():
    with LOCK:
        LOG.write(".")
        return PRICE

def accessors(rate=0):
    def set_rate(value):
        nonlocal rate
        rate = value
    return set_rate, lambda: rate

set_rate, get_rate = accessors()
OPTIONS = Options()
"""

# What a scorer reads, and what the script does beforehand.
SETTINGS = {
    "global": ("PRICE * helper()", "shop.PRICE = value"),
    "computed name": ("globals()['price'.upper()]", "shop.PRICE = value"),
    "nested module": ("stock.prices.PRICE", "shop.stock.prices.PRICE = value"),
    "import in a function": ("late()", "import stock.late; stock.late.PRICE = value"),
    "class attribute": ("Till().total()", "shop.Till.rate = value"),
    "instance": ("OPTIONS.price * OPTIONS.size.rate", "shop.OPTIONS.price = value"),
    "shared container": ("TABLE[0] * (TABLE is stock.prices.TABLE)", "shop.TABLE[0] = value"),
    "container of handles": ("MIXED['price']", "shop.MIXED['price'] = value"),
    "patched function": ("helper()", "shop.helper = lambda: value"),
    "decorated functions": ("(cached() + weigh(0)) / 2", "shop.PRICE = value"),
    "closures": ("set_rate(PRICE) or get_rate()", "shop.PRICE = value"),
    "import by C code": ("PRICE * time.strptime('1', '%H').tm_hour", "shop.PRICE = value"),
    "lock and log": ("locked()", "shop.PRICE = value"),
}


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """Return a function that imports the module, with a scorer that gives an expression."""
    monkeypatch.chdir(tmp_path)
    # Another path would cost a new worker for each test.
    folder = tmp_path.parent / "modules"
    (folder / "stock").mkdir(parents=True, exist_ok=True)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (folder / "stock" / "prices.py").write_text("PRICE, TABLE = 1, [1]")
    for path in (folder / "stock" / "late.py", folder / "apart.py"):
        path.write_text("PRICE = 1")

    def load(expression):
        (folder / "shop.py").write_text(f"{SHOP}\ndef scorer(*_): return {expression}")
        return importlib.import_module("shop")

    yield load
    sys.modules["shop"].LOG.close()
    sys.modules["shop"].DATABASE.close()
    for name in ("shop", "stock", "stock.prices", "stock.late", "apart"):
        sys.modules.pop(name, None)


def limited(scoring, model=None, **options):
    options = options or {"fit_timeout": PATIENCE}
    fitted = search([model or Ridge()], scoring=scoring, error_score="raise", **options).fit(X, y)
    return fitted.best_score_


@pytest.mark.parametrize("kind", SETTINGS)
def test_fits_see_what_the_script_set_and_import_nothing_again(kind, shop, tmp_path):
    expression, statement = SETTINGS[kind]
    module = shop(f"({expression}) * (os.getpid() != {os.getpid()})")
    for value, limit in [(40, "fit_timeout"), (7, "time_budget")]:
        exec(statement, {"shop": module, "value": value})
        assert limited(module.scorer, **{limit: PATIENCE}) == value
    assert (tmp_path / "imports.log").read_text() == "."


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("DATABASE.execute('pragma user_version').fetchone()[0]", "Connection"),
        ("importlib.import_module('APART'.lower()).PRICE", "apart"),
    ],
)
def test_fits_that_need_what_cannot_be_copied_run_in_the_caller(expression, cause, shop):
    module = shop(expression)
    module.DATABASE.execute("pragma user_version = 40")
    importlib.import_module("apart").PRICE = 40
    with pytest.warns(UserWarning, match=f"{cause}.*cannot end a running fit"):
        assert limited(module.scorer) == 40


def test_the_global_generators_go_on_as_in_the_caller(shop):
    module = shop("rand() + random()")

    def run(**options):
        np.random.seed(0)  # noqa: NPY002
        random.seed(0)
        model = ExtraTreeRegressor(max_depth=1)
        fitted = search([model], refit=True, **options).fit(X, X[:, 0])
        drawn = limited(module.scorer, **options)
        return fitted.best_score_, fitted.predict(X).tolist(), drawn, module.scorer()

    assert run(fit_timeout=PATIENCE) == run(fit_timeout=None)


def test_a_patch_to_a_library_lasts_as_long_as_in_the_caller(monkeypatch):
    def predict(self, X):
        return np.full(len(X), 3)

    with monkeypatch.context() as patched:
        patched.setattr(Ridge, "predict", predict)
        assert limited("neg_mean_absolute_error") == -3
    assert limited("neg_mean_absolute_error") == 0


def test_numpys_error_state_reaches_the_fits():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        limited(lambda *_: min(1 / np.float64(0), 1))


SCRIPT = """
import warnings
from cues import *

class Mine(Cued):
    def score(self, X, y):
        return globals()["price".upper()] * (os.getpid() != CALLER)

warnings.simplefilter("error")
PRICE, CALLER = 40, os.getpid()
print(search([Mine()], fit_timeout=PATIENCE).fit(X, y).best_score_)
"""


def test_a_scripts_own_globals_reach_the_fits(tmp_path):
    assert float(run_script(SCRIPT, tmp_path)) == 40


def test_annotations_may_name_types_that_only_a_type_checker_imports(tmp_path):
    def objective(params: Unknown) -> Unknown:  # noqa: F821
        return params["a"]

    result = tune(objective, {"a": [1, 3, 2]}, fit_timeout=PATIENCE, journal=tmp_path)
    assert result.best_score == 3
