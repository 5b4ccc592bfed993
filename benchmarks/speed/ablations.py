"""Ways to take one part out of the search, to measure what it is worth."""

import math
from functools import partial
from unittest.mock import patch

from banditune import BanditSearchCV
from banditune.comparison.strategies import run_bandit
from banditune.estimators import Adapter
from banditune.objectives.cv.evaluation import CrossValidation
from banditune.scheduling.settings import Settings
from benchmarks.simulated import Random


def strategy(policy="thompson", **settings):
    """Return a search with another policy, or with other settings of the scheduler."""
    kind = type("Variant", (BanditSearchCV,), {"_settings": Settings(**settings)})
    return partial(run_bandit, policy, kind=kind)


# Parts of the scheduler.
VARIANTS = {
    "policy": strategy(Random()),
    "cost": strategy(thrift=0),
    "rotation": strategy(rotate_after=math.inf),
    "samples": strategy(sample_rows=math.inf),
}
# Parts of the objective.
OBJECTIVE = "banditune.search.estimator.CrossValidation"
PARTS = {
    "starts": patch("banditune.estimators.hints.find", lambda estimator: (Adapter(), False)),
    "sizes": patch("banditune.objectives.cv.evaluation.size_axis", lambda problem, branch: None),
    "prefixes": patch(OBJECTIVE, partial(CrossValidation, share=False)),
    "lean": patch(OBJECTIVE, partial(CrossValidation, lean=False)),
}
