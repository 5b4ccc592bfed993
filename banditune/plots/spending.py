"""Where a search's budget went."""

from typing import TYPE_CHECKING, Any

import numpy as np

from banditune.plots.canvas import COLOURS, GREY, MAX_ROWS, label_rows, row_axes, title
from banditune.plots.scale import metric_label, natural
from banditune.reports import Reports
from banditune.reports.leaderboard import format_score
from banditune.reports.standings import Standings
from banditune.reports.tables import counted
from banditune.support.messages import suggest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNITS = ("seconds", "fits")
# A bar's name, and its figures in the form of an entry of `allocation_`.
Bar = tuple[str, dict[str, Any]]


def resolve_unit(standings: Standings, unit: str | None) -> str:
    """Return the unit given, or else the one in which the search was budgeted."""
    if unit not in (None, *UNITS):
        raise ValueError(f"Unknown unit {unit!r}. {suggest(unit, UNITS)}")
    return unit or ("seconds" if standings.source.timed else "fits")


def unit_label(standings: Standings, unit: str) -> str:
    """Return a unit in the user's words."""
    return f"{standings.source.fit}s" if unit == "fits" else unit


def plot_allocation(
    search: Reports, ax: "Axes | None" = None, *, unit: str | None = None
) -> "Axes":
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
    standings = Standings(search)
    unit = resolve_unit(standings, unit)
    n_families = len(standings.allocation)
    if standings.history and (n_families == 1 or MAX_ROWS < n_families == len(standings.mean)):
        bars = _by_folds_played(standings)
    else:
        bars = [(name, standings.allocation[name]) for name in standings.ranked_families]
    if len(bars) > MAX_ROWS:
        bars[MAX_ROWS - 1 :] = [_merged(bars[MAX_ROWS - 1 :])]

    ax = row_axes(ax, len(bars))
    colours = [GREY if standings.winner is None else COLOURS[0], *[GREY] * (len(bars) - 1)]
    ax.barh(range(len(bars)), [spent[unit] for _, spent in bars], color=colours)
    remarks = [
        counted(spent["arms"], "arm")
        + (f", best {format_score(best)}" if np.isfinite(best) else "")
        for _, spent in bars
        for best in [natural(standings, spent["best_score"])]
    ]
    label_rows(ax, [name for name, _ in bars], remarks)
    ax.locator_params(axis="x", integer=unit == "fits", nbins=6)
    ax.set_xlabel(unit_label(standings, unit))
    title(ax, f"{standings.describe_spending()}\nbest: {metric_label(standings)}")
    return ax


def _by_folds_played(standings: Standings) -> list[Bar]:
    depth = np.where(standings.failed, 0, standings.n_folds)
    # A fit that scored several arms is charged once, to the one that went furthest.
    fit_depth = np.full(standings.source.n_fits + 1, -1)
    fit_seconds = np.zeros(len(fit_depth))
    for pull in standings.history:
        fit = pull["fit"]
        fit_depth[fit] = max(fit_depth[fit], depth[pull["arm"]])
        fit_seconds[fit] = np.fmax(fit_seconds[fit], pull["fit_time"])
    bars = []
    played = standings.last_pull >= 0
    for level in np.unique(depth[played])[::-1].tolist():
        arms, fits = played & (depth == level), fit_depth == level
        spent = {
            "arms": int(arms.sum()),
            "fits": int(fits.sum()),
            "seconds": fit_seconds[fits].sum(),
            "best_score": standings.mean[arms].max() if level else np.nan,
        }
        name = f"paused after {counted(level, standings.source.fold)}" if level else "failed"
        bars.append(("finished" if level == standings.n_splits else name, spent))
    return bars


def _merged(bars: list[Bar]) -> Bar:
    total = {key: sum(spent[key] for _, spent in bars) for key in ("arms", *UNITS)}
    best = np.fmax.reduce([spent["best_score"] for _, spent in bars])
    return f"{len(bars):,} more", total | {"best_score": best}
