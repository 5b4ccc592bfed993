"""What is tried, what the caps allow, and why a search stops."""

import time
import warnings
from collections import Counter

import joblib
import numpy as np
import pytest
from optuna.distributions import FloatDistribution, IntDistribution
from scipy import stats
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from banditune import BanditSearchCV, policies
from banditune.policies.names import NAMES
from banditune.scheduling.settings import Settings
from tests.search.fakes import Log, Scripted, X, pulls, qualities, search, y

NOISY = Scripted(noise=0.05)
SQUARE = {"a": stats.uniform(), "b": stats.uniform()}
# Each with a test of membership, and its size.
DIMENSIONS = [
    ([0.4], lambda v: v == 0.4, 1),
    ([0.9, 0.1, 0.5], lambda v: v in (0.1, 0.5, 0.9), 3),
    (np.arange(7) / 7, lambda v: v in np.arange(7) / 7, 7),
    (stats.randint(0, 2), lambda v: type(v) is int and v in (0, 1), 2),
    (IntDistribution(0, 4, step=2), lambda v: type(v) is int and v in (0, 2, 4), 3),
    (FloatDistribution(0.25, 1, step=0.25), lambda v: v in (0.25, 0.5, 0.75, 1), 4),
    (stats.uniform(0.5, 0.4), lambda v: 0.5 <= v <= 0.9, np.inf),
    (stats.loguniform(1e-3, 0.2), lambda v: 1e-3 <= v <= 0.2, np.inf),
    (stats.beta(2, 2), lambda v: 0 < v < 1, np.inf),
    (FloatDistribution(0.01, 1, log=True), lambda v: 0.01 <= v <= 1, np.inf),
]


def random_search(rng):
    """Return a search, and for each family its dimensions."""

    def pick(*options):
        return options[rng.integers(len(options))]

    families, spaces = {}, {}
    for name in "pqr"[: pick(1, 1, 2, 3)]:
        spaces[name] = {key: pick(*DIMENSIONS) for key in "ab"[: pick(0, 1, 2, 2)]}
        model = Scripted(rng.random() / 5, noise=pick(0, 0.02, 0.3), fragile=pick(9, 9, 0.6, 0.2))
        families[name] = model, {key: entry[0] for key, entry in spaces[name].items()}
    cv = pick(KFold(2), KFold(3), KFold(5), TimeSeriesSplit(4), ShuffleSplit(1, random_state=0))
    splits = cv.get_n_splits()
    caps = {
        "n_iter": pick(None, None, 1, 3, 12),
        "max_fits": pick(None, splits, splits + 2, 16, 40),
    }
    refit = pick(False, False, False, lambda results: int(np.argmin(results["n_folds"])))
    return search(families, cv=cv, policy=pick(*NAMES), refit=refit, **caps), spaces


@pytest.mark.parametrize("seed", range(150))
def test_invariants_hold_under_any_caps_failures_and_spaces(seed, monkeypatch):
    monkeypatch.setattr(BanditSearchCV, "_settings", Settings(default_fits=30))
    fitted, spaces = random_search(np.random.default_rng(seed))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            fitted.fit(X, y)
            refusal = ""
        except ValueError as error:
            refusal = str(error)
    results, history, folds = fitted.cv_results_, fitted.history_, fitted.n_splits_
    arms = len(results["params"])
    failed = np.isin(range(arms), [row["arm"] for row in history if row["error"]])
    finished = results["n_folds"] == folds
    assert len(history) == fitted.n_fits_ <= (fitted.max_fits or np.inf)
    assert arms <= (fitted.n_iter or np.inf)
    assert len({(row["arm"], row["fold"]) for row in history}) == len(history)
    assert len(set(zip(results["estimator"], map(str, results["params"]), strict=True))) == arms
    for family, params in zip(results["estimator"], results["params"], strict=True):
        assert params.keys() == spaces[family].keys()
        assert all(spaces[family][key][1](value) for key, value in params.items())
    if refusal:
        assert "told to fail" in refusal
        assert not finished.any()
        # Giving up is right only if the fits that are left could not finish any arm.
        left = (fitted.max_fits or np.inf) - fitted.n_fits_
        assert not (~failed & (folds - results["n_folds"] <= left)).any()
        return

    assert finished[fitted.best_index_]
    assert not failed[fitted.best_index_]
    if not fitted.refit:
        assert fitted.best_score_ == results["mean_test_score"][finished].max()
        assert results["rank_test_score"][fitted.best_index_] == 1
    tiers = np.where(failed, 2, ~finished)[np.argsort(results["rank_test_score"])]
    assert (np.diff(tiers) >= 0).all()
    assert sum(w.category is FitFailedWarning for w in caught) == failed.any()
    assert not [w for w in caught if w.category is RuntimeWarning]
    untried = spaces.keys() - set(results["estimator"])
    assert any("never tried" in str(w.message) for w in caught) == bool(untried)

    size = sum(np.prod([entry[2] for entry in space.values()]) for space in spaces.values())
    complete = arms == size and (finished | failed).all()
    holds = {
        "exhausted": complete,
        "settled": arms == size and fitted.policy != "uniform" and (fitted.refit or not complete),
        "n_iter": arms == fitted.n_iter < size,
        "max_fits": fitted.n_fits_ > fitted.max_fits - folds * (1 + bool(fitted.refit))
        if fitted.max_fits
        else fitted.n_iter is None and arms < size,
    }
    assert holds[fitted.stop_reason_]


