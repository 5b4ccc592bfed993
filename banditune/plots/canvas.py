"""What all plots share: axes, colours and labels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from banditune.reports.tables import shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Inches: room for a legend, or for names on the left, beside the data.
WIDTH, HEIGHT = 8.0, 4.5
ROW_HEIGHT, MARGIN_HEIGHT = 0.27, 1.4
# Characters of a name: more would crowd out the data.
LABEL_WIDTH = 50
# More rows than this cannot be taken in at a glance.
MAX_ROWS = 15
# The style's own colours, without the grey of matplotlib's default, which here means "the rest".
COLOURS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")
GREY = "0.6"


def axes(ax: "Axes | None" = None, *, width: float = WIDTH, height: float = HEIGHT) -> "Axes":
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


def row_axes(ax: "Axes | None", n_rows: int) -> "Axes":
    """Return the axes given, or those of a new figure as tall as its rows need."""
    return axes(ax, height=MARGIN_HEIGHT + ROW_HEIGHT * n_rows)


def legend(ax: "Axes", entries: Sequence[tuple[str, Any]], loc: str = "best") -> None:
    """Add a legend of (label, artist) pairs, with the labels as plain text.

    `loc` may also be "below", which holds if the figure can make room there.
    """
    if not entries:
        return
    place: dict[str, Any] = {"loc": "best" if loc == "below" else loc}
    if loc == "below" and ax.figure.get_constrained_layout():
        # The pad, in font sizes, clears the ticks and the axis label.
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4.5}
        place |= {"ncols": 2, "frameon": False}
    # Labels are set afterwards, since matplotlib drops those that start with an underscore.
    artists = [artist for _, artist in entries]
    box = ax.legend(artists, [" "] * len(entries), fontsize="small", **place)
    for text, (label, _) in zip(box.get_texts(), entries, strict=True):
        text.set(text=shorten(label, LABEL_WIDTH), parse_math=False)


def label_rows(ax: "Axes", names: Sequence[str], remarks: Sequence[str]) -> None:
    """Label rows 0, 1, ... from the top down, with names on the left and remarks on the right."""
    labels = [shorten(name, LABEL_WIDTH) for name in names]
    ax.set_yticks(range(len(names)), labels, parse_math=False, fontsize="small")
    ax.set_ylim(len(names) - 0.4, -0.6)
    for row, remark in enumerate(remarks):
        ax.text(1.02, row, remark, transform=ax.get_yaxis_transform(), va="center", size="small")


def bold() -> dict[str, Any]:
    """Return the winner's style, in the colour of text so that it also shows on a dark theme."""
    from matplotlib import rcParams

    return {"color": rcParams["text.color"], "linewidth": 2, "zorder": 3}


def title(ax: "Axes", text: str) -> None:
    """Set a title, as plain text."""
    ax.set_title(text, fontsize="medium", parse_math=False)
