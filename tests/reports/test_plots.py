import sys

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats
from scripted_arms import WINNER, Scripted, crowd, interrupted, race, run
from sklearn.datasets import make_regression
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.pipeline import Pipeline

from banditune import Bandit, BanditSearchCV, simulate
from banditune.beliefs import BetaBernoulli
from banditune.plots import (
    plot_allocation,
    plot_beliefs,
    plot_parameters,
    plot_progress,
    plot_race,
    plot_regret,
)

pytestmark = pytest.mark.filterwarnings("error")

PLOTS = [plot_race, plot_progress, plot_allocation, plot_beliefs, plot_parameters]
# Invalid as mathtext, and hidden from legends by its underscore.
AWKWARD = "_costs $^$"
SEARCHES = {
    "crowd": lambda: crowd(refit=False),
    "unplayed arms": lambda: crowd(max_fits=20),
    "one arm": lambda: race({"only": WINNER}),
    "one split": lambda: race({"a": [1], "b": [0]}, n_splits=1),
    "all zero": lambda: race({"a": [0] * 5, "b": [0] * 5}),
    "failed arm": lambda: race({"a": WINNER, "b": [1, None, 1, 1, 1]}),
    "many listed": lambda: run([Scripted(shift=k / 100) for k in range(20)]),
    "many families": lambda: run(
        [(Scripted(), {"shift": [k, -k]}) for k in range(1, 17)], n_splits=2
    ),
}


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module", params=SEARCHES)
def search(request):
    return SEARCHES[request.param]()


def labelled(ax):
    legend = ax.get_legend()
    return [t.get_text() for t in (legend.get_texts() if legend else ax.get_yticklabels())]


@pytest.mark.parametrize("plot", PLOTS)
def test_draws_every_kind_of_search_on_the_axes_given(plot, search, ax):
    before = pyplot.get_fignums()
    assert plot(search, ax=ax) is ax
    assert ax.has_data()
    assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()
    assert pyplot.get_fignums() == before


def test_bars_add_up_to_the_fits_spent(search, ax):
    assert sum(bar.get_width() for bar in plot_allocation(search, ax).patches) == search.n_fits_


def test_a_fit_that_scores_several_arms_is_counted_once(ax):
    search = BanditSearchCV(GradientBoostingRegressor(), {"n_estimators": [2, 4, 8]}, cv=3)
    search.fit(*make_regression(30, 2, random_state=0))
    assert len(search.history_) > search.n_fits_
    assert sum(bar.get_width() for bar in plot_allocation(search, ax).patches) == search.n_fits_


@pytest.mark.parametrize("plot", PLOTS[:-1])
def test_names_stay_text_and_inside_a_new_figure(plot):
    ax = plot(race({AWKWARD: WINNER, "long " * 60: np.add(WINNER, 0.01)}))
    figure = ax.figure
    figure.draw_without_rendering()
    pyplot.close(figure)
    assert AWKWARD in labelled(ax)
    assert all(figure.bbox.padded(1).contains(*corner) for corner in ax.get_tightbbox().corners())


def test_race_draws_running_means(ax):
    plot_race(race({"a": [1, 2, 6], "b": [2, 2, -1]}, n_splits=3), ax)
    assert [line.get_ydata()[:3].tolist() for line in ax.lines] == [[2, 2, 1], [1, 1.5, 3]]


def test_progress_climbs_to_the_best_score(ax):
    search = run(Scripted(), {"shift": [-0.01, -0.02, 0]})
    x, y = plot_progress(search, ax).lines[0].get_data()
    assert (np.diff(y) >= 0).all()
    assert (x[-1], y[-1]) == (15, search.best_score_)


@pytest.mark.parametrize("plot", [plot_race, plot_progress])
def test_a_diverged_arm_does_not_flatten_the_rest(plot, ax):
    plot(run(Scripted(), {"shift": [0, -0.01, -0.02, -1e9]}), ax)
    assert ax.get_ylim()[0] > 0.7
    assert "1 arm off the scale" in labelled(ax)


