"""The leading arms against the winner."""

import math
from collections import Counter
from typing import Any

import numpy as np

from banditune.beliefs.checks import check_count, check_number
from banditune.reports.edges import edge_hints
from banditune.reports.intervals import CONFIDENCE, paired_intervals
from banditune.reports.naming import as_keywords
from banditune.reports.standings import Standings
from banditune.reports.tables import counted, format_score, html_table, shorten, signed, text_table
from banditune.reports.variety import varied_rows

# The default tolerance, as a share of the winner's score, so that it suits any metric's units.
# For an accuracy it comes to about one point, the customary region of practical equivalence.
# It is cut to the range of the winner's scores, which no offset in the metric inflates.
TOLERANCE_SHARE = 0.01
# Characters shown of a family's name; the column itself holds it in full.
NAME_WIDTH = 32


class Leaderboard(dict[str, list[Any]]):
    """A dict of columns, for ``pd.DataFrame``, that prints as a table. The winner comes first.

    ``arm`` is the row in `cv_results_`, whose ``estimator``, ``params``, ``n_folds``, mean
    ``score`` and mean ``fit_time`` are repeated here. ``difference`` is the arm's score minus the
    winner's on the folds that both played, ``low`` and ``high`` bound it with 95% confidence
    for all arms at once, and ``verdict`` is ``"equivalent"``, ``"worse"`` or ``"undecided"``.

    Attributes
    ----------
    tolerance : float
        The largest difference that counted as equivalent.
    """

    def __init__(
        self, standings: Standings, tolerance: float | None, top: int | None, per_family: bool
    ) -> None:
        if tolerance is not None:
            check_number("tolerance", tolerance, at_least=0)
        if top is not None:
            check_count("top", top)
        if standings.winner is None:
            raise ValueError(
                "No arm was scored on every fold, so there is no winner to compare with. "
                "Run the search for longer, or read history_."
            )
        ranked, rows = standings.ranked, np.arange(len(standings.ranked))
        if per_family:
            rows = np.sort(np.unique(standings.families[ranked], return_index=True)[1])
        elif top is not None:
            rows = varied_rows(standings, top)
        rows = rows[:top]
        arms = ranked[rows]
        if tolerance is None:
            tolerance = TOLERANCE_SHARE * abs(standings.mean[standings.winner])
            tolerance = min(tolerance, np.ptp(standings.scores[standings.winner]) or np.inf)
        self.tolerance = float(tolerance)

        # All arms take part, so that an interval does not depend on which rows are shown.
        self._are_steps = standings.source.are_steps
        samples = standings.mean[:, None] if self._are_steps else standings.scores
        intervals = paired_intervals(samples[ranked], standings.source.test_ratio)
        _, low, high = intervals
        within = (low >= -tolerance) & (high <= tolerance)
        verdicts = np.select([within, high < 0], ["equivalent", "worse"], "undecided")
        difference, low, high = (standings.sign * column[rows] + 0.0 for column in intervals)
        low, high = np.minimum(low, high), np.maximum(low, high)
        super().__init__(
            arm=arms.tolist(),
            estimator=standings.families[arms].tolist(),
            score=(standings.sign * standings.mean[arms]).tolist(),
            n_folds=standings.n_folds[arms].tolist(),
            difference=difference.tolist(),
            low=low.tolist(),
            high=high.tolist(),
            verdict=verdicts[rows].tolist(),
            fit_time=standings.fit_time[arms].tolist(),
            params=[dict(standings.params[arm]) for arm in arms],
        )
        self._gains = intervals[2][rows].tolist()
        self._fold, self._fit = standings.source.fold, standings.source.fit
        self._better = "lower" if standings.source.minimize else "higher"
        self._metric, self._n_splits = standings.metric, standings.n_splits
        self._n_scored = len(standings.ranked)
        n_seen = int(rows[-1]) + 1 if len(rows) == top else len(ranked)
        self._n_passed_over = 0 if per_family else n_seen - len(rows)
        self._hints = edge_hints(standings)
        self._tally = Counter(verdicts[1:].tolist())

    def __repr__(self) -> str:
        return text_table(self._columns(), self._notes())

    def _repr_html_(self) -> str:
        return html_table(self._columns(), self._notes())

    def _columns(self) -> dict[str, list[str]]:
        gains = [signed(gain).lstrip("+") if 0 <= gain < math.inf else "" for gain in self._gains]
        columns = {
            "arm": [str(arm) for arm in self["arm"]],
            "estimator": [shorten(name, NAME_WIDTH) for name in self["estimator"]],
            "score": [format_score(score) for score in self["score"]],
            f"{self._fold}s": [f"{n}/{self._n_splits}" for n in self["n_folds"]],
            "difference": ["", *(signed(value) for value in self["difference"][1:])],
            f"{CONFIDENCE:.0%} interval": [
                "",
                *map(_interval, self["low"][1:], self["high"][1:], strict=True),
            ],
            "verdict": ["winner", *self["verdict"][1:]],
            "better by at most": ["", *gains[1:]],
            f"{self._fit} (s)": [f"{seconds:.3f}" for seconds in self["fit_time"]],
        }
        if any(self["params"]):
            columns["params"] = [", ".join(as_keywords(params)) for params in self["params"]]
        return columns

    def _notes(self) -> list[str]:
        notes = [
            f"{len(self['arm']):,} of {counted(self._n_scored, 'scored arm')}, by {self._metric} "
            f"({self._better} is better). Equivalent means within ±{self.tolerance:.3g}."
        ]
        if self._n_passed_over:
            notes.append(
                f"Passed over: {counted(self._n_passed_over, 'arm')} much like a better one. "
                "leaderboard(top=None) lists all."
            )
        if self._are_steps:
            notes.append("An arm that was paused shows its latest score.")
        elif self._n_splits == 1:
            notes.append(f"One split gives no interval. For verdicts, use several {self._fold}s.")
        elif self._tally:
            tally = ", ".join(f"{n:,} {verdict}" for verdict, n in self._tally.most_common())
            notes.append(f"Against the winner: {tally}. The intervals hold for all arms at once.")
        return notes + self._hints


def _interval(low: float, high: float) -> str:
    if math.isinf(high):
        return "unknown" if math.isinf(low) else f"from {signed(low)}"
    return f"{signed(low)} to {signed(high)}" if math.isfinite(low) else f"up to {signed(high)}"
