"""A cap on fits holds however the scores fall."""

import numpy as np
import pytest

from banditune.space.dimensions import Range
from banditune.space.region import Hints, Region
from benchmarks.simulated import simulate
from tests.scheduling.test_deadlines import as_job


@pytest.mark.parametrize("seconds", [np.inf, 1000])
@pytest.mark.parametrize("cap", range(5, 17))
def test_a_tight_cap_is_kept_while_the_lead_changes_hands(cap, seconds):
    for seed in range(7 * cap, 7 * cap + 7):
        rng = np.random.default_rng(seed)
        job = as_job(lambda pull, rng=rng: (rng.normal(), 0.1))
        regions = [Region([Range(0.0, 1.0)], lambda: Hints([(0.5,)]))]
        ledger, workers, _ = simulate(job, regions, seed=seed, size=3, fits=cap, seconds=seconds)
        assert len(workers.pulls) <= cap
        assert ledger.finished
