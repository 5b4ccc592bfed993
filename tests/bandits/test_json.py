import datetime
import json

import numpy as np
import pytest
from setups import PAIRS, context, make, play

from banditune import Bandit
from banditune.beliefs import RunningMean
from banditune.policies import UCB


@pytest.mark.parametrize(("name", "policy"), [pair for pair in PAIRS if pair[0] != "Regressor"])
def test_a_copy_goes_on_exactly_alike(name, policy):
    bandit = make(name, policy)
    fresh = Bandit.from_json(bandit.to_json())
    assert play(fresh, name, range(20)) == play(bandit, name, range(20))
    bandit.add_arm("d")
    bandit.fail("a", cost=3)
    bandit.retire("b")
    asked = bandit.ask(context(name, 0), among=["c"])
    text = bandit.to_json()
    json.loads(text, parse_constant=pytest.fail)
    twin = Bandit.from_json(text)
    for copy in twin, bandit:
        copy.tell(asked, 1, context=context(name, 0))
    assert play(twin, name, range(20)) == play(bandit, name, range(20))
    assert twin.to_json() == bandit.to_json()


def test_arms_keep_their_types():
    arms = ["1", 1, 2.5, None, False, ("x", (2, None)), "größe", 2**70, np.int64(4), np.str_("n")]
    found = Bandit.from_json(Bandit(arms).to_json().encode()).arms
    assert found == tuple(arms)
    assert [*map(type, found)] == [*map(type, arms[:-2]), int, str]


@pytest.mark.parametrize("kind", ["PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"])
def test_every_generator_survives_a_program_that_reads_numbers_as_floats(kind):
    bandit = Bandit(9, random_state=np.random.Generator(getattr(np.random, kind)(0)))
    bandit.ask()
    rounded = json.loads(bandit.to_json(), parse_int=lambda text: int(float(text)))
    assert Bandit.from_json(json.dumps(rounded)).ask_many(30) == bandit.ask_many(30)


@pytest.mark.parametrize(("kind", "key"), [("MT19937", '"pos": "'), ("Philox", '"buffer_pos": "')])
def test_an_impossible_position_in_a_generator_is_refused(kind, key):
    text = Bandit(2, random_state=np.random.Generator(getattr(np.random, kind)(0))).to_json()
    with pytest.raises(ValueError, match=r"damaged: .* must be between"):
        Bandit.from_json(text.replace(key, key + "99"))


def test_reseeded_copies_draw_differently():
    text, draws = Bandit(9, random_state=0).to_json(), []
    for seed in 1, 1, 2, None, None:
        twin = Bandit.from_json(text)
        twin.reseed(seed)
        draws.append(tuple(twin.ask_many(30)))
    assert draws[0] == draws[1]
    assert len(set(draws)) == 4


@pytest.mark.parametrize(
    ("bandit", "message"),
    [
        (Bandit(2, type("UCB", (UCB,), {})()), "policy UCB"),
        (Bandit(2, belief=type("Mine", (RunningMean,), {})()), "belief Mine"),
        (make("Regressor"), "belief Regressor"),
        (Bandit([datetime.date(2020, 1, 1)]), "The name datetime"),
        (Bandit([np.nan]), "The name nan"),
    ],
)
def test_what_json_cannot_hold_is_refused_when_saving(bandit, message):
    with pytest.raises(TypeError, match=f"{message}.* pickle"):
        bandit.to_json()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:-9], "not valid JSON"),
        (lambda text: "", "not valid JSON"),
        (lambda text: b"\x80\x04", "not valid JSON"),
        (lambda text: "[]", "not a saved bandit"),
        (json.loads, "takes the text"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "version 3.* upgrade"),
        (lambda text: text.replace('"seen": [0, 0]', '"seen": [0, 5]'), "do not add up"),
        (lambda text: text.replace('"pending": [0, 0]', '"pending": [0, -1]'), "pending"),
        (lambda text: text.replace('"low": 0.0', '"low": NaN'), "low"),
        (lambda text: text.replace('"Thompson"', '"os.system"'), "no policy"),
    ],
)
def test_other_text_is_refused(edit, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Bandit.from_json(edit(Bandit(2).to_json()))


@pytest.mark.parametrize(
    ("name", "policy"), [("Linear", "ucb"), ("max", "softmax"), ("default", "uniform")]
)
def test_any_entry_that_is_lost_or_garbled_is_noticed(name, policy):
    bandit = make(name, policy)
    play(bandit, name, range(9))
    saved = json.loads(bandit.to_json())
    for part in (
        saved,
        saved["random"],
        saved["strata"],
        *(saved[key] for key in ("state", "policy", "belief")),
        saved["belief"]["state"],
        saved["policy"]["settings"],
    ):
        for key in list(part):
            value = part.pop(key)
            for damage in {}, {key: "x"}, {key: [[{}]]}:
                if not (damage and value == {}):
                    part.update(damage)
                    with pytest.raises(ValueError, match="bandit"):
                        Bandit.from_json(json.dumps(saved))
            part[key] = value
