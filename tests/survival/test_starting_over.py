"""A search that starts over says why, and searches that share a folder on purpose say nothing."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from cues import X, search
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import cross_validate

from banditune import tune
from banditune.journal import restarts, resuming
from banditune.objectives.cv import evaluation

pytestmark = pytest.mark.filterwarnings("error:The search starts over")
y = np.sin(X[:, 0])


def ridge(folder, **options):
    return search(Ridge(), {"alpha": [1, 10]}, journal=folder).set_params(**options)


def new_program():
    restarts.used.clear()


@pytest.mark.parametrize(
    ("changes", "target", "why"),
    [
        ({}, y + 1, "data or splits"),
        ({"cv": 2}, y, "data or splits"),
        ({"scoring": "neg_max_error"}, y, "scoring"),
        ({"estimators__tol": 0.1}, y, "estimators or spaces"),
        ({"param_distributions": {"alpha": [1, 20]}}, y, "estimators or spaces"),
        ({"return_train_score": True}, y, "return_train_score"),
    ],
)
def test_a_changed_key_is_explained_once(changes, target, why, tmp_path):
    ridge(tmp_path).fit(X, y)
    new_program()
    with pytest.warns(UserWarning, match=f"starts over.*differs in its {why}[,.]"):
        ridge(tmp_path, **changes).fit(X, target)
    new_program()
    ridge(tmp_path, **changes).fit(X, target)


def test_a_function_that_is_edited_in_a_notebook_is_explained(tmp_path):
    tune(lambda params: params["x"], {"x": [1, 2]}, journal=tmp_path)
    with pytest.warns(UserWarning, match="differs in its code"):
        tune(lambda params: -params["x"], {"x": [1, 2]}, journal=tmp_path)


def test_an_earlier_releases_journal_of_another_key_is_pointed_out(tmp_path):
    shutil.copy(Path(__file__).with_name("version_1.jsonl"), tmp_path)
    with pytest.warns(UserWarning, match="earlier banditune"):
        ridge(tmp_path).fit(X, y)


def test_nested_cross_validation_is_quiet_also_when_resumed(tmp_path):
    splits = [(np.delete(np.arange(30), fold), [fold, fold + 1]) for fold in range(4)]
    for done in (2, 4):
        new_program()
        cross_validate(ridge(tmp_path, refit=True), X, y, cv=splits[:done], error_score="raise")
    assert len(list(tmp_path.glob("*.jsonl"))) == 4


def test_nested_cross_validation_on_workers_is_quiet(tmp_path):
    # scikit-learn hands the filter that makes a warning an error to its workers.
    cross_validate(ridge(tmp_path, refit=True), X, y, cv=4, n_jobs=2, error_score="raise")


def test_a_loop_over_a_functions_data_is_quiet(tmp_path):
    for shift in range(3):
        tune(lambda params, shift=shift: params["x"] + shift, {"x": [1, 2]}, journal=tmp_path)


def test_other_searches_and_other_files_are_no_cause(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"a": 1}\n' * 3)
    ridge(tmp_path).fit(X, y)
    new_program()
    search(Lasso(), {"alpha": [1, 10]}, journal=tmp_path).fit(X, y)
    new_program()
    ridge(tmp_path, param_distributions={"tol": [0.1, 0.2]}).fit(X, -y)


def test_a_score_that_another_release_got_wrong_is_not_resumed(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(resuming, "_own_source", list)
        earlier.setattr(evaluation, "quick_score", lambda *_: 9.0)
        assert ridge(tmp_path).fit(X, y).best_score_ == 9
    with pytest.warns(UserWarning, match="starts over.*moved by"):
        assert ridge(tmp_path).fit(X, y).best_score_ == ridge(None).fit(X, y).best_score_
    assert ridge(tmp_path).fit(X, y).best_score_ < 9
