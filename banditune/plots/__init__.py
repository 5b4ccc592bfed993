"""Pictures of searches, bandits and simulations. Drawing needs the ``plot`` extra."""

from banditune.plots.beliefs import plot_beliefs
from banditune.plots.parameters import plot_parameters
from banditune.plots.race import plot_progress, plot_race
from banditune.plots.regret import plot_regret
from banditune.plots.spending import plot_allocation

__all__ = [
    "plot_allocation",
    "plot_beliefs",
    "plot_parameters",
    "plot_progress",
    "plot_race",
    "plot_regret",
]
