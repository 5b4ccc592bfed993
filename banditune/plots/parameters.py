"""The score against each parameter."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from banditune.plots.canvas import COLOURS, GREY, WIDTH, axes, bold, title
from banditune.plots.scale import lowest_shown, metric_label, natural
from banditune.reports import Reports
from banditune.reports.naming import as_code
from banditune.reports.standings import Standings
from banditune.reports.tables import counted, shorten
from banditune.space.dimensions import WIDE_RATIO, Range, is_number
from banditune.support.arrays import Floats, Ints
from banditune.support.messages import suggest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More panels, or more categories in one, cannot be taken in at a glance.
MAX_PANELS, COLUMNS, MAX_CATEGORIES = 12, 3, 10
# Inches of a panel, and of the title and the legend together.
PANEL_WIDTH, PANEL_HEIGHT, MARGIN_HEIGHT = 3.5, 2.6, 1.0
# Up to this many numbers get a tick each.
MAX_TICKS = 7
# Characters of a category, and of all a panel's tick labels before they are slanted.
CATEGORY_WIDTH, TICKS_WIDTH = 24, 40
# Beyond this many arms in a panel, marks are small and faint so that their density shows.
CROWD = 150
MARKS = ("winner", "finished", "unfinished (estimate)", "off the scale", "failed")


class Panel(NamedTuple):
    """Some arms with their values of one parameter; if `family` is None, with their families."""

    family: str | None
    name: str
    arms: Ints
    values: list[Any]


def plot_parameters(
    search: Reports,
    ax: "Axes | None" = None,
    *,
    params: str | Sequence[str] | None = None,
    family: str | None = None,
) -> "Axes":
    """Draw each arm's score against each parameter that varies, in a panel each.

    The leading families come first, after a panel that compares them. An unfinished arm is drawn
    hollow, at its estimated mean, and a failed arm as a cross on the worse edge.

    Parameters
    ----------
    search : BanditSearchCV
        A fitted search.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure. Several panels divide its place among them.
    params : str or list of str, optional
        The parameters to draw; by default as many as fill 12 panels.
    family : str, optional
        The only family to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The first panel. All share their vertical axis, and are in its ``figure.axes``.
    """
    standings = Standings(search)
    panels = _choose(standings, [params] if isinstance(params, str) else params, family)
    hidden = 0 if params else len(panels[MAX_PANELS:])
    panels = panels[: len(panels) - hidden]
    n_rows = math.ceil(len(panels) / COLUMNS)
    n_columns, own = math.ceil(len(panels) / n_rows), ax is None
    width, height = max(PANEL_WIDTH * n_columns, WIDTH), PANEL_HEIGHT * max(n_rows, 1.4)
    ax = axes(ax, width=width, height=height + MARGIN_HEIGHT)
    cells = _divide(ax, len(panels), n_rows, n_columns)

    floor = _floor(standings, np.concatenate([panel.arms for panel in panels]))
    colours = dict(zip(standings.ranked_families, COLOURS, strict=False))
    keys: dict[str, Any] = {}
    for index, (cell, panel) in enumerate(zip(cells, panels, strict=True)):
        x = _lay_out(cell, standings, panel)
        keys = _draw(cell, standings, panel, x, floor, colours) | keys
        # A long name is broken into lines, since it must stay whole.
        name = panel.name if len(panel.name) <= TICKS_WIDTH else panel.name.replace("__", "__\n")
        cell.set_xlabel(name, parse_math=False)
        cell.tick_params(labelsize="small", labelleft=index % n_columns == 0)
        if panel.family is not None and len(standings.allocation) > 1:
            title(cell, shorten(panel.family, TICKS_WIDTH))

    labels = [label for label in MARKS if label in keys]
    entries = {"handles": [keys[label] for label in labels], "labels": labels, "fontsize": "small"}
    if own:
        more = f"; {counted(hidden, 'more panel')} with family= or params=" * bool(hidden)
        ax.figure.suptitle(standings.describe_spending() + more, fontsize="medium")
        ax.figure.supylabel(metric_label(standings), fontsize="medium", parse_math=False)
        ax.figure.legend(**entries, loc="outside lower center", ncols=5, frameon=False)
    else:
        ax.set_ylabel(metric_label(standings), parse_math=False)
        cells[-1].legend(**entries)
    return ax


def _choose(standings: Standings, params: Sequence[str] | None, family: str | None) -> list[Panel]:
    """Return the panels asked for, each with its arms from the best down."""
    families = standings.ranked_families
    if family is not None and family not in families:
        raise ValueError(f"Unknown family {family!r}. {suggest(family, families)}")
    arms = np.append(standings.ranked, np.flatnonzero(standings.failed))
    arms = arms if family is None else arms[standings.families[arms] == family]
    users: dict[str, dict[str, list[int]]] = {name: {} for name in families}
    for arm in arms:
        for name in standings.params[arm]:
            users[standings.families[arm]].setdefault(name, []).append(arm)
    panels = [
        Panel(owner, name, np.array(own), [standings.params[arm][name] for arm in own])
        for owner, names in users.items()
        for name, own in names.items()
    ]
    if params:
        known = list(dict.fromkeys(panel.name for panel in panels))
        for name in params:
            if name not in known:
                raise ValueError(f"No arm drawn has the parameter {name!r}. {suggest(name, known)}")
        return [panel for name in params for panel in panels if panel.name == name]
    panels = [panel for panel in panels if len(set(_labels(panel.values))) > 1]
    overview = Panel(None, "family", arms, standings.families[arms].tolist())
    return [overview, *panels] if len(set(overview.values)) > 1 or not panels else panels


def _labels(values: list[Any]) -> list[str]:
    """Write out each value, and an object that many arms share only once."""
    distinct = {id(value): value for value in values}
    texts = {
        key: v if isinstance(v, str) else as_code(v, exact=True) for key, v in distinct.items()
    }
    return [texts[id(value)] for value in values]


def _floor(standings: Standings, arms: Ints) -> float:
    """Return the lowest score shown. Poor settings matter here, so it is lower than in a race."""
    scores = standings.mean[np.intersect1d(standings.ranked, arms)]
    floor = lowest_shown(scores, scores[:0])
    return lowest_shown(scores, np.maximum(floor, [np.median(scores)])) if len(scores) else floor


def _divide(ax: "Axes", n_panels: int, n_rows: int, n_columns: int) -> list["Axes"]:
    """Shrink axes to the first cell of a grid in their place, and add the others."""
    if n_panels == 1:
        return [ax]
    if (place := ax.get_subplotspec()) is None:
        raise ValueError(f"ax must be a subplot to hold {n_panels} panels. Or name one in params=.")
    grid = place.subgridspec(n_rows, n_columns)
    ax.set_subplotspec(grid[0])
    others = [ax.figure.add_subplot(grid[cell], sharey=ax) for cell in range(1, n_panels)]
    for other in others:
        for side, spine in ax.spines.items():
            other.spines[side].set_visible(spine.get_visible())
    return [ax, *others]


def _lay_out(ax: "Axes", standings: Standings, panel: Panel) -> Floats:
    """Set up the horizontal axis, and return each arm's place on it.

    Numbers lie on a linear or a log scale. Other values follow them at even steps, best first,
    except that a zero on a log scale comes before them.
    """
    numbers = np.array([v if is_number(v) else np.nan for v in panel.values], float)
    numbers[np.isinf(numbers)] = np.nan
    log = _is_logarithmic(standings, panel, np.unique(numbers[numbers > 0]))
    log = log and not (numbers < 0).any()
    zero = log & (numbers == 0)
    on_scale = ~np.isnan(numbers) & ~zero
    # Places are worked out on the logarithms, and turned back at the end.
    warp, unwarp = (np.log, np.exp) if log else (np.asarray, np.asarray)
    distinct, x = np.unique(numbers[on_scale]), np.zeros(len(numbers))
    x[on_scale] = warp(numbers[on_scale])
    low, high = warp(distinct[[0, -1]]) if len(distinct) else (0, -1)
    step = (high - low) / min(len(distinct) - 1, 4) if len(distinct) > 1 else 1

    ax.set_xscale("log" if log else "linear")
    ticks = _ticks(ax, distinct, step, warp)
    places = list(warp(ticks))
    labels = [f"{tick:.4g}" if tick % 1 or abs(tick) >= 1e6 else f"{tick:.0f}" for tick in ticks]
    others = np.flatnonzero(np.isnan(numbers))
    texts = _labels([panel.values[i] for i in others])
    slots = {text: slot for slot, text in enumerate(dict.fromkeys(texts))}
    names = [shorten(text, CATEGORY_WIDTH) for text in slots]
    if len(names) > MAX_CATEGORIES:
        names[MAX_CATEGORIES - 1 :] = [f"{len(names) - MAX_CATEGORIES + 1:,} more"]
    x[others] = [high + step * min(slots[text] + 1, MAX_CATEGORIES) for text in texts]
    places, labels = [*places, *high + step * np.arange(1, len(names) + 1)], labels + names
    if zero.any():
        x[zero] = low - step
        places, labels = [low - step, *places], ["0", *labels]

    neighbours = max((len(a + b) for a, b in pairwise(labels)), default=0)
    slanted = len(labels) * neighbours / 2 > TICKS_WIDTH
    style: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(unwarp(places), labels, parse_math=False, **style if slanted else {})
    ax.set_xticks([], minor=True)
    if len(x):
        ax.set_xlim(*unwarp([x.min() - step / 3, x.max() + step / 3]))
    # Arms with the same value are spread a little, so that they do not hide each other.
    gap = np.diff(np.unique(x)).min(initial=step)
    spread = np.where(on_scale, gap, step) * (len(np.unique(x)) < len(x))
    return unwarp(x + spread * np.random.default_rng(0).uniform(-0.15, 0.15, len(x)))


def _is_logarithmic(standings: Standings, panel: Panel, positive: Floats) -> bool:
    """Whether a range was given on logs or is wide, or listed values are more even on logs."""
    if len(positive) < 2:
        return False
    given = standings.source.arms[panel.arms[0]][0].dimensions[panel.name]
    if isinstance(given, Range):
        return given.log or 0 < WIDE_RATIO * given.low <= given.high
    gaps = np.diff(positive), np.diff(np.log(positive))
    linear, logarithmic = (each.max() / each.sum() for each in gaps)
    return bool(logarithmic <= linear and positive[-1] >= WIDE_RATIO * positive[0])


def _ticks(ax: "Axes", distinct: Floats, step: float, warp: Any) -> Floats:
    """Return the numbers themselves if they are few and far apart, and else round ones."""
    from matplotlib.ticker import LogLocator, MaxNLocator

    if len(distinct) <= MAX_TICKS and np.diff(warp(distinct)).min(initial=step) > step / 3:
        return distinct
    low, high = distinct[[0, -1]]
    locator: Any = MaxNLocator(5, integer=not (distinct % 1).any())
    if ax.get_xscale() == "log" and high >= 10 * low:
        locator = LogLocator(subs=(1,) if high > 300 * low else (1, 3), numticks=MAX_TICKS)
    ticks = np.array(locator.tick_values(low, high))
    ticks = ticks[ticks > 0] if ax.get_xscale() == "log" else ticks
    return ticks[(warp(ticks) > warp(low) - step / 4) & (warp(ticks) < warp(high) + step / 4)]


def _draw(
    ax: "Axes", standings: Standings, panel: Panel, x: Floats, floor: float, colours: dict[str, str]
) -> dict[str, Any]:
    """Mark a panel's arms, and return a key for each kind of mark that it has."""
    from matplotlib.colors import to_rgba

    arms, crowded = panel.arms, len(panel.arms) > CROWD
    mean, failed, finished = standings.mean[arms], standings.failed[arms], standings.finished[arms]
    y, off = natural(standings, np.maximum(mean, floor)), ~failed & (mean < floor)
    names, owners = np.unique(standings.families[arms], return_inverse=True)
    colour = np.array([to_rgba(colours.get(name, GREY)) for name in names]).reshape(-1, 4)[owners]
    faint = {"s": 9, "alpha": 0.35} if crowded else {"s": 26, "alpha": 0.8}
    marks: dict[str, tuple[Any, dict[str, Any]]] = {
        "finished": (finished & ~off, {"s": 30, "zorder": 2, "edgecolors": bold()["color"]}),
        "unfinished (estimate)": (~finished & ~failed & ~off, {"facecolors": "none", **faint}),
        "off the scale": (off, {"marker": "^" if standings.loss else "v", **faint}),
    }
    keys: dict[str, Any] = {}
    if (won := arms == standings.winner).any():
        (keys["winner"],) = ax.plot(x[won], y[won], "*", markersize=12, **bold())
    for label, (chosen, style) in marks.items():
        if chosen.any():
            style = {"facecolors": colour[chosen], "edgecolors": colour[chosen]} | style
            keys[label] = ax.scatter(x[chosen], y[chosen], linewidths=0.8, **style)
    if failed.any():
        edge = np.full(failed.sum(), 1.0 if standings.loss else 0.0)
        place: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        (keys["failed"],) = ax.plot(x[failed], edge, "x", color="C3", markersize=5, **place)
    return keys
