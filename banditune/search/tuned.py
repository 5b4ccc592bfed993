"""The result of `tune`."""

from typing import Any

import numpy as np

from banditune.objectives.cv.scoring import SINGLE
from banditune.reports import Reports
from banditune.reports.source import Source


class TuneResult(Reports):
    """What `tune` found. The functions in `banditune.plots` take it, as does ``start_from``.

    Attributes
    ----------
    best_params : dict
    best_score : float
        The winner's score, from a run to the end. As the best of many, it is optimistic.
        If Ctrl-C came before any arm was finished, it is NaN and `best_params` is None.
    history : list of dict
        One row for each step that was run, as in a search's ``history_``, and with the arm's
        ``params``. ``fold`` is the repeat, or the number of epochs before this one.
    steps_run : int
    stop_reason : str
        As a search's ``stop_reason_``, with ``"max_steps"`` in place of ``"max_fits"``.
    """

    def __init__(self, source: Source) -> None:
        self._source, sign = source, -1 if source.minimize else 1
        params, means = source.columns["params"], source.columns[f"mean_test_{SINGLE}"]
        self.best_params: Any = None if source.winner is None else dict(params[source.winner])
        self.best_score = np.nan if source.winner is None else sign * float(means[source.winner])
        self.history = [users_row(row, params[row["arm"]], sign) for row in source.history]
        self.steps_run, self.stop_reason = source.n_fits, source.stop_reason

    def _report_source(self) -> Source:
        return self._source

    def _repr_html_(self) -> str:
        return self._summary_html()

    def __repr__(self) -> str:
        names = "best_score", "best_params", "steps_run", "stop_reason"
        return f"TuneResult({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


def users_row(row: dict[str, Any], params: dict[str, Any], sign: int) -> dict[str, Any]:
    """Return a row of the ledger's history with its arm's parameters, and the score's own sign."""
    return row | {"score": sign * row["score"], "params": params}
