"""What all plots share: axes, colours, labels and curves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from banditune.reports.tables import shorten
from banditune.support.arrays import Floats
from banditune.support.messages import suggest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Inches, with room for a legend below the data or for names on their left.
WIDTH, HEIGHT = 8.0, 5.3
ROW_HEIGHT, MARGIN_HEIGHT = 0.27, 1.4
# Characters of a name: more would crowd out the data.
LABEL_WIDTH = 50
# More rows than this cannot be taken in at a glance.
MAX_ROWS = 15
# The style's own colours, without the grey of matplotlib's default, which here means "the rest".
COLOURS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")
GREY = "0.6"
DASHES = ("-", "--", ":", "-.")
UNITS = ("seconds", "fits")

# Each label, with the artist that it explains.
Keys = list[tuple[str, Any]]


class Curve(NamedTuple):
    """A line in a band that extends `reach` to each side."""

    label: str
    x: Floats
    y: Floats
    reach: Floats


def axes(ax: Axes | None = None, *, width: float = WIDTH, height: float = HEIGHT) -> Axes:
    """Return the axes given, or those of a new figure."""
    try:
        from matplotlib.axes import Axes
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install matplotlib.") from error
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, got {type(ax).__name__}.")
    return ax


def row_axes(ax: Axes | None, names: Sequence[str], remarks: Sequence[str]) -> Axes:
    """Return axes with rows 0, 1, ... from the top, each between its name and its remark."""
    ax = axes(ax, height=MARGIN_HEIGHT + ROW_HEIGHT * len(names))
    labels = [shorten(name, LABEL_WIDTH) for name in names]
    ax.set_yticks(range(len(names)), labels, parse_math=False, fontsize="small")
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.locator_params(axis="x", nbins=6)
    for row, remark in enumerate(remarks):
        ax.text(1.02, row, remark, transform=ax.get_yaxis_transform(), va="center", size="small")
    return ax


def draw_curves(ax: Axes, curves: Sequence[Curve], *, steps: bool = False) -> Keys:
    """Draw each curve in a style of its own."""
    keys: Keys = []
    step: Any = "post" if steps else None
    for index, (label, x, y, reach) in enumerate(curves):
        colour, dashes = COLOURS[index % len(COLOURS)], DASHES[index // len(COLOURS) % len(DASHES)]
        (line,) = ax.plot(x, y, dashes, color=colour, drawstyle="steps-post" if steps else None)
        ax.fill_between(x, y - reach, y + reach, step=step, color=colour, alpha=0.15, lw=0)
        keys.append((label, line))
    return keys


def legend(ax: Axes, keys: Keys) -> None:
    """Add a legend in plain text: below the axes if their figure can make room, else inside."""
    if not keys:
        return
    place: dict[str, Any] = {"loc": "best"}
    if ax.figure.get_constrained_layout() and len(ax.figure.axes) == 1:
        # The pad, in font sizes, clears the ticks and the axis label.
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4.5}
        place |= {"ncols": 2, "frameon": False}
    # Labels are set afterwards, since matplotlib drops those that start with an underscore.
    box = ax.legend([artist for _, artist in keys], [" "] * len(keys), fontsize="small", **place)
    for text, (label, _) in zip(box.get_texts(), keys, strict=True):
        text.set(text=shorten(label, LABEL_WIDTH), parse_math=False)


def check_unit(unit: str) -> str:
    """Return the unit of a budget, if it is one."""
    if unit not in UNITS:
        raise ValueError(f"Unknown unit {unit!r}. {suggest(unit, UNITS)}")
    return unit


def bold() -> dict[str, Any]:
    """Return the winner's style, in the colour of text so that it also shows on a dark theme."""
    from matplotlib import rcParams

    return {"color": rcParams["text.color"], "linewidth": 2, "zorder": 3}


def title(ax: Axes, text: str) -> None:
    """Set a title, as plain text."""
    ax.set_title(text, fontsize="medium", parse_math=False)