@pytest.mark.parametrize("policy", NAMES)
def test_each_policy_finds_a_clear_winner_whatever_the_scale(policy):
    def run(factor):
        def scaled(model, X, y):
            return factor * model.score(X, y)

        return search(NOISY, qualities(15), policy=policy, scoring=scaled).fit(X, y)

    plain = run(1)
    assert plain.best_params_["quality"] > 0.9
    assert (plain.cv_results_["n_folds"] >= 1).all()
    assert (plain.n_fits_ == 75) == (policy == "uniform")
    assert plain.stop_reason_ == ("exhausted" if policy == "uniform" else "settled")
    for factor in (1e6, 1e-6):
        assert [p[:2] for p in pulls(run(factor))] == [p[:2] for p in pulls(plain)]


def test_scale_changes_no_proposal():
    families = [(NOISY, SQUARE), (Scripted(-0.05, noise=0.05), {"a": stats.uniform()})]
    runs = [
        search(families, max_fits=60, scoring=lambda m, X, y, k=k: k * m.score(X, y)).fit(X, y)
        for k in (1, 1e6)
    ]
    assert [p[:2] for p in pulls(runs[0])] == [p[:2] for p in pulls(runs[1])]


@pytest.mark.parametrize(
    "policy",
    [
        policies.UCB(c=1),
        policies.EpsilonGreedy(0.5),
        policies.SuccessiveEpsilonGreedy(),
        policies.Softmax(),
        policies.Uniform(),
    ],
    ids=repr,
)
def test_a_policy_object_can_be_used_again(policy):
    first, second = (search(NOISY, qualities(10), policy=policy).fit(X, y) for _ in range(2))
    assert pulls(first) == pulls(second)
    assert first.best_params_["quality"] > 0.8


class Watched:
    def __init__(self, choose):
        self.pick, self.rewards = choose, Log()

    def choose(self, belief, rng):
        return self.pick(belief.mean)

    def learn(self, belief, index, reward):
        self.rewards.append(reward)


def test_a_users_own_policy_decides_and_learns():
    field = Scripted(noise=0.3), qualities(20)
    bold, timid = (search(*field, policy=Watched(f)).fit(X, y) for f in (np.argmax, np.argmin))
    assert pulls(bold) != pulls(timid)
    assert len(bold.policy.rewards) == bold.n_fits_
    with pytest.raises(ValueError, match="must return a position"):
        search(*field, policy=Watched(len)).fit(X, y)


@pytest.mark.parametrize("level", [0.0, 0.5, -3.0])
def test_arms_that_only_ever_tie_are_not_paused(level):
    fitted = search([*[Scripted(level)] * 5, Scripted(level, cues={4: 1})]).fit(X, y)
    assert (fitted.best_index_, fitted.stop_reason_) == (5, "exhausted")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize(
    ("estimators", "options"),
    [
        ((NOISY, qualities(30)), {}),
        ([(Scripted(noise=0.05, fragile=0.6), SQUARE), NOISY], {"max_fits": 60, "policy": "ucb"}),
        ((NOISY, SQUARE), {"n_iter": 12, "policy": "successive_epsilon_greedy"}),
    ],
)
def test_the_number_of_workers_changes_nothing(estimators, options):
    one, two = (search(estimators, n_jobs=n, **options).fit(X, y) for n in (1, 2))
    assert pulls(one) == pulls(two)
    assert (one.best_index_, one.stop_reason_) == (two.best_index_, two.stop_reason_)


@pytest.mark.parametrize("seed", [int, np.random.RandomState, np.random.default_rng])
def test_each_kind_of_seed_repeats_a_search(seed):
    a, b, c = (search(NOISY, SQUARE, n_iter=4, random_state=seed(n)).fit(X, y) for n in (1, 1, 2))
    assert pulls(a) == pulls(b) != pulls(c)


def test_new_arms_beat_blind_sampling():
    far = Scripted(a=0.95, b=0.05, noise=0.001)
    found = [search(far, SQUARE, n_iter=25, cv=2, random_state=s).fit(X, y) for s in range(5)]
    ours = [np.hypot(f.best_params_["a"] - 0.3, f.best_params_["b"] - 0.7) for f in found]
    points = np.random.default_rng(0).random((2000, 25, 2))
    blind = np.linalg.norm(points - (0.3, 0.7), axis=2).min(axis=1)
    assert np.mean(ours) < blind.mean() / 2


