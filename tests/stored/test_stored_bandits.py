import json
import lzma
import pickle

import pytest
from bandit_samples import JSON_PATH, PATH, contexts, go_on

from banditune import Bandit

SAMPLES = pickle.loads(lzma.decompress(PATH.read_bytes()))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_stored_bandit_goes_on_as_it_did(name):
    stored, asked, numbers = SAMPLES[name]
    saved_again = pickle.dumps(pickle.loads(stored))
    assert go_on(pickle.loads(saved_again)) == (asked, pytest.approx(numbers))


@pytest.mark.parametrize("sample", json.loads(JSON_PATH.read_text()), ids=lambda sample: sample[0])
def test_a_bandit_stored_as_json_goes_on_as_it_did(sample):
    _, saved, asked, numbers = sample
    assert go_on(Bandit.from_json(json.dumps(saved))) == (asked, pytest.approx(numbers))


@pytest.mark.parametrize("name", [name for name in SAMPLES if "Regressor" not in name])
def test_a_pickled_bandit_can_move_to_json(name):
    stored, asked, numbers = SAMPLES[name]
    moved = Bandit.from_json(pickle.loads(stored).to_json())
    assert go_on(moved) == (asked, pytest.approx(numbers))


@pytest.mark.parametrize("name", [name for name in SAMPLES if name.endswith(" greedy")])
def test_a_pickled_bandit_takes_new_arms_and_batches(name):
    bandit = pickle.loads(SAMPLES[name][0])
    table = contexts(range(1800)) if bandit.belief.contextual else None
    bandit.add_arm("e")
    bandit.tell_many(list("abe") * 600, [0, 0, 1] * 600, table)
    bandit.retire("c")
    if not name.startswith("max"):
        assert bandit.ask_many(2, None if table is None else table[:2]) == ["e", "e"]
    if not name.startswith(("max", "Regressor")):
        assert bandit.probability_best()["e"] > 0.99
    if table is None and not name.startswith(("max", "Moving")):
        assert bandit.decided() == "e"
    assert bandit.counts["e"] == 600


def test_a_stored_linear_bandit_knows_its_mean_context():
    bandit = pickle.loads(SAMPLES["Linear, uniform"][0])
    assert bandit.values == pytest.approx(bandit.predict(contexts(range(40)).mean(axis=0)))


def test_a_stored_bandit_counts_its_logged_results_in_an_ab_test():
    bandit = pickle.loads(SAMPLES["BetaBernoulli, uniform"][0])
    wins = {arm: bandit.posterior(arm).args[0] - 1 for arm in "ac"}
    rates = {arm: wins[arm] / (bandit.counts[arm] + 5) for arm in "ac"}
    difference = bandit.ab_test("a", "c", randomized=True).difference
    assert difference == pytest.approx(rates["c"] - rates["a"])
