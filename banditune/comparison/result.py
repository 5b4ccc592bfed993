"""What `compare` returns."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from banditune.comparison.runs import Run
from banditune.comparison.speedup import CONFIDENCE, Progress, speedup, speedup_interval
from banditune.plots import canvas
from banditune.reports.intervals import CONFIDENCE as HELD_OUT_CONFIDENCE
from banditune.reports.intervals import paired_intervals
from banditune.reports.tables import counted, html_table, signed, text_table
from banditune.support.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Early arms can be so bad that they flatten the rest, so the plot starts at the worst score that
# any strategy still has at this share of the budget.
VIEW_FROM = 0.1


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
        unit = canvas.check_unit(unit or self.unit)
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
        columns: dict[str, list[Any]] = {"strategy": list(self.runs)}
        peer, differences = self.progress(self.baseline), self._held_out_intervals()
        for name, runs in self.runs.items():
            scores = np.array([run.winner.score if run.winner else math.nan for run in runs])
            ours = self.progress(name)
            ratio, (low, high) = speedup(ours, peer), speedup_interval(ours, peer)
            difference, least, most = differences.get(name, [math.nan] * 3)
            row = {
                "cv_score": scores.mean(),
                "cv_score_std": scores.std(),
                "held_out_score": self.held_out[name].mean(),
                "held_out_score_std": self.held_out[name].std(),
                "arms": np.mean([run.n_arms for run in runs]),
                "fits": np.mean([run.n_fits for run in runs]),
                "seconds": np.mean([run.seconds for run in runs]),
                "reached_at": ours.reaches(peer.mean[-1]) if ratio > 0 else math.nan,
                "speedup": ratio or math.nan,
                "speedup_low": low,
                "speedup_high": high,
                "held_out_difference": difference,
                "held_out_low": least,
                "held_out_high": most,
            }
            for key, value in row.items():
                columns.setdefault(key, []).append(float(value))
        return columns

    def _held_out_intervals(self) -> dict[str, Floats]:
        """Return each scored strategy's difference from the baseline, and its interval's ends."""
        names = dict.fromkeys([self.baseline, *self.runs])
        scored = [name for name in names if np.isfinite(self.held_out[name]).all()]
        if self.baseline not in scored:
            return {}
        scores = np.array([self.held_out[name] for name in scored])
        # Repeats on the same rows say nothing of the luck of those rows, so they count as one.
        scores = scores.mean(axis=1, keepdims=True) if self.test_ratio is None else scores
        intervals = np.transpose(paired_intervals(scores, self.test_ratio or 0))
        return dict(zip(scored, intervals, strict=True))

    def plot(self, ax: Axes | None = None, *, unit: str | None = None) -> Axes:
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
        unit = unit or self.unit
        finals = self.progress(self.baseline, unit).best[:, -1]
        scored = np.isfinite(finals).all()
        # Repeats hold out different rows, which shifts all their scores alike: no uncertainty.
        levels = finals[:, None] if scored else 0
        curves = []
        for name, runs in self.runs.items():
            progress = self.progress(name, unit)
            spent = progress.spent[np.isfinite(progress.mean)]
            if len(spent):
                end = max(run.n_fits if unit == "fits" else run.seconds for run in runs)
                spent = np.append(spent, end)
            best = progress.at(spent)
            error = (best - levels).std(axis=0) / np.sqrt(max(len(runs) - 1, 1))
            curves.append(canvas.Curve(name, spent, best.mean(axis=0), error))

        ax = canvas.axes(ax)
        keys = canvas.draw_curves(ax, curves, steps=True)
        if scored:
            line = ax.axhline(finals.mean(), color=canvas.GREY, linestyle=":")
            keys.append((f"final score of {self.baseline}", line))
        if drawn := [curve for curve in curves if len(curve.x)]:
            start = VIEW_FROM * max(curve.x[-1] for curve in drawn)
            low = min(curve.y[curve.x <= start].max(initial=curve.y[0]) for curve in drawn)
            high = max(curve.y[-1] + curve.reach[-1] for curve in drawn)
            if margin := (high - low) * ax.get_ymargin():
                ax.set_ylim(low - margin, high + margin)
        ax.set(xlabel=unit, xlim=(0, None))
        ax.set_ylabel(f"best cross-validation {self.metric} so far", parse_math=False)
        canvas.legend(ax, keys)
        return ax

    def _cells(self, write: Callable[..., str], *keys: str) -> list[str]:
        """Write a cell for each strategy from some columns of `summary`."""
        return list(map(write, *(self.summary[key] for key in keys), strict=True))

    def _table(self) -> dict[str, list[str]]:
        differences = self._cells(
            _difference, "held_out_difference", "held_out_low", "held_out_high"
        )
        differences[list(self.runs).index(self.baseline)] = "baseline"
        speedups = self._cells(_speedup, "speedup", "speedup_low", "speedup_high")
        scored = all(run.winner for run in self.runs[self.baseline])
        return {
            "strategy": list(self.runs),
            "CV score": self._cells(_spread, "cv_score", "cv_score_std"),
            "held-out score": self._cells(_spread, "held_out_score", "held_out_score_std"),
            "held-out difference": differences,
            "arms": self._cells("{:.0f}".format, "arms"),
            "fits": self._cells("{:.0f}".format, "fits"),
            "seconds": self._cells("{:.1f}".format, "seconds"),
            "speed-up": speedups if scored else ["-"] * len(speedups),
        }

    def _notes(self) -> list[str]:
        n_repeats = len(self.runs[self.baseline])
        limits = {"s": self.time_budget, "fits": self.max_fits}
        budget = " or ".join(f"{limit:g} {unit}" for unit, limit in limits.items() if limit)
        interval = f" ({CONFIDENCE:.0%} interval)" if n_repeats > 1 else ""
        notes = [
            f"Scores are {self.metric} (higher is better).",
            f"Mean ± standard deviation over {counted(n_repeats, 'repeat')} of at most {budget}.",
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
        for name, (_, low, high) in self._held_out_intervals().items():
            if name == self.baseline:
                continue
            if math.isinf(high):
                return [
                    "Held-out differences may be within noise: measuring that takes several "
                    "repeats on different rows."
                ]
            verdict = "better than" if low > 0 else "worse than" if high < 0 else "within noise of"
            groups[verdict].append(name)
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


def _difference(difference: float, low: float, high: float) -> str:
    interval = f" ({signed(low)} to {signed(high)})" if math.isfinite(low) else ""
    return "-" if math.isnan(difference) else signed(difference) + interval


def _speedup(ratio: float, low: float, high: float) -> str:
    texts = [f"{value:.2g}" if 0 < value < 10 else f"{value:.0f}" for value in (ratio, low, high)]
    text = "not reached" if math.isnan(ratio) else texts[0]
    return f"{text} ({texts[1]} to {texts[2]})" if high > 0 else text