def test_without_a_cap_large_spaces_stop_at_the_stated_number_of_fits():
    for number in (f"{Settings.max_listed:,} arms", f"{Settings.default_fits} fits"):
        assert number in BanditSearchCV.__doc__
    huge = dict.fromkeys(("a", "b", "quality"), np.linspace(0, 1, 500))
    for space in (SQUARE, huge):
        fitted = search(NOISY, space).fit(X, y)
        assert Settings.default_fits - 5 < fitted.n_fits_ <= Settings.default_fits
        assert fitted.stop_reason_ == "max_fits"


def test_n_iter_is_spent_in_full():
    fitted = search(NOISY, SQUARE, n_iter=9).fit(X, y)
    assert (len(fitted.cv_results_["params"]), fitted.stop_reason_) == (9, "n_iter")


def test_families_never_tried_are_named():
    with pytest.warns(
        UserWarning, match="never tried.*: b, c. To try them, raise max_fits"
    ) as caught:
        fitted = search(dict.fromkeys("abc", NOISY), max_fits=5).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert (fitted.best_name_, fitted.n_fits_) == ("a", 5)


@pytest.mark.filterwarnings("ignore:time_budget")
def test_a_time_budget_ends_an_endless_search_with_a_finished_winner():
    fitted = search(NOISY, SQUARE, time_budget=0.3).fit(X, y)
    assert fitted.stop_reason_ == "time_budget"
    assert fitted.cv_results_["n_folds"][fitted.best_index_] == 5


def test_a_time_budget_is_overrun_only_to_finish_a_first_arm():
    def slow(model, X, y):
        time.sleep(0.05)
        return model.quality

    unfitted = search(NOISY, qualities(9), scoring=slow, time_budget=0.01)
    with joblib.parallel_config("threading"), pytest.warns(UserWarning, match="overrun") as caught:
        unfitted.fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert [row["arm"] for row in unfitted.history_] == [unfitted.best_index_] * 5


@pytest.mark.parametrize("after", [1, 12])
def test_a_callback_sees_each_row_and_can_stop(after):
    rows = []

    def watch(row):
        rows.append(row)
        return len(rows) >= after

    fitted = search(NOISY, qualities(30), callback=watch).fit(X, y)
    assert rows == fitted.history_
    assert fitted.stop_reason_ == "callback"
    assert fitted.n_fits_ < after + 5
    assert fitted.cv_results_["n_folds"][fitted.best_index_] == 5


def test_results_agree_with_the_history():
    families = [(NOISY, qualities(8)), Scripted(0.2, noise=0.05), Ridge()]
    fitted = search(families).fit(X, y)
    results, history = fitted.cv_results_, fitted.history_
    table = np.full((10, 5), np.nan)
    for row in history:
        assert row.keys() >= {"arm", "fold", "score", "fit_time", "elapsed", "error"}
        table[row["arm"], row["fold"]] = row["score"]
    np.testing.assert_array_equal(table.T, [results[f"split{k}_test_score"] for k in range(5)])
    assert results["n_folds"].tolist() == np.isfinite(table).sum(axis=1).tolist()
    assert (np.diff([0] + [row["elapsed"] for row in history]) >= 0).all()
    fits = Counter(results["estimator"][row["arm"]] for row in history)
    assert list(fitted.allocation_) == ["Scripted-1", "Scripted-2", "Ridge"]
    assert {name: spent["fits"] for name, spent in fitted.allocation_.items()} == fits
    assert [spent["arms"] for spent in fitted.allocation_.values()] == [8, 1, 1]
    assert fitted.allocation_[fitted.best_name_]["best_score"] == fitted.best_score_
    assert all(spent["seconds"] > 0 for spent in fitted.allocation_.values())


def test_an_unfinished_mean_is_corrected_for_its_folds():
    def easy_first(model, X, y):
        return model.quality + 0.5 * (X[0, 0] == 0)

    results = search(Scripted(), qualities(12), scoring=easy_first).fit(X, y).cv_results_
    assert results["n_folds"].min() == 1
    truth = results["param_quality"].data + 0.1
    np.testing.assert_allclose(results["mean_test_score"], truth, atol=1e-6)


def test_auto_gives_a_space_only_to_bare_estimators_that_have_one():
    families = {
        "piped": make_pipeline(StandardScaler(), Ridge()),
        "own": (DecisionTreeRegressor(), {"ccp_alpha": [0.1]}),
        "as is": (Ridge(), {}),
        "unknown": Scripted(),
    }
    results = search(families, "auto", n_iter=6, cv=2).fit(X, y).cv_results_
    searched = dict(zip(results["estimator"], map(list, results["params"]), strict=True))
    assert searched == {"piped": ["ridge__alpha"], "own": ["ccp_alpha"], "as is": [], "unknown": []}
