"""Results that are not a search's, where lower is better, in every report and plot."""

from dataclasses import replace

import optuna
import pytest
from matplotlib.figure import Figure
from scripted_arms import Scripted, run

from banditune import plots
from banditune.reports import Reports


class Minimised(Reports):
    """Losses of 1.1, 1.6 and 2.1, with no estimator."""

    def __init__(self):
        source = run(Scripted(), {"shift": [-2, -2.5, -3]})._report_source()
        branch = replace(source.arms[0][0], estimator=None)
        arms = [(branch, point) for _, point in source.arms]
        words = {"metric": "loss", "fold": "repeat", "fit": "step"}
        self.source = replace(source, arms=arms, minimize=True, **words)

    def _report_source(self):
        return self.source


def test_reports_show_the_users_own_numbers_and_words():
    result = Minimised()
    board, study = result.leaderboard(top=2), result.to_optuna()
    assert board["score"] == pytest.approx([1.1, 1.6])
    assert board["low"][1] <= board["difference"][1] == pytest.approx(0.5)
    assert board["verdict"][1] == "worse"
    assert "by loss (lower is better)" in str(board)
    assert "with loss 1.100 over 5 repeats" in result._summary_html()
    assert study.direction == optuna.study.StudyDirection.MINIMIZE
    assert study.best_value == pytest.approx(1.1)
    assert study.best_trial.intermediate_values[5] == pytest.approx(1.1)


@pytest.mark.parametrize("name", ["race", "progress", "parameters", "beliefs", "allocation"])
def test_plots_draw_the_loss(name):
    ax = getattr(plots, f"plot_{name}")(Minimised(), Figure().subplots())
    assert "loss (lower is better)" in ax.get_xlabel() + ax.get_ylabel() + ax.get_title()
    assert min(ax.get_xlim() if name in ("beliefs", "allocation") else ax.get_ylim()) >= 0
