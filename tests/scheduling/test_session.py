"""One session serves folds and training loops, on workers or by ask and tell."""

from time import monotonic

import numpy as np
import pytest

from banditune import tune
from banditune.objectives.functions import Function, Generator
from banditune.policies import as_policy
from banditune.scheduling.settings import Settings
from banditune.search.options import Options
from banditune.search.session import open_session
from banditune.space.families import read_bare_space
from tests.tuning.functions import SQUARE, curve, height


def training(params):
    return (curve(params, epoch) for epoch in range(1, 9))


def by_hand(objective, journal=None, fits=80, seed=0):
    """Return the ledger of a search driven by ask and tell, and the pulls that it gave."""
    options = Options(as_policy("thompson"), max_fits=fits, random_state=seed, journal=journal)
    asked = []
    with open_session(objective, options, Settings(), monotonic(), max_paused=8) as session:
        while pulls := list(iter(session.ask, None)):
            for pull in reversed(pulls):
                session.tell(pull, objective(pull))
            asked += pulls
    return session.ledger, asked


OBJECTIVES = {
    "repeats": Function(lambda p, n: height(p) + n, read_bare_space("f", SQUARE), 1, False, 3),
    "steps": Generator(training, read_bare_space("f", SQUARE), 1, False, None, 8),
}


@pytest.mark.parametrize(("kind", "best"), [("repeats", 1), ("steps", -0.8 / 64)])
def test_ask_and_tell_find_the_best_in_any_order_and_are_saved(kind, best, tmp_path):
    ledger, asked = by_hand(OBJECTIVES[kind], tmp_path)
    assert ledger.belief.mean[ledger.finished].max() == pytest.approx(best, abs=0.02)
    assert 70 < len(asked) == ledger.n_fits <= 80
    again, _ = by_hand(OBJECTIVES[kind], tmp_path)
    assert {row["fit_time"] for row in ledger.history} <= {row["fit_time"] for row in again.history}


def test_a_run_that_starts_slowly_and_ends_best_is_found():
    def train(params):
        floor = 0.4 * params["a"] + 0.1 * (params["b"] - 0.5) ** 2
        return (floor + np.exp(-epoch * (0.1 + params["a"])) for epoch in range(24))

    options = {"direction": "minimize", "n_steps": 24, "max_steps": 240}
    scores = [tune(train, SQUARE, random_state=seed, **options).best_score for seed in range(3)]
    # The least is 0.05, and the quickest starter ends at 0.4.
    assert np.median(scores) < 0.08
