"""Feeds the surrogate from the ledger, and says what final score to expect of any arm."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from banditune.scheduling.arrays import Buffer
from banditune.scheduling.budget import Budget
from banditune.scheduling.features import PointEncoder
from banditune.scheduling.fidelity import Curves
from banditune.scheduling.steps import StepLedger
from banditune.scheduling.surrogate import Sites, Surrogate, at_full_depth, expected_excess
from banditune.support.arrays import TINY, Floats, Ints


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """The surrogate's matrices are tiny, and BLAS threads would fight the workers for cores."""
    with _blas().limit(limits=1):
        yield


class Forecast:
    """The final scores of some branches' arms, on a scale where only differences have meaning.

    Parameters
    ----------
    skipped : dict of int to int or None
        The branches, each with an axis that is not searched.

    Attributes
    ----------
    bar : float
        The best forecast for an arm that has been tried.
    """

    def __init__(self, budget: Budget, skipped: dict[int, int | None]) -> None:
        self._budget, self._ledger, self._settings = budget, budget.ledger, budget.settings
        self._branches = list(skipped)
        self.encode = PointEncoder({b: self._ledger.regions[b] for b in skipped}, skipped)
        self._surrogate = Surrogate(self.encode.owners, self._settings, self._ledger.is_sequential)
        self._tuned_at, self.bar = self._settings.parents, -math.inf
        self._features, self._rows = Buffer(float, len(self.encode.owners)), dict[int, int]()
        self._state: tuple[int, ...] = ()

    @property
    def is_thorough(self) -> bool:
        """Whether pulls are so expensive that a proposal may take ten times as long."""
        return self._budget.are_pulls_dear(self._branches)

    @property
    def noise(self) -> float:
        """The spread of scores between arms that are all but equal, on the forecast's scale."""
        return self._surrogate.noise

    def features(self, arms: Ints) -> Floats:
        """Return the features of some arms of these branches."""
        ledger, rows, wanted = self._ledger, self._rows, arms.tolist()
        for arm in [arm for arm in wanted if arm not in rows]:
            codes, rows[arm] = np.array([ledger.points[arm]]), len(self._features.values)
            self._features.append(self.encode(ledger.branch.values[arm], codes).features[0])
        return self._features.values[[rows[arm] for arm in wanted]]

    def update(self, curves: Curves, turn: int) -> None:
        """Take some of the branches' curves, when they have had `turn` of them in all."""
        if not self._is_stale():
            return
        ledger = self._ledger
        is_pending = ledger.awaited[curves.top] & (curves.score == -np.inf)
        order = np.argsort(is_pending, kind="stable")
        seen = at_full_depth(self.features(curves.top[order]))
        errors = ledger.belief.covariance(curves.best[order])
        self._fit(seen, curves.score[order][: np.sum(~is_pending)], errors, turn)
        self.bar = self._surrogate.fitted_means().max()

    def gains(self, features: Floats) -> Floats:
        """Return how far new arms are expected to rise above the `bar`."""
        mean, spread = self._surrogate.predict(at_full_depth(features))
        # The ends of each range are so unsure that they would otherwise get most arms.
        settings = self._settings
        penalty = (
            settings.step_edge_penalty if self._ledger.is_sequential else settings.edge_penalty
        )
        mean -= penalty * ((2 * features - 1) ** 4).sum(axis=1)
        return expected_excess(mean - self.bar, spread)

    def _is_stale(self) -> bool:
        """Whether the ledger has changed since this was last asked."""
        ledger, before = self._ledger, self._state
        self._state = ledger.n_fits, ledger.n_in_flight, len(ledger.finished), len(ledger.points)
        self._state += (ledger.n_setbacks,)
        return self._state != before

    def _fit(self, seen: Sites, scores: Floats, errors: Floats, progress: int) -> Floats:
        """Fit the scores, whose `errors` are in units of the noise. Return them as standardised."""
        settings, is_sound = self._settings, scores > -np.inf
        noise, gaps = self._ledger.belief.noise, scores.max() - scores[is_sound]
        share = 1 / 2 if self._ledger.is_sequential else settings.squeeze
        unit = float(max(np.sort(gaps)[int(len(gaps) * share)], noise / 2) or gaps.max() or 1)
        gaps = np.minimum(gaps, unit / TINY) / unit
        # A failed arm counts as somewhat worse than the worst.
        y = np.full(len(scores), -np.arcsinh(gaps.max()) - 1)
        y[is_sound] = -np.arcsinh(gaps)
        # A few near-equal scores must not be blown up into a pattern.
        width = max(y.std(), 1 / 3)
        y, slopes = (y - y.mean()) / width, np.zeros(len(errors))
        if not self._ledger.is_sequential:
            # The arms tried lean towards the good ones, so one far from them is likely to be worse.
            y += settings.pessimism
        slopes[: len(y)][is_sound] = noise / unit / np.hypot(1, gaps) / width
        errors = errors * np.outer(slopes, slopes)
        # Tuning is slow, so with cheap pulls it waits until the scores have doubled.
        if progress >= self._tuned_at * (1 if self.is_thorough else 2):
            known = Sites._make(column[: len(y)] for column in seen)
            self._surrogate.tune(known, y, errors[: len(y), : len(y)])
            self._tuned_at = progress
        self._surrogate.fit(seen, y, errors)
        return y


