import numpy as np
import pytest
from scipy import stats

from banditune.reports.intervals import paired_intervals

WINNER = np.array([0.90, 0.92, 0.88, 0.91, 0.89])
RIVAL = np.array([0.87, 0.93, 0.83, 0.90, 0.885])
EQUAL_ARMS = {
    "smooth": lambda rng, k: rng.normal(size=(k, 5)) + 3 * rng.normal(size=5),
    "unequal noise": lambda rng, k: rng.normal(size=(k, 5)) * rng.lognormal(0, 0.5, (k, 1)),
    "small folds": lambda rng, k: (
        rng.binomial(rows := np.r_[11, 11, 10, 10, 10], 0.8, (k, 5)) / rows
    ),
    "saturated": lambda rng, k: rng.binomial(30, 0.98, (k, 5)) / 30,
    "one row a fold": lambda rng, k: 1.0 * (rng.random((k, 20)) < 0.9),
}


def hastily_raced(table):
    """Blank the later folds of each arm as soon as it falls behind."""
    table, n_folds = table.copy(), table.shape[1]
    noise, alive = table.var(axis=0, ddof=1).mean() ** 0.5, np.ones(len(table), bool)
    for n in range(1, n_folds):
        means = np.where(alive, table[:, :n].mean(axis=1), -np.inf)
        alive = means >= means.max() - 2 * noise * (1 / n - 1 / n_folds) ** 0.5
        table[~alive, n:] = np.nan
    return table


def is_worse(table):
    order = np.argsort(-table.mean(axis=1), kind="stable")
    return (paired_intervals(table[order], 1 / (table.shape[1] - 1))[2] < 0)[order.argsort()]


@pytest.mark.parametrize("play", [np.array, hastily_raced])
@pytest.mark.parametrize("n_arms", [2, 10, 50])
@pytest.mark.parametrize("kind", EQUAL_ARMS)
def test_equal_arms_are_rarely_called_worse(kind, n_arms, play):
    rng = np.random.default_rng(0)
    runs = [is_worse(play(EQUAL_ARMS[kind](rng, n_arms))).any() for _ in range(200)]
    assert np.mean(runs) <= 0.05


@pytest.mark.parametrize(("play", "gap"), [(np.array, 7), (hastily_raced, 14)])
@pytest.mark.parametrize("n_arms", [4, 50])
def test_clearly_worse_arms_are_called_worse(n_arms, play, gap):
    rng, poor = np.random.default_rng(0), np.arange(n_arms) % 2 == 1
    tables = [EQUAL_ARMS["smooth"](rng, n_arms) - gap * poor[:, None] for _ in range(30)]
    assert np.mean([is_worse(play(table))[poor] for table in tables]) > 0.9


def test_two_arms_get_the_corrected_paired_t_interval():
    mean, low, high = (column[1] for column in paired_intervals(np.array([WINNER, RIVAL]), 0.25))
    plain = stats.ttest_rel(RIVAL, WINNER).confidence_interval()
    reach = (plain.high - plain.low) / 2 * np.sqrt(1 + 5 * 0.25)
    assert mean == pytest.approx((plain.low + plain.high) / 2)
    assert (low, high) == pytest.approx((mean - reach, mean + reach), rel=1e-4)


def test_one_fold_borrows_from_the_rivals_or_else_from_the_winner():
    def reach(*rivals):
        mean, _, high = paired_intervals(np.array([WINNER, *rivals, [0.5] + [np.nan] * 4]), 0.25)
        return high[-1] - mean[-1]

    # A paused arm counts as three tests, so the multiple lies between Student's and Bonferroni's.
    multiple = reach() / np.sqrt(1.25 * 2 * WINNER.var(ddof=1))
    assert stats.t(4).isf(0.025) < multiple < stats.t(4).isf(0.025 / 3)
    quiet, noisy = (WINNER + size * (RIVAL - WINNER) for size in (0.1, 2))
    assert reach(noisy) == pytest.approx(20 * reach(quiet))


def test_no_spread_anywhere_decides_nothing_on_two_folds():
    _, low, high = paired_intervals(np.array([[0.7, 0.7, 0.7], [0.6, 0.6, np.nan]]), 0.5)
    assert (low[1], high[1]) == (-np.inf, np.inf)


@pytest.mark.parametrize("n_folds", [1, 2, 3, 8])
@pytest.mark.parametrize("last", [1, 0.999, 0])
def test_a_tie_on_some_folds_is_no_sign_of_equivalence(n_folds, last):
    winner = np.array([1.0] * 9 + [last])
    paused = np.where(np.arange(10) < n_folds, winner, np.nan)
    _, low, high = paired_intervals(np.array([winner, paused]), 1 / 9)
    assert low[1] == -np.inf
    assert high[1] > 0


@pytest.mark.parametrize("size", [1e6, 1e300])
def test_a_diverging_arm_is_worse_and_widens_no_other_interval(size):
    def highs(last):
        return paired_intervals(np.array([WINNER, RIVAL, RIVAL[::-1] - 0.2, last]), 0.25)[2]

    diverging = highs(-size * np.array([1e-3, 1, 1e-2, 1e-3, 1e-4]))
    assert diverging[:3] == pytest.approx(highs([0.5] + [np.nan] * 4)[:3])
    assert diverging[2:].max() < 0
