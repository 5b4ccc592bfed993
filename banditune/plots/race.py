"""A search as it unfolded: fold by fold, and over time."""

from typing import TYPE_CHECKING, Any

import numpy as np

from banditune.plots.canvas import COLOURS, GREY, HEIGHT, LABEL_WIDTH, axes, bold, legend, title
from banditune.plots.scale import lowest_shown, metric_label, natural
from banditune.plots.spending import resolve_unit, unit_label
from banditune.reports import Reports
from banditune.reports.standings import Standings
from banditune.reports.tables import counted
from banditune.support.arrays import Floats, Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Beyond this many arms, marks are small and faint so that their density shows.
CROWD = 40
# Arms that stopped after one fold often tie, so many of them are spread this far to its left.
JITTER = 0.3
# Inches for a legend below the axes, where arms fill every corner.
LEGEND_HEIGHT = 0.8


def plot_race(search: Reports, ax: "Axes | None" = None) -> "Axes":
    """Draw each arm's mean score after each of its folds. A line ends where its arm was paused.

    Parameters
    ----------
    search : BanditSearchCV
        A fitted search. Failed arms are counted in the title, and not drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    standings = Standings(search)
    ax = axes(ax)
    paths, n_folds, ranked = standings.running_means, standings.n_folds, standings.ranked
    folds = np.arange(1, standings.n_splits + 1)
    ends = paths[np.arange(len(paths)), n_folds - 1]
    floor = _floor(standings, ends)
    shown = natural(standings, np.maximum(paths, floor))
    crowded = len(ranked) > CROWD
    width = JITTER if len(ranked) > len(COLOURS) else 0
    jitter = width * np.random.default_rng(0).random(len(paths))

    for _, colour, arms in _groups(standings):
        lines = arms[n_folds[arms] > 1]
        # One broken line for all arms draws far faster than a line each.
        y = np.pad(shown[lines], [(0, 0), (0, 1)], constant_values=np.nan).ravel()
        x = np.tile([*folds, np.nan], len(lines))
        ax.plot(x, y, color=colour, linewidth=1, alpha=0.45 if crowded else 0.9)
    entries = _scatter(ax, standings, n_folds - jitter * (n_folds == 1), ends, floor)
    if standings.winner is not None:
        (line,) = ax.plot(folds, shown[standings.winner], "o-", **bold(), markersize=4)
        entries.insert(0, (_winner_label(standings), line))

    ax.set_xlim(0.8 - width, standings.n_splits + 0.2)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    _label(ax, standings, f"{standings.source.fold}s played")
    # Bad arms stop early, which leaves that corner empty.
    legend(ax, entries, "upper right" if standings.loss else "lower right")
    return ax


def plot_progress(search: Reports, ax: "Axes | None" = None, *, unit: str | None = None) -> "Axes":
    """Draw the best score of a finished arm so far, and each arm at the time of its last pull.

    Parameters
    ----------
    search : BanditSearchCV
        A fitted search. An unfinished arm is drawn at its estimated mean.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    unit : {"seconds", "fits"}, optional
        The horizontal axis; by default seconds if the search had a `time_budget`, else fits.

    Returns
    -------
    matplotlib.axes.Axes
    """
    standings = Standings(search)
    unit = resolve_unit(standings, unit)
    ax = axes(ax, height=HEIGHT + LEGEND_HEIGHT)
    key = "fit" if unit == "fits" else "elapsed"
    spent = np.array([pull[key] for pull in standings.history], float)
    mean, last_pull = standings.mean, standings.last_pull
    # Arms that never played point at the extra last entry, and are not drawn.
    at, floor = np.append(spent, np.nan)[last_pull], _floor(standings, mean)

    entries = _scatter(ax, standings, at, mean, floor)
    if standings.winner is not None:
        finishers = np.flatnonzero(standings.finished)
        finishers = finishers[last_pull[finishers].argsort()]
        best = natural(standings, np.maximum.accumulate(np.maximum(mean[finishers], floor)))
        x = [*at[finishers], spent[-1]]
        (line,) = ax.step(x, [*best, best[-1]], where="post", **bold())
        score = natural(standings, mean[standings.winner])
        (star,) = ax.plot(at[standings.winner], score, "*", markersize=12, **bold())
        entries[:0] = [(_winner_label(standings), star), ("best finished arm", line)]

    ax.set_xlim(left=0)
    ax.locator_params(axis="x", integer=unit == "fits")
    _label(ax, standings, unit_label(standings, unit))
    legend(ax, entries, "below")
    return ax


def _floor(standings: Standings, scores: Floats) -> float:
    """Return the lowest score shown, with room for all that the leading arm went through."""
    path = standings.running_means[standings.ranked[:1]]
    return lowest_shown(scores[standings.ranked], path[~np.isnan(path)])


def _scatter(
    ax: "Axes", standings: Standings, x: Floats, scores: Floats, floor: float
) -> list[tuple[str, Any]]:
    """Mark every rival, at the edge if it is below the floor, and return the legend's entries."""
    crowded = len(standings.ranked) > CROWD
    style: dict[str, Any] = {"s": 16, "alpha": 0.7} if crowded else {"s": 36}
    style |= {"linewidths": 0}
    y, pointer = natural(standings, np.maximum(scores, floor)), "^" if standings.loss else "v"
    entries, n_off = [], 0
    for label, colour, arms in _groups(standings):
        on, off = arms[scores[arms] >= floor], arms[scores[arms] < floor]
        # The many grey arms must not hide the few that have a name.
        style["zorder"] = 1 if colour == GREY else 2
        entries.append((label, ax.scatter(x[on], y[on], color=colour, **style)))
        ax.scatter(x[off], y[off], color=colour, marker=pointer, **style)
        n_off += len(off)
    if n_off:
        key = ax.scatter([], [], color=GREY, marker=pointer, **style)
        entries.append((f"{counted(n_off, 'arm')} off the scale", key))
    return entries


def _groups(standings: Standings) -> list[tuple[str, str, Ints]]:
    """Return a label, a colour and the arms of each group: an arm if few, or else a family."""
    ranked = standings.ranked
    rivals = ranked[ranked != standings.winner]
    if len(rivals) <= len(COLOURS):
        return [
            (_arm_label(standings, arm), colour, np.array([arm]))
            for arm, colour in zip(rivals, COLOURS, strict=False)
        ]
    families = standings.families[rivals]
    names = list(dict.fromkeys(families))
    groups = [
        (name, colour, rivals[families == name])
        for name, colour in zip(names, COLOURS, strict=False)
    ]
    if others := names[len(COLOURS) :]:
        rest = rivals[~np.isin(families, names[: len(COLOURS)])]
        groups.append((f"{len(others):,} more", GREY, rest))
    return groups


def _winner_label(standings: Standings) -> str:
    return _arm_label(standings, standings.ranked[0], "winner, ")


def _arm_label(standings: Standings, arm: int, prefix: str = "") -> str:
    """Describe an arm, with its row if there is no room for all its parameters."""
    row = f" [{arm}]"
    text = standings.describe(arm, LABEL_WIDTH - len(prefix) - len(row))
    return prefix + text + row * text.endswith("…")


def _label(ax: "Axes", standings: Standings, horizontal: str) -> None:
    ax.set_xlabel(horizontal)
    ax.set_ylabel(metric_label(standings), parse_math=False)
    title(ax, standings.describe_spending())
