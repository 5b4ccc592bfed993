"""A search as it unfolded: fold by fold, and over time."""

from typing import TYPE_CHECKING

import numpy as np

from banditune.plots.arms import CROWD, arm_label, lowest_shown, mark_arms, metric_label, natural
from banditune.plots.canvas import COLOURS, GREY, Keys, axes, bold, legend, title
from banditune.plots.spending import budget_unit
from banditune.reports import Reports
from banditune.reports.standings import Standings
from banditune.reports.tables import counted
from banditune.support.arrays import Floats, Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Arms that stopped after one fold often tie, so many of them are spread this far to its left.
JITTER = 0.3


def plot_race(search: Reports, ax: Axes | None = None) -> Axes:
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
    paths, n_folds = standings.running_means, standings.n_folds
    folds, ends = np.arange(1, standings.n_splits + 1), paths[np.arange(len(paths)), n_folds - 1]
    floor = _floor(standings, ends)
    shown = natural(standings, np.maximum(paths, floor))
    alpha = 0.45 if len(standings.ranked) > CROWD else 0.9
    for _, colour, arms in _groups(standings):
        lines = arms[n_folds[arms] > 1]
        # One broken line for all arms draws far faster than a line each.
        y = np.pad(shown[lines], [(0, 0), (0, 1)], constant_values=np.nan).ravel()
        ax.plot(np.tile([*folds, np.nan], len(lines)), y, color=colour, linewidth=1, alpha=alpha)
    keys: Keys = []
    if standings.winner is not None:
        (line,) = ax.plot(folds, shown[standings.winner], "o-", **bold(), markersize=4)
        keys = [(arm_label(standings, standings.winner, "winner, "), line)]

    width = JITTER if len(standings.ranked) > len(COLOURS) else 0
    jittered = 1 - width * np.random.default_rng(0).random(len(paths))
    _draw_rivals(ax, standings, np.where(n_folds == 1, jittered, n_folds), ends, floor, keys)
    ax.set(xlabel=f"{standings.source.fold}s played", xlim=(0.8 - width, folds[-1] + 0.2))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return ax


def plot_progress(search: Reports, ax: Axes | None = None, *, unit: str | None = None) -> Axes:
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
    unit, word = budget_unit(standings, unit)
    ax = axes(ax)
    spent = [pull["fit" if unit == "fits" else "elapsed"] for pull in standings.history]
    # Arms that never played point at the extra last entry, and are not drawn.
    at, mean = np.append(spent, np.nan)[standings.last_pull], standings.mean
    floor = _floor(standings, mean)
    keys: Keys = []
    if (winner := standings.winner) is not None:
        finishers = np.flatnonzero(standings.finished)
        finishers = finishers[standings.last_pull[finishers].argsort()]
        best = natural(standings, np.maximum.accumulate(np.maximum(mean[finishers], floor)))
        (line,) = ax.step([*at[finishers], spent[-1]], [*best, best[-1]], where="post", **bold())
        (star,) = ax.plot(at[winner], natural(standings, mean[winner]), "*", ms=12, **bold())
        keys = [(arm_label(standings, winner, "winner, "), star), ("best finished arm", line)]

    _draw_rivals(ax, standings, at, mean, floor, keys)
    ax.set(xlabel=word, xlim=(0, None))
    ax.locator_params(axis="x", integer=unit == "fits")
    return ax


def _floor(standings: Standings, scores: Floats) -> float:
    """Return the lowest score shown, with room for all that the leading arm went through."""
    path = standings.running_means[standings.ranked[:1]]
    return lowest_shown(scores[standings.ranked], path[~np.isnan(path)])


def _draw_rivals(
    ax: Axes, standings: Standings, x: Floats, y: Floats, floor: float, keys: Keys
) -> None:
    """Mark all arms but the winner, and add the labels and a legend that starts with `keys`."""
    for label, colour, arms in _groups(standings):
        marks = mark_arms(ax, standings, arms, x[arms], y[arms], floor, colour)
        keys = [*keys, (label, next(iter(marks.values())))]
    if n_off := int((y[standings.ranked] < floor).sum()):
        pointer = ax.scatter([], [], color=GREY, marker="^" if standings.loss else "v")
        keys = [*keys, (f"{counted(n_off, 'arm')} off the scale", pointer)]
    ax.set_ylabel(metric_label(standings), parse_math=False)
    title(ax, standings.describe_spending())
    legend(ax, keys)


def _groups(standings: Standings) -> list[tuple[str, str, Ints]]:
    """Return a label, a colour and the arms of each group: an arm if few, or else a family."""
    rivals = standings.ranked[standings.ranked != standings.winner]
    if len(rivals) <= len(COLOURS):
        return [
            (arm_label(standings, arm), COLOURS[i], rivals[[i]]) for i, arm in enumerate(rivals)
        ]
    families = standings.families[rivals]
    names = list(dict.fromkeys(families))
    pairs = zip(names, COLOURS, strict=False)
    groups = [(name, colour, rivals[families == name]) for name, colour in pairs]
    if others := names[len(COLOURS) :]:
        # The many grey arms are drawn first, so that they do not hide the few that have a name.
        rest = rivals[~np.isin(families, names[: len(COLOURS)])]
        groups.insert(0, (f"others ({len(others):,})", GREY, rest))
    return groups