@pytest.mark.parametrize(
    "scoring",
    [
        "neg_mean_absolute_error",
        {"mae": "neg_mean_absolute_error", "r2": "r2"},
        make_scorer(mean_absolute_error, greater_is_better=False),
    ],
)
def test_a_loss_is_drawn_as_a_loss(scoring):
    search = BanditSearchCV(Ridge(), {"alpha": [1, 2]}, scoring=scoring, refit=False, cv=3)
    search.fit(*make_regression(30, 2, noise=20, random_state=0))
    first, second, third = Figure().subplots(3)
    assert plot_race(search, first).lines[-1].get_ydata()[-1] == pytest.approx(-search.best_score_)
    assert plot_progress(search, second).lines[0].get_ydata()[-1] == -search.best_score_
    assert plot_beliefs(search, third).collections[1].get_offsets()[0, 0] == -search.best_score_
    labels = {first.get_ylabel(), second.get_ylabel(), third.get_xlabel()}
    assert labels == {"mean absolute error (lower is better)"}


@pytest.mark.parametrize("plot", [plot_race, plot_progress, plot_allocation])
def test_draws_a_search_with_no_winner(plot, ax):
    assert "1 fit on 1 arm (0 finished)" in plot(interrupted(), ax).get_title()


def test_a_label_leaves_out_whole_parameters_and_keeps_what_differs(ax):
    model = Pipeline([("a_long_step", Scripted())])
    search = run(model, {"a_long_step__other": ["x", "y"], "a_long_step__shift": [0, -0.5]})
    assert "a_long_step__shift=-0.5, … [1]" in labelled(plot_race(search, ax))


@pytest.mark.parametrize("plot", PLOTS)
def test_bad_input_is_explained(plot, monkeypatch):
    with pytest.raises(NotFittedError):
        plot(BanditSearchCV(Scripted()))
    with pytest.raises(TypeError, match="BanditSearchCV, got Ridge"):
        plot(Ridge())
    search = race({"a": WINNER})
    with pytest.raises(TypeError, match="one matplotlib Axes"):
        plot(search, ax=Figure())
    monkeypatch.setitem(sys.modules, "matplotlib.axes", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        plot(search)


def test_a_mistyped_unit_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'seconds'"):
        plot_progress(race({"a": WINNER}), unit="second")


def test_beliefs_of_a_bandit_are_its_posterior_intervals(ax):
    bandit = Bandit(["unseen", "a"], belief=BetaBernoulli())
    for reward in (1, 1, 1, 0):
        bandit.tell("a", reward)
    bars = plot_beliefs(bandit, ax).collections[0].get_segments()
    assert labelled(ax) == ["a", "unseen"]
    assert bars[0][:, 0] == pytest.approx(stats.beta(4, 2).interval(0.95))
    assert bars[1][:, 0] == pytest.approx([0.025, 0.975])


def test_beliefs_under_the_max_objective_are_best_rewards(ax):
    bandit = Bandit(["a", "unseen"], objective="max")
    for reward in (3, 1):
        bandit.tell("a", reward)
    assert plot_beliefs(bandit, ax).collections[1].get_offsets()[0, 0] == 3
    assert ax.get_xlabel().startswith("best reward")


def test_beliefs_of_a_contextual_bandit_follow_the_context():
    bandit = Bandit(["up", "down"])
    for x in (-2, -1, 1, 2):
        bandit.tell("up", x, context=[x])
        bandit.tell("down", -x, context=[x])
    for x, best in ((2, "up"), (-2, "down")):
        assert labelled(plot_beliefs(bandit, Figure().subplots(), context=[x]))[0] == best


def test_regret_takes_one_result_a_list_or_a_dict():
    result = simulate("ucb", [stats.norm(0), stats.norm(1)], 20, 5, random_state=0)
    for results, label in (
        (result, result.label),
        ([result], result.label),
        ({AWKWARD: result}, AWKWARD),
    ):
        ax = plot_regret(results, Figure().subplots())
        ax.figure.draw_without_rendering()
        assert labelled(ax) == [label]
        assert ax.lines[0].get_ydata().tolist() == result.regret.tolist()
    ax = plot_regret(result, Figure().subplots(), curve="optimal_share")
    assert ax.lines[0].get_ydata().tolist() == result.optimal_share.tolist()


def test_regret_explains_what_it_takes():
    with pytest.raises(TypeError, match="plot_progress"):
        plot_regret(BanditSearchCV(Scripted()))
    with pytest.raises(ValueError, match="empty"):
        plot_regret([])
