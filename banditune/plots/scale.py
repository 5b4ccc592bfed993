"""Scores on an axis."""

from typing import Any

import numpy as np

from banditune.plots.canvas import LABEL_WIDTH
from banditune.reports.standings import Standings
from banditune.reports.tables import shorten
from banditune.support.arrays import Floats

# The axis spans at most this many times the range of the leaders. One diverged model would
# otherwise flatten all the rest into a line.
REACH = 6
# The leaders are the best quarter: in a wide space, more than half of the arms can be useless.
LEADING_QUANTILE = 0.75


def natural(standings: Standings, scores: Any) -> Any:
    """Return scores as a person reads them, with a negated loss turned back into the loss."""
    return -scores if standings.loss else scores


def metric_label(standings: Standings) -> str:
    """Return the name of what `natural` gives, and which way is better."""
    name = shorten((standings.loss or standings.metric).replace("_", " "), LABEL_WIDTH)
    return f"{name} ({'lower' if standings.loss else 'higher'} is better)"


def lowest_shown(scores: Floats, essential: Floats) -> float:
    """Return the score below which arms are off the scale; the `essential` ones never are."""
    if not len(scores):
        return -np.inf
    leaders = np.append(essential, np.sort(scores)[-2:])
    low = min(leaders.min(), np.quantile(scores, LEADING_QUANTILE, method="lower"))
    span = leaders.max() - low
    return float(leaders.max() - REACH * span) if span > 0 else -np.inf
