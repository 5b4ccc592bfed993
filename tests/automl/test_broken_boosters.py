"""A booster that is installed but cannot be loaded."""

import sys

import numpy as np
import pytest

from banditune import BanditAutoRegressor

X = np.random.default_rng(0).normal(size=(100, 3))


@pytest.fixture
def spoil(tmp_path, monkeypatch):
    def spoil(library, error):
        (tmp_path / f"{library}.py").write_text(f"raise {error}('libomp.dylib not found')")
        monkeypatch.delitem(sys.modules, library, raising=False)
        monkeypatch.syspath_prepend(tmp_path)

    return spoil


def fit(max_fits, **options):
    split = [(range(70), range(70, 100))]
    model = BanditAutoRegressor(None, cv=split, max_fits=max_fits, random_state=0, **options)
    return model.fit(X, X[:, 0] + X[:, 1])


@pytest.mark.parametrize(
    ("library", "error"),
    [("lightgbm", "OSError"), ("xgboost", "ValueError"), ("catboost", "ImportError")],
)
def test_the_other_families_go_on_after_one_warning(spoil, library, error):
    spoil(library, error)
    with pytest.warns(
        UserWarning, match=f"{library} is installed but cannot.*libomp.dylib"
    ) as said:
        model = fit(10)
    tried = list(model.search_.cv_results_["estimator"])
    assert len(said) == 1
    assert library not in tried
    assert tried[0] == ("boosting" if library == "lightgbm" else "lightgbm")
    assert model.score(X, X[:, 0] + X[:, 1]) > 0.9


def test_a_family_that_was_asked_for_is_an_error(spoil):
    spoil("xgboost", "OSError")
    with pytest.raises(ImportError, match=r"'xgboost' cannot be used.*Reinstall.*libomp\.dylib"):
        fit(2, families=["linear", "xgboost"])


@pytest.mark.filterwarnings("error")
def test_a_short_fit_does_not_load_a_library_whose_turn_never_comes(spoil):
    spoil("catboost", "SystemExit")
    fit(3)
