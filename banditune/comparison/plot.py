"""The picture of a comparison."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from banditune.comparison.speedup import Progress
from banditune.plots import canvas

# Early arms can be so bad that they flatten the rest, so the view starts at the worst score
# that any strategy still has at this share of the budget.
VIEW_FROM = 0.1


def plot_curves(
    curves: Mapping[str, Progress],
    ends: Mapping[str, float],
    baseline: str,
    unit: str,
    metric: str,
    ax: Any,
) -> Any:
    """Draw each mean curve up to its end, in a band of one standard error."""
    ax = canvas.axes(ax)
    finals = curves[baseline].best[:, -1]
    scored = np.isfinite(finals).all()
    # Repeats hold out different rows, which shifts all their scores alike and is no uncertainty.
    levels = finals[:, None] if scored else 0
    lines, lows, highs = [], [], []
    for name, curve in curves.items():
        shown = np.isfinite(curve.mean)
        spent, best = curve.spent[shown], curve.best[:, shown]
        if shown.any():
            spent, best = np.append(spent, ends[name]), np.column_stack([best, best[:, -1]])
        mean = best.mean(axis=0)
        error = (best - levels).std(axis=0) / np.sqrt(max(len(best) - 1, 1))
        (line,) = ax.step(spent, mean, where="post", label=name)
        band = {"step": "post", "color": line.get_color(), "alpha": 0.1, "linewidth": 0}
        ax.fill_between(spent, mean - error, mean + error, **band)
        lines.append(line)
        if shown.any():
            lows.append(max(curve.at(VIEW_FROM * max(ends.values())).mean(), mean[0]))
            highs.append(mean[-1] + error[-1])
    if scored:
        label = f"final score of {baseline}"
        lines.append(ax.axhline(finals.mean(), color="0.4", linestyle=":", label=label))
    if lows and (span := max(highs) - min(lows)) > 0:
        ax.set_ylim(min(lows) - span / 10, max(highs) + span / 10)
    ax.set_xlabel(unit.capitalize())
    ax.set_ylabel(f"Best cross-validation {metric} so far", parse_math=False)
    ax.set_xlim(left=0)
    canvas.legend(ax, [(line.get_label(), line) for line in lines])
    return ax
