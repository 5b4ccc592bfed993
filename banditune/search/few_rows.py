"""How a timed search with ``cv="auto"`` goes on very few rows.

There, the best of many arms is only the luckiest, so more time would give a worse model. The search
ends once new arms stop gaining more than the noise, and spends its time on longer fits instead.
"""

from dataclasses import replace

import numpy as np

from banditune.objectives.cv.evaluation import CrossValidation
from banditune.scheduling.settings import Settings
from banditune.search.options import Options

FEW_ROWS = 1000
# The patience is one arm for this many rows, but at least so many arms.
ROWS_AN_ARM = LEAST_PATIENCE = 12
# A booster's starts are good on almost any table. Other estimators may need to look much further.
WITHOUT_BOOSTER = 3
# On a table of at most this many cells, even a long fit is quick.
FEW_CELLS = 50_000


def for_few_rows(
    objective: CrossValidation, options: Options, settings: Settings
) -> tuple[Options, Settings]:
    """Return the options and settings to search with; those given, if the rule does not apply."""
    folds = objective.problem.folds
    if options.time_budget is None or options.patience or folds.n_rows >= FEW_ROWS:
        return options, settings
    patience = max(folds.n_rows // ROWS_AN_ARM, LEAST_PATIENCE)
    if not any(region.hints.is_boosting for region in objective.regions()):
        patience *= WITHOUT_BOOSTER
    is_quick = np.prod(getattr(folds.X, "shape", np.inf)) <= FEW_CELLS
    return replace(options, patience=patience), replace(settings, long_fits=bool(is_quick))
