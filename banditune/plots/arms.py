"""A search's arms in a plot: the scale of their scores, their marks and their labels."""

from typing import TYPE_CHECKING, Any

import numpy as np

from banditune.plots.canvas import LABEL_WIDTH, bold
from banditune.reports.naming import as_keywords
from banditune.reports.standings import Standings
from banditune.reports.tables import shorten
from banditune.support.arrays import Floats, Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The axis spans at most this many times the range of the leaders. One diverged model would
# otherwise flatten all the rest into a line.
REACH = 6
# The leaders are the best quarter: in a wide space, more than half of the arms can be useless.
LEADING_QUANTILE = 0.75
# Beyond this many arms, marks are small and faint so that their density shows.
CROWD = 150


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


def mark_arms(
    ax: Axes, standings: Standings, arms: Ints, x: Floats, y: Floats, floor: float, colour: str
) -> dict[str, Any]:
    """Mark arms whose scores are `y`, and return a key for each kind of mark that was used."""
    off, finished = y < floor, standings.finished[arms]
    kinds: dict[str, tuple[Any, dict[str, Any]]] = {
        "finished": (
            finished & ~off,
            {"s": 30, "alpha": 1, "zorder": 2, "edgecolors": bold()["color"]},
        ),
        "unfinished (estimate)": (~finished & ~off, {"facecolors": "none"}),
        "off the scale": (off, {"marker": "^" if standings.loss else "v"}),
    }
    shown = natural(standings, np.maximum(y, floor))
    style: dict[str, Any] = {"s": 10, "alpha": 0.5} if len(arms) > CROWD else {"s": 26}
    return {
        kind: ax.scatter(x[chosen], shown[chosen], color=colour, lw=0.8, **style | own)
        for kind, (chosen, own) in kinds.items()
        if chosen.any()
    }


def arm_label(standings: Standings, arm: int, prefix: str = "") -> str:
    """Return what tells an arm from the others, with its row if its parameters do not all fit.

    Those that do not fit are left out whole, since a cut name cannot be pasted back.
    """
    name, params = standings.families[arm], standings.params[arm]
    if not params:
        return prefix + name
    if len(standings.allocation) > 1:
        prefix += f"{shorten(name, LABEL_WIDTH // 2)}: "
    row = f" [{arm}]"
    width = LABEL_WIDTH - len(row)
    if len(whole := prefix + ", ".join(as_keywords(params))) <= width:
        return whole
    dimensions, best = standings.source.arms[arm][0].dimensions, standings.ranked[0]
    varied = {key: value for key, value in params.items() if dimensions[key].size > 1}
    # What differs from the leading arm says most, so it comes first.
    is_shared = as_keywords(standings.params[best]).__contains__
    for keyword in sorted(as_keywords(varied or params), key=is_shared):
        if len(f"{prefix}{keyword}, …") <= width:
            prefix += f"{keyword}, "
    return f"{prefix}…{row}"
