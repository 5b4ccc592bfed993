"""A cap on fits holds however the scores fall."""

import numpy as np
import pytest

from banditune.policies import Thompson
from banditune.scheduling.budget import Budget
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.loop import Loop
from banditune.scheduling.planner import Planner
from banditune.space.dimensions import Range
from banditune.space.region import Hints, Region
from tests.scheduling.test_deadlines import SimulatedWorkers


@pytest.mark.parametrize("seconds", [np.inf, 1000])
@pytest.mark.parametrize("cap", range(5, 17))
def test_a_tight_cap_is_kept_while_the_lead_changes_hands(cap, seconds):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        ledger = Ledger([Region([Range(0.0, 1.0)], lambda: Hints([(0.5,)]))], list(range(5)))
        workers = SimulatedWorkers(lambda fit, rng=rng: (rng.normal(), 0.1), 3)
        budget = Budget(ledger, workers.now, workers.size, fits=cap, seconds=seconds)
        Loop(Planner(budget, Thompson(), seed, 100), workers).run()
        assert len(workers.fits) <= cap
        assert ledger.finished
