import numpy as np
import pytest

from banditune.scheduling.paired import PairedFolds


def believe(table, played, groups=None):
    groups = groups or [0] * len(table)
    belief = PairedFolds(table.shape[1], max(groups) + 1)
    for arm, (scores, n) in enumerate(zip(table, played, strict=True)):
        belief.add_arm(groups[arm], arm)
        for fold, score in enumerate(scores[:n]):
            belief.observe(arm, fold, score)
    return belief


def test_additive_scores_are_recovered_from_any_number_of_folds():
    table = np.add.outer([0.9, 0.8, 0.85, 0.7], [0.05, -0.1, 0.0, 0.02, 0.3])
    belief = believe(table, [5, 1, 2, 4])
    np.testing.assert_allclose(belief.mean, table.mean(axis=1), atol=1e-8)
    assert belief.observe(1, 4, table[1, 4]) == pytest.approx(table[1].mean())


def test_estimates_are_the_least_squares_solution_of_arm_plus_fold():
    table = np.random.default_rng(0).normal(1, 0.1, (7, 4))
    played = [4, 4, 3, 2, 2, 1, 1]
    cells = [(arm, fold) for arm, n in enumerate(played) for fold in range(n)]
    design = np.array([[*np.eye(7)[arm], *np.eye(4)[fold]] for arm, fold in cells])
    effects = np.linalg.lstsq(design, [table[cell] for cell in cells], rcond=None)[0]
    belief = believe(table, played)
    np.testing.assert_allclose(belief.mean, effects[:7] + effects[7:].mean())


def test_the_spread_matches_the_errors_and_ends_at_zero():
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(200):
        table = 1 + rng.normal(0, 0.02, 5) + rng.normal(0, 0.01, (13, 5))
        belief = believe(table, [5] * 9 + [1, 2, 3, 4])
        assert not belief.spread[:9].any()
        errors.append((belief.mean - table.mean(axis=1))[9:] / belief.spread[9:])
    assert np.std(errors, axis=0) == pytest.approx(1, abs=0.15)


def test_a_group_learns_which_folds_suit_it():
    table = np.array([[1.0, 2.0]] * 6 + [[2.0, 1.0]] * 6) + np.linspace(0, 0.01, 12)[:, None]
    belief = believe(table, [2] * 5 + [1] + [2] * 5 + [1], groups=[0] * 6 + [1] * 6)
    assert belief.mean[[5, 11]] == pytest.approx(1.5, abs=0.07)


def test_what_is_kept_up_to_date_equals_what_the_table_gives():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(6, 30))
    belief = believe(table, [30, 30, 0, 0, 0, 0])
    for cell in rng.permutation(4 * 30)[:70]:
        arm, fold = 2 + cell // 30, cell % 30
        belief.observe(arm, fold, table[arm, fold])
        scores, rival = belief.scores.values, int(cell % 7 == 0)
        np.testing.assert_equal(belief.deficits(rival), np.fmax.reduce(table[rival] - scores, 1))
        assert belief.mean[arm] == pytest.approx(np.nanmean(scores[arm] - belief.ease[0]))
    played = ~np.isnan(scores)
    excess = played / played.sum(axis=1, keepdims=True) - 1 / 30
    np.testing.assert_allclose(belief.covariance(np.arange(6)), excess @ excess.T, atol=1e-12)
