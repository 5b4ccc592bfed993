"""The curves of simulated policies."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from banditune.bandit.simulation import SimulationResult
from banditune.plots.canvas import Curve, axes, draw_curves, legend
from banditune.support.messages import suggest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVES = {
    "regret": "cumulative regret (lower is better)",
    "regret_per_pull": "regret per pull (lower is better)",
    "mean_reward": "mean reward (higher is better)",
    "optimal_share": "share of pulls of the best arm (higher is better)",
}
# Standard errors on each side of a curve: about 95% of its sampling error.
BAND = 2


def plot_regret(
    results: SimulationResult | Sequence[SimulationResult] | Mapping[Any, SimulationResult],
    ax: Axes | None = None,
    *,
    curve: str = "regret",
) -> Axes:
    """Draw the regret of simulated policies, each with a band of two standard errors.

    Parameters
    ----------
    results : SimulationResult, or a list or dict of them
        What `simulate` returned. A dict's keys label the curves.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    curve : {"regret", "regret_per_pull", "mean_reward", "optimal_share"}, default="regret"

    Returns
    -------
    matplotlib.axes.Axes
    """
    if curve not in CURVES:
        raise ValueError(f"Unknown curve {curve!r}. {suggest(curve, CURVES)}")
    if isinstance(results, Mapping):
        labelled = [(str(name), result) for name, result in results.items()]
    else:
        listed: Any = results if isinstance(results, list | tuple) else [results]
        labelled = [(getattr(result, "label", ""), result) for result in listed]
    if not labelled:
        raise ValueError("results is empty. Pass at least one result of simulate().")
    curves = []
    for label, result in labelled:
        if not isinstance(result, SimulationResult):
            raise TypeError(
                f"plot_regret draws results of simulate(), got {type(result).__name__}. For a "
                "search use plot_progress(search); for a result of compare(), its plot()."
            )
        mean, error = getattr(result, curve), getattr(result, f"{curve}_se")
        curves.append(Curve(label, np.arange(1.0, len(mean) + 1), mean, BAND * error))
    ax = axes(ax)
    ax.set(xlabel="pulls", ylabel=CURVES[curve])
    legend(ax, draw_curves(ax, curves))
    return ax
