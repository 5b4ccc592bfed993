import json
import lzma
import pickle

import pytest
from bandit_samples import JSON_PATHS, PATH, contexts, go_on

from banditune import Bandit

SAMPLES = pickle.loads(lzma.decompress(PATH.read_bytes()))
JSON_SAMPLES = {
    f"{path.stem}, {name}": sample
    for path in JSON_PATHS
    for name, *sample in json.loads(path.read_text())
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_stored_bandit_goes_on_as_it_did(name):
    stored, asked, numbers = SAMPLES[name]
    saved_again = pickle.dumps(pickle.loads(stored))
    assert go_on(pickle.loads(saved_again)) == (asked, pytest.approx(numbers))


@pytest.mark.parametrize("name", JSON_SAMPLES)
def test_a_bandit_stored_as_json_goes_on_as_it_did(name):
    saved, asked, numbers = JSON_SAMPLES[name]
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
        assert bandit.decided(bounds=(0, 1)) == "e"
    assert bandit.counts["e"] == 600


def test_arms_that_came_or_went_before_format_2_are_compared_from_then_on():
    bandit = pickle.loads(SAMPLES["default, uniform"][0])
    bandit.tell_many(list("abc") * 10, [0, 1] * 15)
    bandit.add_arm("e")
    bandit.tell_many(["e"] * 4, [0, 1] * 2)
    saved = json.loads(bandit.to_json()) | {"version": 1}
    del saved["block"], saved["in_flight"], saved["strata"]
    bandit = Bandit.from_json(json.dumps(saved))
    for arm in "de":
        with pytest.raises(ValueError, match="side by side"):
            bandit.ab_test("a", arm, randomized=True)
    for arm, n in bandit.pending.items():
        bandit.tell_many([arm] * n, [0] * n)
    bandit.tell_many(bandit.ask_many(20), [0, 1] * 10)
    assert bandit.ab_test("a", "e", randomized=True).counts == (5, 5)


def test_a_stored_linear_bandit_knows_its_mean_context():
    bandit = pickle.loads(SAMPLES["Linear, uniform"][0])
    assert bandit.values == pytest.approx(bandit.predict(contexts(range(40)).mean(axis=0)))


def test_a_stored_bandit_counts_its_logged_results_in_an_ab_test():
    bandit = pickle.loads(SAMPLES["BetaBernoulli, uniform"][0])
    wins = {arm: bandit.posterior(arm).args[0] - 1 for arm in "ac"}
    rates = {arm: wins[arm] / (bandit.counts[arm] + 5) for arm in "ac"}
    difference = bandit.ab_test("a", "c", randomized=True).difference
    assert difference == pytest.approx(rates["c"] - rates["a"])
