"""The curves of simulated policies."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from banditune.bandit.simulation import SimulationResult
from banditune.plots.canvas import COLOURS, axes, legend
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
DASHES = ("-", "--", ":", "-.")


def plot_regret(
    results: SimulationResult | Sequence[SimulationResult] | Mapping[Any, SimulationResult],
    ax: "Axes | None" = None,
    *,
    curve: str = "regret",
) -> "Axes":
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
    labelled = _labelled(results)
    ax = axes(ax)
    entries = []
    for index, (label, result) in enumerate(labelled):
        mean, reach = getattr(result, curve), BAND * getattr(result, f"{curve}_se")
        steps = np.arange(1, len(mean) + 1)
        lap, place = divmod(index, len(COLOURS))
        (line,) = ax.plot(steps, mean, color=COLOURS[place], linestyle=DASHES[lap % len(DASHES)])
        ax.fill_between(steps, mean - reach, mean + reach, color=COLOURS[place], alpha=0.2, lw=0)
        entries.append((label, line))
    ax.set(xlabel="pulls", ylabel=CURVES[curve])
    legend(
        ax,
        entries,
        {"regret": "upper left", "regret_per_pull": "upper right"}.get(curve, "lower right"),
    )
    return ax


def _labelled(results: Any) -> list[tuple[str, SimulationResult]]:
    if isinstance(results, Mapping):
        pairs = [(str(name), result) for name, result in results.items()]
    else:
        listed = results if isinstance(results, list | tuple) else [results]
        pairs = [(getattr(result, "label", ""), result) for result in listed]
    if not pairs:
        raise ValueError("results is empty. Pass at least one result of simulate().")
    for _, result in pairs:
        if not isinstance(result, SimulationResult):
            raise TypeError(
                f"plot_regret draws results of simulate(), got {type(result).__name__}. For a "
                "search use plot_progress(search); for a result of compare(), its plot()."
            )
    return pairs
