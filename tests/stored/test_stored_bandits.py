import lzma
import pickle

import pytest
from bandit_samples import PATH, contexts, go_on

SAMPLES = pickle.loads(lzma.decompress(PATH.read_bytes()))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_stored_bandit_goes_on_as_it_did(name):
    stored, asked, numbers = SAMPLES[name]
    saved_again = pickle.dumps(pickle.loads(stored))
    assert go_on(pickle.loads(saved_again)) == (asked, pytest.approx(numbers))


def test_a_stored_linear_bandit_knows_its_mean_context():
    bandit = pickle.loads(SAMPLES["Linear, uniform"][0])
    assert bandit.values == pytest.approx(bandit.predict(contexts(range(40)).mean(axis=0)))


def test_a_stored_bandit_counts_its_logged_results_in_an_ab_test():
    bandit = pickle.loads(SAMPLES["BetaBernoulli, uniform"][0])
    wins = {arm: bandit.posterior(arm).args[0] - 1 for arm in "ac"}
    rates = {arm: wins[arm] / (bandit.counts[arm] + 5) for arm in "ac"}
    difference = bandit.ab_test("a", "c", randomized=True).difference
    assert difference == pytest.approx(rates["c"] - rates["a"])
