"""Fitted searches that version 0.1.0 pickled still open and give the same answers."""

import gzip
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.base import clone

from banditune import plots
from banditune.tables.frames import read_columns
from tests.stored.write_searches import HERE, NUMBERS, VERSION, answers, new_rows

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore::sklearn.exceptions.InconsistentVersionWarning"
)


def load(name):
    return pickle.loads(gzip.decompress((HERE / f"{name}.pickle.gz").read_bytes()))


@pytest.fixture(scope="module")
def stored():
    try:
        return load(f"searches_sklearn_{VERSION}")
    except FileNotFoundError:
        pytest.skip(f"No searches are stored for scikit-learn {VERSION}; see write_searches.py.")


def test_columns_are_read_as_before_under_any_scikit_learn():
    readers, blocks = load("readers")
    for reader, column, block in zip(readers, read_columns(new_rows()), blocks, strict=True):
        assert_allclose(reader.read(column), block, rtol=1e-12)


@pytest.mark.parametrize("name", ["classification", "regression", "plain"])
def test_a_search_predicts_the_same_also_when_pickled_again(stored, name):
    search, expected, labels = stored[name]
    X = NUMBERS if name == "plain" else new_rows()
    for copy in (search, pickle.loads(pickle.dumps(search))):
        assert_allclose(answers(copy, X), expected, rtol=1e-9)
        assert copy.predict(X).tolist() == pytest.approx(labels)


def test_results_and_history_are_whole(stored):
    search = stored["plain"][0]
    results = search.cv_results_
    assert set(results["estimator"]) == {"tree", "linear"}
    assert len(search.history_) == results["n_folds"].sum()
    for row in search.history_:
        assert results[f"split{row['fold']}_test_score"][row["arm"]] == row["score"]
    assert results["mean_test_score"][search.best_index_] == search.best_score_


def test_the_leaderboard_and_the_study_show_every_arm(stored):
    search = stored["plain"][0]
    board, study = search.leaderboard(top=None), search.to_optuna()
    assert board["params"][0] == search.best_params_
    assert len(board["params"]) == np.count_nonzero(search.cv_results_["n_folds"])
    assert search.best_name_ in str(board)
    assert f"Winner: {search.best_name_}" in search._repr_html_()
    assert [trial.params for trial in study.trials] == stored["trials"]
    assert study.best_value == search.best_score_


@pytest.mark.parametrize("plot", ["race", "progress", "allocation", "beliefs", "parameters"])
def test_plots_are_drawn(stored, plot):
    assert getattr(plots, f"plot_{plot}")(stored["plain"][0], ax=Figure().subplots()).has_data()


def test_arguments_added_since_have_their_defaults(stored):
    search = stored["plain"][0]
    assert search.get_params()["warm_start"] is False
    assert search.estimator is search.estimators
    assert clone(search).get_params().keys() == search.get_params().keys()
    assert "warm_start" not in repr(search)
