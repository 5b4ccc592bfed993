"""Where a search's budget went."""

from typing import TYPE_CHECKING

import numpy as np

from banditune.plots.arms import metric_label, natural
from banditune.plots.canvas import COLOURS, GREY, MAX_ROWS, check_unit, row_axes, title
from banditune.reports import Reports
from banditune.reports.standings import Standings
from banditune.reports.tables import counted, format_score

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


def budget_unit(standings: Standings, unit: str | None) -> tuple[str, str]:
    """Return the unit given, or else that of the search's budget, and the user's word for it."""
    unit = check_unit(unit or ("seconds" if standings.source.timed else "fits"))
    return unit, f"{standings.source.fit}s" if unit == "fits" else unit


def plot_allocation(search: Reports, ax: Axes | None = None, *, unit: str | None = None) -> Axes:
    """Draw what each family spent, with the winner's on top and in colour.

    A search of one family, or of more than 15 listed estimators, is broken down by how many folds
    its arms played.

    Parameters
    ----------
    search : BanditSearchCV
        A fitted search.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    unit : {"seconds", "fits"}, optional
        The length of the bars; by default seconds if the search had a `time_budget`, else fits.

    Returns
    -------
    matplotlib.axes.Axes
    """
    import pandas as pd

    standings = Standings(search)
    unit, word = budget_unit(standings, unit)
    n_families = len(standings.allocation)
    if standings.history and (n_families == 1 or MAX_ROWS < n_families == len(standings.mean)):
        bars = _by_folds_played(standings)
    else:
        bars = pd.DataFrame.from_dict(standings.allocation, "index").loc[standings.ranked_families]
    if len(bars) > MAX_ROWS:
        rest = bars.iloc[MAX_ROWS - 1 :]
        merged = rest.agg({"arms": "sum", unit: "sum", "best_score": "max"})
        bars = pd.concat([bars.iloc[: MAX_ROWS - 1], merged.to_frame(f"{len(rest):,} more").T])

    remarks = [
        counted(int(arms), "arm") + (f", best {format_score(best)}" if np.isfinite(best) else "")
        for arms, best in zip(bars["arms"], natural(standings, bars["best_score"]), strict=True)
    ]
    ax = row_axes(ax, list(bars.index), remarks)
    colours = [GREY if standings.winner is None else COLOURS[0], *[GREY] * (len(bars) - 1)]
    ax.barh(range(len(bars)), bars[unit], color=colours)
    ax.locator_params(axis="x", integer=unit == "fits")
    ax.set_xlabel(word)
    title(ax, f"{standings.describe_spending()}\nbest: {metric_label(standings)}")
    return ax


def _by_folds_played(standings: Standings) -> DataFrame:
    """Return the columns of `allocation_` for the arms of each depth, the deepest first."""
    import pandas as pd

    depth, played = np.where(standings.failed, 0, standings.n_folds), standings.last_pull >= 0
    means = pd.Series(np.where(standings.failed, np.nan, standings.mean)[played])
    arms = means.groupby(depth[played]).agg(arms="size", best_score="max")
    pulls = pd.DataFrame(standings.history, columns=["arm", "fit", "fit_time"])
    # A fit that scored several arms is charged once, to the one that went furthest.
    fits = pulls.assign(depth=depth[pulls["arm"]]).groupby("fit").max()
    spent = fits.groupby("depth")["fit_time"].agg(fits="size", seconds="sum")
    names = {n: f"paused after {counted(n, standings.source.fold)}" for n in arms.index}
    names |= {0: "failed", standings.n_splits: "finished"}
    return arms.join(spent.reindex(arms.index, fill_value=0)).iloc[::-1].rename(index=names)