class CurveForecast(Forecast):
    """The same for training loops, of all branches together and from their scores at each look.

    Attributes
    ----------
    mean, spread : ndarray of shape (n_arms,)
        Of each arm's last score, as of the latest `refresh`.
    """

    def __init__(self, budget: Budget) -> None:
        assert isinstance(budget.ledger, StepLedger)
        super().__init__(budget, dict.fromkeys(range(len(budget.ledger.regions))))
        self._steps = budget.ledger

    @property
    def is_thorough(self) -> bool:
        """Early scores are too rough to repay it."""
        return False

    def update(self, curves: Curves, turn: int) -> None:
        self.refresh()

    def refresh(self) -> None:
        """Read the ledger, if it has changed."""
        if not self._is_stale():
            return
        ledger = self._steps
        self.mean, self.spread = ledger.belief.mean.copy(), np.zeros(len(ledger.points))
        if not np.isfinite(self.mean).any():
            return
        arms, steps, scores = map(np.array, zip(*self._scores(), strict=True))
        running = np.flatnonzero(ledger.running)
        seen = self._sites(np.append(arms, running), np.append(steps, ledger.next_looks[running]))
        with one_thread():
            y = self._fit(seen, scores, np.zeros((len(seen.arms),) * 2), len(ledger.history))
            alive = np.flatnonzero(self.mean > -np.inf)
            ends = at_full_depth(self.features(alive), alive)
            self.mean[alive], self.spread[alive] = self._surrogate.predict(ends)
        # The score of a finished arm is known, and the scale keeps the order of scores.
        order = np.argsort(scores[scores > -np.inf])
        known = scores[scores > -np.inf][order], y[scores > -np.inf][order]
        self.mean[ledger.finished] = np.interp(ledger.belief.mean[ledger.finished], *known)
        self.spread = np.hypot(self.spread, self._surrogate.noise)
        self.spread[ledger.finished], self.bar = 0, self.mean.max()

    def _scores(self) -> Iterator[tuple[int, int, float]]:
        """Yield an arm, a step and its score for each look of the best arms and of the latest."""
        ledger, most = self._steps, self._settings.modelled
        best = np.argsort(-ledger.belief.mean, kind="stable")[: most // 4].tolist()
        for arm in list(dict.fromkeys([*best, *range(len(ledger.points))[::-1]]))[:most]:
            path = ledger.paths[arm]
            # A run that ended by itself stays level, and one may be stopped between two looks.
            reach = ledger.length if arm in ledger.finished else len(path)
            for step in np.unique(np.minimum(ledger.looks, reach)).tolist() if path else ():
                yield arm, step, path[min(step, len(path)) - 1]
            if ledger.failed.values[arm]:
                yield arm, len(path) + 1, -math.inf

    def _sites(self, arms: Ints, steps: Ints) -> Sites:
        """Depth follows the logarithm of the steps, from 0 at the first look to 1 at the end."""
        first, last = self._steps.looks[[0, -1]]
        depth = 1 - np.log(last / np.maximum(steps, first)) / (math.log(last / first) or 1)
        return Sites(self.features(arms), arms, depth)
