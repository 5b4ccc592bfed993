"""What is known of each arm, as a point with an interval."""

from typing import TYPE_CHECKING, Any

import numpy as np

from banditune.bandit.experiment import Bandit, Context
from banditune.beliefs.checks import check_count
from banditune.plots.arms import arm_label, lowest_shown, metric_label, natural
from banditune.plots.canvas import GREY, MAX_ROWS, row_axes, title
from banditune.reports import Reports
from banditune.reports.intervals import CONFIDENCE
from banditune.reports.leaderboard import Leaderboard
from banditune.reports.standings import Standings
from banditune.reports.tables import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

VERDICT_COLOURS = {"winner": "C0", "equivalent": "C2", "undecided": GREY, "worse": "C3"}


def plot_beliefs(
    search_or_bandit: Reports | Bandit,
    ax: Axes | None = None,
    *,
    top: int = MAX_ROWS,
    tolerance: float | None = None,
    context: Context | None = None,
) -> Axes:
    """Draw the leading arms, best first, each with its 95% interval.

    For a search this is its `leaderboard`: each arm lies at the winner's score plus their paired
    difference. For a bandit it is each arm's posterior. A contextual bandit, or one with
    ``objective="max"``, has values without intervals.

    Parameters
    ----------
    search_or_bandit : BanditSearchCV or Bandit
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    top : int, default=15
        The most arms to draw.
    tolerance : float, optional
        For a search, as in `leaderboard`. It is shaded.
    context : array-like of shape (n_features,), dict or Series, optional
        For a contextual bandit. By default its means over all contexts are drawn.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_count("top", top)
    if isinstance(search_or_bandit, Bandit):
        if tolerance is not None:
            raise ValueError("tolerance applies to a search. Leave it unset for a Bandit.")
        return _plot_bandit(search_or_bandit, ax, top, context)
    if context is not None:
        raise ValueError("context applies to a contextual Bandit. Leave it unset for a search.")
    return _plot_search(Standings(search_or_bandit), ax, top, tolerance)


def _plot_search(standings: Standings, ax: Axes | None, top: int, tolerance: float | None) -> Axes:
    board = Leaderboard(standings, tolerance, top, per_family=False)
    best, verdicts = standings.mean[board["arm"][0]], ["winner", *board["verdict"][1:]]
    gaps = standings.sign * np.array([board[key] for key in ("difference", "low", "high")])
    middle, (low, high) = best + gaps[0], best + np.sort(gaps[1:], axis=0)
    band = best + np.array([-board.tolerance, board.tolerance])
    nearest = np.array([*low[1:2], *high[1:2]])
    floor = lowest_shown(middle, np.append(band, nearest[np.isfinite(nearest)]))
    # An interval is cut as far above the winner as below it.
    ends = np.where(np.isfinite(low), np.clip([low, high], floor, 2 * best - floor), np.nan)

    remarks = [
        f"{verdict}, {counted(n, standings.source.fold)}"
        for verdict, n in zip(verdicts, board["n_folds"], strict=True)
    ]
    ax = row_axes(ax, [arm_label(standings, arm) for arm in board["arm"]], remarks)
    ax.axvspan(*natural(standings, band), color=VERDICT_COLOURS["equivalent"], alpha=0.12, lw=0)
    ax.axvline(natural(standings, best), color=VERDICT_COLOURS["winner"], linewidth=0.8)
    colours, off = np.array([VERDICT_COLOURS[verdict] for verdict in verdicts]), middle < floor
    _draw(ax, natural(standings, np.where(off, np.nan, middle)), natural(standings, ends), colours)
    edge = np.full(off.sum(), natural(standings, floor))
    ax.scatter(edge, np.flatnonzero(off), c=colours[off], marker=">" if standings.loss else "<")
    ax.set_xlabel(metric_label(standings), parse_math=False)
    shown = _share(len(verdicts), len(standings.ranked))
    title(ax, f"{shown} against the winner, with {CONFIDENCE:.0%} intervals")
    return ax


def _plot_bandit(bandit: Bandit, ax: Axes | None, top: int, context: Context | None) -> Axes:
    values = bandit.values if context is None else bandit.predict(context)
    counts = dict(zip(bandit.arms, map(int, bandit.belief.sample(bandit.arms)[0]), strict=True))
    active = set(bandit.active_arms)
    arms = sorted(values, key=lambda arm: (arm not in active, not counts[arm], -values[arm]))[:top]
    ax = row_axes(ax, [str(arm) for arm in arms], [counted(counts[arm], "reward") for arm in arms])
    middle = np.array([values[arm] for arm in arms])
    ends = np.full((2, len(arms)), np.nan)
    heading = _share(len(arms), len(values))
    if bandit.objective == "mean" and not bandit.belief.contextual:
        ends = np.transpose([bandit.posterior(arm).interval(CONFIDENCE) for arm in arms])
        heading += f", with {CONFIDENCE:.0%} intervals"
    leading = [row == 0 and counts[arm] > 0 and arm in active for row, arm in enumerate(arms)]
    _draw(ax, middle, ends, np.where(leading, VERDICT_COLOURS["winner"], GREY))
    ax.set_xlabel(f"{'best' if bandit.objective == 'max' else 'mean'} reward (higher is better)")
    title(ax, heading)
    return ax


def _draw(ax: Axes, middle: Any, ends: Any, colours: Any) -> None:
    """Draw a point in each row, and its interval where that is known."""
    rows = np.arange(len(middle))
    ax.hlines(rows, ends[0], ends[1], colors=colours.tolist(), linewidth=2)
    ax.scatter(middle, rows, c=colours.tolist(), zorder=3)
    ax.use_sticky_edges = False


def _share(shown: int, total: int) -> str:
    return counted(total, "arm") if shown == total else f"{shown} of {total:,} arms"
