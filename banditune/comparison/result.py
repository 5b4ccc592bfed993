"""What `compare` returns."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from banditune.comparison.plot import plot_curves
from banditune.comparison.runs import Run
from banditune.comparison.speedup import CONFIDENCE, Progress, speedup, speedup_interval
from banditune.reports.intervals import CONFIDENCE as HELD_OUT_CONFIDENCE
from banditune.reports.intervals import paired_intervals
from banditune.reports.tables import html_table, signed, text_table
from banditune.support.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNITS = ("seconds", "fits")


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """The searches of several strategies. It prints as a table, also in a notebook.

    Attributes
    ----------
    runs : dict of str to list of Run
        Each strategy's search in each repeat, with its `winner` and all its `finishes`.
    held_out : dict of str to ndarray of shape (n_repeats,)
        Each winner's score on rows that no search saw; NaN where no arm was finished.
    baseline : str
        The strategy that speed-ups refer to.
    time_budget, max_fits
        The budget of each search.
    metric : str
        The name of the score. Higher is better.
    test_ratio : float or None
        Held-out rows over searched rows; None if every repeat holds out the same rows.
    """

    runs: dict[str, list[Run]]
    held_out: dict[str, Floats]
    baseline: str
    time_budget: float | None
    max_fits: int | None
    metric: str = "score"
    test_ratio: float | None = None

    @property
    def unit(self) -> str:
        """What speed-ups are counted in: ``"seconds"``, or ``"fits"`` with no time budget."""
        return "fits" if self.time_budget is None else "seconds"

    def progress(self, strategy: str, unit: str | None = None) -> Progress:
        """Return a strategy's best cross-validation score so far, in each repeat.

        Parameters
        ----------
        strategy : str
        unit : {"seconds", "fits"}, optional
            What to count; by default `unit`.

        Returns
        -------
        Progress
            With `spent` of shape (n_steps,) and `best` of shape (n_repeats, n_steps), which is
            minus infinity until a first arm has been scored on every fold.
        """
        if strategy not in self.runs:
            raise ValueError(f"Unknown strategy {strategy!r}. Choose from {list(self.runs)}.")
        if unit not in (None, *UNITS):
            raise ValueError(f"unit must be 'seconds' or 'fits', got {unit!r}.")
        unit = unit or self.unit
        runs = self.runs[strategy]
        return Progress.of([[(getattr(f, unit), f.score) for f in run.finishes] for run in runs])

    @cached_property
    def summary(self) -> dict[str, list[Any]]:
        """One row a strategy, as columns for ``pd.DataFrame``. Figures are means over repeats.

        ``cv_score`` and ``held_out_score`` are the winners', and each has a ``_std``. ``arms``,
        ``fits`` and ``seconds`` were spent. ``reached_at`` is when, in `unit`, the mean best
        score so far got to the baseline's final one. ``speedup`` is the baseline's ``reached_at``
        over the strategy's; it and ``reached_at`` are NaN if the score was not reached.
        ``speedup_low`` and ``speedup_high`` bound a 90% bootstrap interval, with 0 for not reached.
        ``held_out_difference`` is the held-out score minus the baseline's. ``held_out_low`` and
        ``held_out_high`` bound it with 95% confidence, and are infinite if the noise is unknown.
        """
        rows = [self._row(name) for name in self.runs]
        return {column: [row[column] for row in rows] for column in rows[0]}

    @cached_property
    def _differences(self) -> dict[str, list[float]]:
        """Each strategy's held-out difference from the baseline, and the ends of its interval."""
        found = {name: [math.nan] * 3 for name in self.runs}
        names = [self.baseline, *(name for name in self.runs if name != self.baseline)]
        names = [name for name in names if np.isfinite(self.held_out[name]).all()]
        if self.baseline in names:
            scores = np.array([self.held_out[name] for name in names])
            # Repeats on the same rows say nothing of the luck of those rows, as one repeat does.
            scores = scores.mean(axis=1, keepdims=True) if self.test_ratio is None else scores
            intervals = np.transpose(paired_intervals(scores, self.test_ratio or 0))
            found.update(zip(names, intervals.tolist(), strict=True))
        return found

    def _row(self, name: str) -> dict[str, Any]:
        runs, ours, peer = self.runs[name], self.progress(name), self.progress(self.baseline)
        scores = np.array([run.winner.score if run.winner else math.nan for run in runs])
        ratio = speedup(ours, peer)
        low, high = speedup_interval(ours, peer)
        difference, least, most = self._differences[name]
        return {
            "strategy": name,
            "cv_score": float(scores.mean()),
            "cv_score_std": float(scores.std()),
            "held_out_score": float(self.held_out[name].mean()),
            "held_out_score_std": float(self.held_out[name].std()),
            "arms": float(np.mean([run.n_arms for run in runs])),
            "fits": float(np.mean([run.n_fits for run in runs])),
            "seconds": float(np.mean([run.seconds for run in runs])),
            "reached_at": ours.reaches(peer.mean[-1]) if ratio > 0 else math.nan,
            "speedup": ratio or math.nan,
            "speedup_low": low,
            "speedup_high": high,
            "held_out_difference": difference,
            "held_out_low": least,
            "held_out_high": most,
        }

    def plot(self, ax: "Axes | None" = None, *, unit: str | None = None) -> "Axes":
        """Draw each strategy's best score so far, as a mean over the repeats.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.
        unit : {"seconds", "fits"}, optional
            The horizontal axis; by default `unit`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        curves = {name: self.progress(name, unit) for name in self.runs}
        unit = unit or self.unit
        ends = {
            name: max(run.n_fits if unit == "fits" else run.seconds for run in runs)
            for name, runs in self.runs.items()
        }
        return plot_curves(curves, ends, self.baseline, unit, self.metric, ax)

    def _table(self) -> list[list[str]]:
        scored = math.isfinite(self.summary["cv_score"][list(self.runs).index(self.baseline)])
        lines = [["strategy", "CV score", "held-out score", "held-out difference"]]
        lines[0] += ["arms", "fits", "seconds", "speed-up"]
        for values in zip(*self.summary.values(), strict=True):
            row = dict(zip(self.summary, values, strict=True))
            lines.append(
                [
                    row["strategy"],
                    _spread(row["cv_score"], row["cv_score_std"]),
                    _spread(row["held_out_score"], row["held_out_score_std"]),
                    "baseline" if row["strategy"] == self.baseline else _difference(row),
                    f"{row['arms']:.0f}",
                    f"{row['fits']:.0f}",
                    f"{row['seconds']:.1f}",
                    _speedup(row) if scored else "-",
                ]
            )
        return lines

    def _notes(self) -> list[str]:
        n_repeats = len(self.runs[self.baseline])
        limits = {"s": self.time_budget, "fits": self.max_fits}
        budget = " or ".join(f"{limit:g} {unit}" for unit, limit in limits.items() if limit)
        interval = f" ({CONFIDENCE:.0%} interval)" if n_repeats > 1 else ""
        notes = [
            f"Scores are {self.metric} (higher is better).",
            f"Mean ± standard deviation over {n_repeats} repeat{'s' * (n_repeats > 1)} "
            f"of at most {budget}.",
            f"Speed-up: in {self.unit}, to the final CV score of {self.baseline}{interval}.",
            *self._verdicts(),
        ]
        for name, runs in self.runs.items():
            if empty := sum(run.winner is None for run in runs):
                notes.append(f"{name} finished no arm in {empty} of them. Raise the budget.")
        return notes

    def _verdicts(self) -> list[str]:
        """Say which held-out differences are within noise, and which are not."""
        groups: dict[str, list[str]] = defaultdict(list)
        for name, (difference, low, high) in self._differences.items():
            if name != self.baseline and not math.isnan(difference):
                verdict = (
                    "better than" if low > 0 else "worse than" if high < 0 else "within noise of"
                )
                groups["unknown" if math.isinf(high) else verdict].append(name)
        if groups.pop("unknown", None):
            return [
                "Held-out differences may be within noise: measuring that takes several repeats "
                "on different rows."
            ]
        return [
            f"Held out, {verdict} {self.baseline} ({HELD_OUT_CONFIDENCE:.0%} interval): "
            f"{', '.join(names)}."
            for verdict, names in groups.items()
        ]

    def __repr__(self) -> str:
        return text_table(self._table(), self._notes())

    def _repr_html_(self) -> str:
        return html_table(self._table(), self._notes())


def _spread(mean: float, deviation: float) -> str:
    return f"{mean:#.4g} ± {deviation:.2g}" if math.isfinite(mean) else "-"


def _difference(row: dict[str, Any]) -> str:
    difference, low, high = (row[f"held_out_{key}"] for key in ("difference", "low", "high"))
    if math.isnan(difference):
        return "-"
    return signed(difference) + (
        f" ({signed(low)} to {signed(high)})" if math.isfinite(low) else ""
    )


def _speedup(row: dict[str, Any]) -> str:
    ratio, low, high = (
        f"{row[key]:.2g}" if 0 < row[key] < 10 else f"{row[key]:.0f}"
        for key in ("speedup", "speedup_low", "speedup_high")
    )
    text = "not reached" if math.isnan(row["speedup"]) else ratio
    return f"{text} ({low} to {high})" if row["speedup_high"] > 0 else text
