"""Ways to take one part out of the search, to measure what it is worth."""

import math
from functools import partial
from unittest.mock import patch

import numpy as np

from banditune.estimators import Adapter
from banditune.fitting.evaluation import Evaluator


def _blind(self, evidence, seen, new):
    # The last candidates are drawn from the whole region, at random.
    return np.eye(len(new.codes))[-1] + 1e-12


PARTS = {
    "starts": patch("banditune.estimators.hints.find", lambda estimator: (Adapter(), False)),
    "sizes": patch("banditune.session.size_parameter", lambda problem, branch: None),
    "prefixes": patch("banditune.session.Evaluator", partial(Evaluator, share=False)),
    "lean": patch("banditune.session.Evaluator", partial(Evaluator, lean=False)),
    "care": patch("banditune.estimators.hints.FEW_ROWS", 0),
    "model": patch("banditune.scheduling.proposals.Proposer._promise", _blind),
    "cost": patch("banditune.scheduling.proposals.Proposer._thrift", 0),
    "rotation": patch("banditune.scheduling.proposals.ROTATE_AFTER", math.inf),
    "allocation": patch(
        "banditune.scheduling.explorer.shares", lambda ledger, promise: np.ones(len(promise))
    ),
    "racing": patch(
        "banditune.scheduling.race.Race._has_chance", lambda race, chance: race._mean > -np.inf
    ),
}
