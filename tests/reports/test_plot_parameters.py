import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats
from scripted_arms import Scripted, crowd, interrupted, run

from banditune.plots import plot_parameters

pytestmark = pytest.mark.filterwarnings("error")


def draw(search, **options):
    return plot_parameters(search, Figure().subplots(), **options)


def ticks(ax):
    return [label.get_text() for label in ax.get_xticklabels()]


def marks(ax):
    return np.concatenate([collection.get_offsets() for collection in ax.collections])


def test_each_arm_lies_at_its_value_and_score():
    search = crowd()
    ax, results = draw(search), search.cv_results_
    expected = np.column_stack([results["param_shift"], results["mean_test_score"]])
    np.testing.assert_allclose(np.sort(marks(ax), axis=0), np.sort(expected, axis=0))
    assert len(ax.collections[0].get_offsets()) == (results["n_folds"] == 5).sum()
    assert ax.lines[0].get_xydata().tolist() == [[0, search.best_score_]]


@pytest.mark.parametrize(
    ("values", "scale", "labels"),
    [
        ([1, 10, 100], "log", ["1", "10", "100"]),
        ([0, 0.01, 0.1, 1], "log", ["0", "0.01", "0.1", "1"]),
        ([None, 2, 4, 6], "linear", ["2", "4", "6", "None"]),
        (["scale", 1e-3, 1, np.inf], "log", ["0.001", "1", "scale", "inf"]),
        ([-100, 1, 100], "linear", ["-100", "1", "100"]),
        ([True, False], "linear", ["True", "False"]),
        ([(8,), [8, 8], "$^$"], "linear", ["(8,)", "[8, 8]", "$^$"]),
        (list("abcdefghijklm"), "linear", [*"abcdefghi", "4 more"]),
        (range(1, 41), "linear", None),
        (stats.loguniform(1e-3, 10), "log", None),
        (stats.uniform(0, 10), "linear", None),
    ],
)
def test_the_axis_suits_the_values(values, scale, labels):
    options = {"n_iter": 8} if hasattr(values, "rvs") else {}
    search = run(Scripted(), {"other": values}, n_splits=1, **options)
    ax = draw(search)
    assert ax.get_xscale() == scale
    assert labels in (None, ticks(ax))
    x, (left, right) = marks(ax)[:, 0], ax.get_xlim()
    assert len(x) == len(search.cv_results_["params"])
    assert ((left < x) & (x < right)).all()


def test_failed_and_diverged_arms_are_at_the_edge():
    ax = draw(run(Scripted(), {"shift": [0, -0.01, -0.02, -0.03, -1e9, None]}))
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend == ["winner", "finished", "off the scale", "failed"]
    assert ax.get_ylim()[0] > 0.5
    assert ax.lines[-1].get_xdata() == pytest.approx(ax.get_xticks()[-1])


def test_a_search_with_no_winner_is_drawn():
    assert len(marks(draw(interrupted()))) == 1


def test_each_family_gets_a_panel_for_each_parameter_that_varies():
    poor = Scripted(), {"shift": [-0.2, -0.1], "other": [1]}
    search = run({"poor": poor, "$^$": (Scripted(), {"shift": [0, 0.1], "other": ["$^$", "b"]})})

    def panels(ax):
        return [(cell.get_title(), cell.get_xlabel()) for cell in ax.figure.axes]

    ax = plot_parameters(search)
    ax.figure.draw_without_rendering()
    pyplot.close(ax.figure)
    assert panels(ax) == [("", "family"), ("$^$", "other"), ("$^$", "shift"), ("poor", "shift")]
    assert panels(draw(search, params="shift")) == [("$^$", "shift"), ("poor", "shift")]
    assert panels(draw(search, family="poor")) == [("poor", "shift")]
    with pytest.raises(ValueError, match="Did you mean 'shift'"):
        draw(search, params=["shfit"])
    with pytest.raises(ValueError, match="Did you mean 'poor'"):
        draw(search, family="por")
    with pytest.raises(ValueError, match="must be a subplot"):
        plot_parameters(search, Figure().add_axes((0, 0, 1, 1)))
