"""The score against each parameter."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from banditune.plots.arms import lowest_shown, mark_arms, metric_label, natural
from banditune.plots.canvas import COLOURS, WIDTH, axes, bold, title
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
# A log axis of up to this many decades has room for two ticks in each.
FEW_DECADES = 2.5
# Characters of a category, and of all a panel's tick labels before they are slanted.
CATEGORY_WIDTH, TICKS_WIDTH = 24, 40


class Panel(NamedTuple):
    """Some arms with their values of one parameter; if `family` is None, with their families."""

    family: str | None
    name: str
    arms: Ints
    values: list[Any]


def plot_parameters(
    search: Reports,
    ax: Axes | None = None,
    *,
    params: str | Sequence[str] | None = None,
    family: str | None = None,
) -> Axes:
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

    # Poor settings matter here, so the scale reaches further down than in a race.
    scores = standings.mean[np.intersect1d(standings.ranked, np.hstack([p.arms for p in panels]))]
    floor = lowest_shown(scores, scores[:0])
    if len(scores):
        floor = lowest_shown(scores, np.maximum(floor, [np.median(scores)]))
    keys: dict[str, Any] = {}
    for index, (cell, panel) in enumerate(zip(cells, panels, strict=True)):
        keys |= _draw(cell, standings, panel, floor)
        cell.tick_params(labelsize="small", labelleft=index % n_columns == 0)

    entries = {"handles": list(keys.values()), "labels": list(keys), "fontsize": "small"}
    if own:
        more = f"; {counted(hidden, 'more panel')} with family= or params=" if hidden else ""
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


def _divide(ax: Axes, n_panels: int, n_rows: int, n_columns: int) -> list[Axes]:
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


def _draw(ax: Axes, standings: Standings, panel: Panel, floor: float) -> dict[str, Any]:
    """Draw a panel, and return a key for each kind of mark that it has."""
    x, y = _lay_out(ax, standings, panel), standings.mean[panel.arms]
    failed, keys = standings.failed[panel.arms], {}
    if (won := panel.arms == standings.winner).any():
        (keys["winner"],) = ax.plot(x[won], natural(standings, y[won]), "*", ms=12, **bold())
    keys |= mark_arms(ax, standings, panel.arms[~failed], x[~failed], y[~failed], floor, COLOURS[0])
    if failed.any():
        edge = np.full(failed.sum(), 1.0 if standings.loss else 0.0)
        place: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        (keys["failed"],) = ax.plot(x[failed], edge, "x", color="C3", markersize=5, **place)
    # A long name is broken into lines, since it must stay whole.
    name = panel.name if len(panel.name) <= TICKS_WIDTH else panel.name.replace("__", "__\n")
    ax.set_xlabel(name, parse_math=False)
    if panel.family is not None and len(standings.allocation) > 1:
        title(ax, shorten(panel.family, TICKS_WIDTH))
    return keys


def _lay_out(ax: Axes, standings: Standings, panel: Panel) -> Floats:
    """Set up the horizontal axis, and return each arm's place on it.

    Numbers lie on a linear or a log scale. Other values follow them at even steps, best first,
    except that a zero on a log scale comes before them.
    """
    numbers = np.array(
        [v if is_number(v) and abs(v) < np.inf else np.nan for v in panel.values], float
    )
    log = _is_logarithmic(standings, panel, numbers)
    # Places are worked out on the logarithms, and turned back at the end.
    with np.errstate(divide="ignore"):
        x = np.log10(numbers) if log else numbers.copy()
    distinct = np.unique(x[np.isfinite(x)])
    low, high = distinct[[0, -1]] if len(distinct) else (0, 0)
    step = (high - low) / min(len(distinct) - 1, 4) if len(distinct) > 1 else 1
    ticks = _ticks(distinct, step, log)
    if (zero := np.isinf(x)).any():
        x[zero], ticks[low - step] = low - step, "0"

    others = np.flatnonzero(np.isnan(x))
    texts = _labels([panel.values[i] for i in others])
    slots = {text: min(n, MAX_CATEGORIES) for n, text in enumerate(dict.fromkeys(texts), 1)}
    x[others] = [high + step * slots[text] for text in texts]
    ticks |= {high + step * slot: shorten(text, CATEGORY_WIDTH) for text, slot in slots.items()}
    if len(slots) > MAX_CATEGORIES:
        ticks[high + step * MAX_CATEGORIES] = f"{len(slots) - MAX_CATEGORIES + 1:,} more"

    unwarp: Any = partial(np.power, 10.0) if log else np.asarray
    places, labels = sorted(ticks), [ticks[place] for place in sorted(ticks)]
    ax.set_xscale("log" if log else "linear")
    ax.set_xticks(unwarp(places), labels, parse_math=False)
    ax.set_xticks([], minor=True)
    if len(labels) * max(map(len, labels), default=0) > TICKS_WIDTH:
        for label in ax.get_xticklabels():
            label.set(rotation=30, ha="right", rotation_mode="anchor")
    if len(x):
        ax.set_xlim(*unwarp([x.min() - step / 3, x.max() + step / 3]))
    # Arms with the same value are spread a little, so that they do not hide each other.
    if len(np.unique(x)) < len(x):
        room = np.where(np.isnan(numbers) | zero, step, np.diff(distinct).min(initial=step))
        x += room * np.random.default_rng(0).uniform(-0.15, 0.15, len(x))
    return unwarp(x)


def _is_logarithmic(standings: Standings, panel: Panel, numbers: Floats) -> bool:
    """Whether the numbers are wide apart, and from a positive range or more even on logs."""
    positive = np.unique(numbers[numbers > 0])
    if (numbers < 0).any() or not len(positive) or positive[-1] < WIDE_RATIO * positive[0]:
        return False
    given = standings.source.arms[panel.arms[0]][0].dimensions[panel.name]
    if isinstance(given, Range):
        return given.low > 0
    linear, logarithmic = np.diff(positive), np.diff(np.log(positive))
    return logarithmic.max() / logarithmic.sum() <= linear.max() / linear.sum()


def _ticks(distinct: Floats, step: float, log: bool) -> dict[float, str]:
    """Return labels by place: the numbers themselves if few and far apart, and else round ones."""
    from matplotlib.ticker import LogLocator, MaxNLocator

    places: Any = distinct
    if len(distinct) > MAX_TICKS or np.diff(distinct).min(initial=step) <= step / 3:
        low, high = distinct[[0, -1]]
        if log:
            locator = LogLocator(
                subs=(1,) if high - low > FEW_DECADES else (1, 3), numticks=MAX_TICKS
            )
            places = np.log10(locator.tick_values(10**low, 10**high))
        else:
            places = MaxNLocator(5, integer=not (distinct % 1).any()).tick_values(low, high)
        places = places[(places > low - step / 4) & (places < high + step / 4)]
    numbers = 10**places if log else places
    return {
        place: f"{number:.0f}" if 999 < abs(number) < 1e6 else f"{number:.4g}"
        for place, number in zip(places, numbers, strict=True)
    }
