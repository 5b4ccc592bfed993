"""Journals that version 0.1.0 wrote resume whole, under any versions of the libraries.

The samples are never written again. `tests/stored/test_stored_journals.py` tests their names.
"""

import json
import shutil
from pathlib import Path

import joblib
import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import Ridge

from banditune import BanditSearchCV

STORED = Path(__file__).parents[1] / "stored"
BOOSTER = GradientBoostingRegressor(max_depth=1, random_state=0)
SIZES = {"learning_rate": stats.loguniform(0.01, 1), "n_estimators": stats.randint(2, 30)}
RIDGES = [(Ridge(fit_intercept=fit), {"alpha": stats.loguniform(1, 1e4)}) for fit in (True, False)]

# The rows of data, the estimators and the options of each sample.
SEARCHES = {
    "grid": (60, [(Ridge(), {"alpha": [0.1, 10, 1000], "fit_intercept": [True, False]})], {}),
    "shared_sizes": (60, [(BOOSTER, SIZES)], {"max_fits": 10}),
    "row_samples": (12_000, RIDGES, {"time_budget": 600, "callback": lambda row: True}),
}


def run(name, folder):
    rows, estimators, options = SEARCHES[name]
    X = np.sin(np.arange(rows * 3.0) ** 2).reshape(rows, 3)
    y = X @ [3, 2, 1] + np.cos(np.arange(rows))
    search = BanditSearchCV(estimators, cv=2, random_state=0, journal=folder, **options)
    with joblib.parallel_config("threading"):
        return search.fit(X, y)


@pytest.mark.parametrize("name", SEARCHES)
def test_every_saved_score_is_taken_up(name, tmp_path):
    # A key holds the versions of libraries, so the sample takes the name of a new journal.
    run(name, tmp_path)
    [path] = tmp_path.glob("*.jsonl")
    sample = shutil.copy(STORED / f"journal_{name}.jsonl", path).read_bytes()
    fits = [line for line in map(json.loads, sample.splitlines()) if "scores" in line]
    saved = [
        (f["fold"], s["value"], s["fit_time"]) for f in fits if not f["rows"] for s in f["scores"]
    ]

    resumed = run(name, tmp_path)
    pulls = [(row["fold"], row["score"], row["fit_time"]) for row in resumed.history_]
    assert pulls[: len(saved)] == saved
    assert len(fits) <= resumed.n_fits_ <= (resumed.max_fits or np.inf)
    assert path.read_bytes().startswith(sample)
    assert list(tmp_path.glob("*.jsonl")) == [path]
