"""A grid that swaps a pipeline's last step."""

from collections import Counter

import pytest
from matplotlib.figure import Figure
from scripted_arms import Scripted, run
from sklearn.pipeline import Pipeline

from banditune.plots import plot_allocation


class Good(Scripted):
    pass


class Poor(Scripted):
    pass


GOOD, POOR = Good(shift=0.05), Poor(shift=-0.5)
FLAT = Pipeline([("last", Scripted())])


@pytest.mark.parametrize(
    ("template", "space"),
    [
        (FLAT, {"last": [POOR, GOOD], "last__other": [1, 2, 3]}),
        (FLAT, [{"last": [POOR], "last__other": [1, 2]}, {"last": [GOOD]}]),
        (FLAT, {"steps": [[("a", POOR)], [("b", GOOD)]]}),
        (Pipeline([("inner", FLAT)]), {"inner__last": [POOR, GOOD]}),
        (FLAT, {"last": [POOR, Pipeline([("a", GOOD)])]}),
    ],
)
def test_results_and_reports_name_the_step_that_was_swapped_in(template, space, capsys):
    search = run(template, space, policy="thompson", verbose=1)
    names = search.cv_results_["estimator"]
    assert search.best_name_ == names[search.best_index_] == "Good"
    assert search.leaderboard(per_family=True)["estimator"] == ["Good", "Poor"]
    assert "Winner: Good" in search._repr_html_()
    assert "leader Good" in capsys.readouterr().err
    assert search.to_optuna().best_trial.user_attrs["estimator"] == "Good"
    fits = Counter(names[row["arm"]] for row in search.history_)
    assert {name: spent["fits"] for name, spent in search.allocation_.items()} == fits
    assert search.allocation_["Good"]["best_score"] == search.best_score_
    bars = plot_allocation(search, Figure().subplots()).get_yticklabels()
    assert [label.get_text() for label in bars] == ["Good", "Poor"]


def test_a_name_that_the_user_gave_is_kept():
    assert run({"mine": (FLAT, {"last": [POOR, GOOD]})}).best_name_ == "mine"


def test_numbered_families_keep_their_numbers():
    search = run([FLAT, (FLAT, {"last": [POOR, GOOD]})])
    assert list(search.allocation_) == ["Scripted-1", "Poor-2", "Good-2"]
    assert search.to_optuna().best_params["family"] == "Scripted-2"
