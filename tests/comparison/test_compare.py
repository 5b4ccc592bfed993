"""`compare` as a user meets it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import make_scorer, zero_one_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from banditune import compare
from banditune.comparison import Comparison
from banditune.comparison.runs import Finish, Run
from banditune.policies import UCB

X, y = load_iris(return_X_y=True)
TREE = DecisionTreeClassifier(random_state=0)
DEPTHS = {"max_depth": [1, 3]}
SMALL = {"max_fits": 12, "cv": 3, "n_repeats": 1, "random_state": 0}
AWKWARD = "_<b>$\\nonsense$"


class NeverFitted(DummyClassifier):
    def fit(self, X, y):
        pytest.fail("Bad input must be refused before any fit.")


def run_of(*scores_at):
    finishes = [Finish(fits / 10, fits, score, "tree", {}) for fits, score in scores_at]
    return Run(finishes, finishes[-1] if finishes else None, 4, 20, 2.0, {}, [])


@pytest.fixture
def result():
    runs = {
        "optuna": [run_of((5, 0.5), (20, 0.8))] * 2,
        AWKWARD: [run_of((5, 0.9))] * 2,
        "slow": [run_of((5, 0.6))] * 2,
        "empty": [run_of((5, 0.6)), run_of()],
    }
    return Comparison(
        runs, dict.fromkeys(runs, np.array([0.7, 0.9])), "optuna", None, 20, "f1", 1 / 3
    )


@pytest.mark.parametrize(
    ("estimators", "space"),
    [
        (TREE, DEPTHS),
        (TREE, [{"max_depth": [1]}, {"max_leaf_nodes": [5]}]),
        ([DummyClassifier(), GaussianNB()], None),
        ([(TREE, DEPTHS), DummyClassifier()], None),
        ({"tree": (TREE, DEPTHS), "dummy": DummyClassifier()}, None),
    ],
)
def test_every_form_of_estimators(estimators, space):
    strategies = ["uniform", "grid", "optuna_pruned"]
    summary = compare(estimators, X, y, strategies, param_distributions=space, **SMALL).summary
    assert summary["cv_score"] == pytest.approx([summary["cv_score"][0]] * 3)
    assert min(summary["held_out_score"]) > 0.85


def test_a_time_budget_with_frames_and_several_metrics():
    frame, labels = pd.DataFrame(X, index=np.arange(150)[::-1]), pd.Series(y).astype(str)
    options = SMALL | {"max_fits": None, "time_budget": 60, "scoring": ["neg_log_loss", "accuracy"]}
    result = compare(
        [GaussianNB(), DummyClassifier()], frame, labels, [UCB(c=1), "grid"], **options
    )
    table = pd.DataFrame(result.summary)
    assert result.unit == "seconds"
    assert table["strategy"].tolist() == [repr(UCB(c=1)), "grid"]
    assert table["cv_score"].between(-0.5, 0).all()
    assert table["speedup"].notna().all()


@pytest.mark.parametrize("seed", [lambda: 0, lambda: np.random.default_rng(0)])
def test_the_same_seed_gives_the_same_result(seed):
    family = DummyRegressor(strategy="quantile"), {"quantile": stats.uniform()}
    options = SMALL | {"n_repeats": 2, "cv": 2, "max_fits": 6}
    first, second = (
        compare([family], X, y, **options | {"random_state": seed()}) for _ in range(2)
    )
    assert first.baseline == "optuna"
    second = pickle.loads(pickle.dumps(second))
    for name, runs in first.runs.items():
        assert [r.winner.params for r in runs] == [r.winner.params for r in second.runs[name]]
        assert runs[0].winner.params != runs[1].winner.params or name == "thompson"


def test_a_precomputed_kernel_scores_as_the_kernel_does():
    plain = compare([SVC(kernel="linear")], X, y, ["grid"], **SMALL).summary
    given = compare([SVC(kernel="precomputed")], X @ X.T, y, ["grid"], **SMALL).summary
    for column in ("cv_score", "held_out_score"):
        assert given[column] == plain[column]


def test_no_target():
    family = KMeans(n_init=1, random_state=0), {"n_clusters": [1, 3]}
    result = compare([family], X, strategies=["grid"], **SMALL)
    assert result.runs["grid"][0].winner.params == {"n_clusters": 3}


def test_failures_are_summed_up_in_one_warning():
    with pytest.warns(FitFailedWarning) as caught:
        compare([(TREE, {"max_depth": [-1, 2]})], X, y, ["grid", "uniform"], **SMALL)
    assert len(caught) == 1
    assert "1 of 'grid'" in str(caught[0].message)
    with pytest.raises(ValueError, match=r"(?s)Every fit of 'grid' failed.*max_depth"):
        compare([(TREE, {"max_depth": [-1]})], X, y, ["grid"], **SMALL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategies": ["random", "optuma"]}, "Did you mean 'optuna'"),
        ({"strategies": ["random", "grid"]}, "'random_state' of NeverFitted is continuous"),
        ({"strategies": "optuna"}, r"write \['optuna'\]"),
        ({"strategies": []}, "at least one"),
        ({"strategies": ["random", UCB]}, "pass an instance"),
        ({"baseline": "grid"}, "not one of the strategies"),
        ({"max_fits": None}, "needs a budget"),
        ({"max_fits": 2}, "at least 3"),
        ({"time_budget": 0}, "positive number"),
        ({"n_repeats": 1.5}, "whole number"),
        ({"test_size": 20}, "between 0 and 1"),
        ({"scoring": "acuracy"}, "Did you mean 'accuracy'"),
        ({"cv": [(np.arange(140), np.arange(140, 150))]}, "Pass a splitter"),
    ],
)
def test_bad_input_is_refused_before_any_fit(options, message):
    family = NeverFitted(), {"random_state": stats.uniform()}
    with pytest.raises((TypeError, ValueError), match=message):
        compare([family], X, y, **SMALL | options)


def test_the_summary(result):
    table = pd.DataFrame(result.summary)
    np.testing.assert_array_equal(table["speedup"], [1, 4, np.nan, np.nan])
    np.testing.assert_array_equal(table["reached_at"], [20, 5, np.nan, np.nan])
    np.testing.assert_array_equal(table["cv_score"], [0.8, 0.9, 0.6, np.nan])
    np.testing.assert_array_equal(result.progress("optuna", "seconds").spent, [0, 0.5, 2])


def test_the_table_as_text_and_html(result):
    lines = str(result).splitlines()
    assert lines[2].startswith(AWKWARD)
    assert lines[2].endswith("4 (4 to 4)")
    assert lines[3].endswith("not reached")
    assert "empty finished no arm in 1" in lines[-1]
    assert "_&lt;b&gt;" in result._repr_html_()
    assert "<b>" not in result._repr_html_()


def held_out(ratio=1 / 3, **scores):
    runs = {name: [run_of((5, 0.5))] * len(values) for name, values in scores.items()}
    arrays = {name: np.array(values) for name, values in scores.items()}
    return Comparison(runs, arrays, "base", None, 20, "f1", ratio)


def test_held_out_differences_get_the_corrected_paired_t_interval():
    base, other = [0.8, 0.9, 0.7, 0.85], [0.82, 0.89, 0.74, 0.86]
    summary = held_out(other=other, base=base).summary
    low, high = stats.ttest_rel(other, base).confidence_interval()
    reach = (high - low) / 2 * np.sqrt(1 + 4 / 3)
    ends = summary["held_out_low"][0], summary["held_out_high"][0]
    assert ends == pytest.approx((0.015 - reach, 0.015 + reach), rel=1e-3)


def test_the_table_says_which_held_out_differences_are_within_noise():
    base, noise = np.array([0.8, 0.9, 0.7, 0.85]), np.array([1, -1, 2, 0]) / 1000
    rivals = {"up": base + noise + 0.05, "down": base - noise - 0.05, "near": base + noise}
    assert str(held_out(base=base, **rivals, twin=base, lost=base * np.nan)).splitlines()[-3:] == [
        "Held out, better than base (95% interval): up.",
        "Held out, worse than base (95% interval): down.",
        "Held out, within noise of base (95% interval): near, twin.",
    ]
    for unknown in (held_out(base=[0.1], up=[0.9]), held_out(None, base=base, **rivals)):
        assert "may be within noise" in str(unknown)


@pytest.mark.parametrize(
    ("scoring", "name"),
    [
        (None, "accuracy"),
        (["f1_macro", "accuracy"], "f1_macro"),
        (make_scorer(zero_one_loss, greater_is_better=False), "neg_zero_one_loss"),
    ],
)
def test_the_metric_is_named(scoring, name):
    result = compare([GaussianNB()], X, y, ["grid"], scoring=scoring, **SMALL)
    assert f"Scores are {name} (" in str(result)
    assert f" {name} " in result.plot(Figure().subplots()).get_ylabel()


def test_a_swapped_step_is_named_and_refitted(capsys):
    family = Pipeline([("last", DummyClassifier())]), {"last": [TREE]}
    result = compare([DummyClassifier(), family], X, y, ["grid", "uniform"], **SMALL, verbose=1)
    assert result.runs["grid"][0].winner.family == "DecisionTreeClassifier-2"
    assert min(result.summary["held_out_score"]) > 0.85
    assert capsys.readouterr().err == "Repeat 1 of 1\n"


def test_the_plot_shows_each_mean_curve_under_its_own_name(result):
    figure = Figure()
    ax = result.plot(figure.subplots())
    figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()][:4] == list(result.runs)
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), [[5, 0.5], [20, 0.8], [20, 0.8]])
