"""A fitted search in forms that a person, or Optuna, can read."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sklearn.exceptions import NotFittedError

from banditune.reports.leaderboard import Leaderboard
from banditune.reports.naming import metric_name
from banditune.reports.source import Source
from banditune.reports.standings import Standings
from banditune.reports.summary import summary_html
from banditune.space.dimensions import Point
from banditune.space.families import Branch

if TYPE_CHECKING:
    from optuna import Study


class Reports:
    """Gives the reports, and a place in the plots, to any class that can describe its results."""

    def _report_source(self) -> Source:
        raise NotImplementedError

    def leaderboard(
        self, tolerance: float | None = None, *, top: int | None = 10, per_family: bool = False
    ) -> Leaderboard:
        """Compare the leading arms with the winner, on the folds that each shares with it.

        Each difference gets a 95% interval, corrected for overlapping training sets (Nadeau and
        Bengio). An arm is ``"equivalent"`` if its interval lies within ±`tolerance`, else
        ``"worse"`` if it lies below zero, else ``"undecided"``. The intervals hold for all arms
        at once, so they allow for the winner being the best of many. Failed and unplayed arms
        are left out.

        Parameters
        ----------
        tolerance : float, optional
            The largest difference that does not matter, in the units of the steering metric. The
            default is 1% of the size of `best_score_`, or the range of the winner's scores if less.
        top : int or None, default=10
            The most rows to return. Arms that are much like a better one, such as other sizes of
            the same ensemble, are passed over. None returns every arm.
        per_family : bool, default=False
            Whether to keep only each family's leading arm.

        Returns
        -------
        Leaderboard
            A dict of columns, for ``pd.DataFrame``, that prints as a table. The first row is the
            winner, which is equivalent to itself.
        """
        return Leaderboard(Standings(self), tolerance, top, per_family)

    def to_optuna(self, *, pruned: bool = False) -> Study:
        """Return the search as an in-memory study of the steering metric.

        Each arm that played is a trial, with its running means as intermediate values and its
        ``arm``, ``estimator`` and ``n_folds`` as user attributes. With several families,
        ``"family"`` is a parameter and the others are named ``"<family>.<parameter>"``.

        Parameters
        ----------
        pruned : bool, default=False
            Whether unfinished arms become pruned trials, which most of Optuna's plots and its
            importances ignore. By default they are complete, at their estimated mean, held just
            below that of the best finished arm. A paused training loop is always pruned.

        Returns
        -------
        optuna.Study
        """
        from banditune.reports.study import as_study

        return as_study(Standings(self), pruned)

    def _summary_html(self) -> str:
        return summary_html(Standings(self))


class Reporting(Reports):
    """The methods of a search that only read its results."""

    # The steering metric, the branch and point of each row of `cv_results_`, and the mean ratio
    # of test rows to training rows.
    _metric: str
    _arms: list[tuple[Branch, Point]]
    _test_ratio: float

    def _report_source(self: Any) -> Source:
        if not hasattr(self, "cv_results_"):
            raise NotFittedError(f"This {type(self).__name__} has no results yet. Call fit first.")
        return Source(
            self.cv_results_,
            self._arms,
            self.history_,
            self.allocation_,
            self.stop_reason_,
            n_folds=self.n_splits_,
            n_fits=self.n_fits_,
            winner=getattr(self, "best_index_", None),
            key=self._metric,
            metric=metric_name(self.scoring, self._metric, {branch for branch, _ in self._arms}),
            test_ratio=self._test_ratio,
            timed=self.time_budget is not None,
            n_features=getattr(self, "n_features_in_", None),
        )

    @property
    def _repr_html_(self) -> Callable[[], str]:
        # A property, as in scikit-learn, so that it is absent under set_config(display="text").
        diagram = super()._repr_html_  # type: ignore[misc]
        return lambda: self._summary_html() + diagram()

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**kwargs)  # type: ignore[misc]
        if "text/html" in bundle:
            bundle["text/html"] = self._summary_html() + bundle["text/html"]
        return bundle

    def _summary_html(self) -> str:
        return super()._summary_html() if hasattr(self, "cv_results_") else ""
