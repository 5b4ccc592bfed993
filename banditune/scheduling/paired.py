"""What is known of each arm's mean over K folds that all arms share.

The model is ``score = arm + fold + luck``, where each fold has its own amount of luck. The folds
are measured on *witnesses*: the best arms that have played several. Bad arms are left out, since
the question is always how a good arm would have scored.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from banditune.scheduling.arrays import Buffer
from banditune.scheduling.settings import Settings
from banditune.support.arrays import Floats, Ints

# The terms kept for each fold: its ease, its variance, the sum of the witnesses' squared luck with
# it, and then the luck of each.
EASE, VARIANCE, OWN_LUCK, LUCK = range(4)
# Scores are cut off this many units from the best arm's, so that their squares stay finite.
FAR = 1e100


class FoldEffects(NamedTuple):
    """What some witnesses show of each fold.

    Attributes
    ----------
    ease : ndarray of shape (n_folds,)
        How far above its own mean an arm scores on the fold.
    variance : ndarray of shape (n_folds,)
        Of an arm's luck with the fold.
    doubt : ndarray of shape (n_folds,)
        The variance of the error in `ease`.
    luck : ndarray of shape (n_witnesses, n_folds)
        The residuals, scaled so that ``luck.T @ luck`` is their covariance between folds.
    """

    ease: Floats
    variance: Floats
    doubt: Floats
    luck: Floats


class PairedFolds:
    """Estimates for a growing set of arms, which may play the folds in any order.

    Parameters
    ----------
    n_folds : int
    n_groups : int
        Arms of one group, such as a model family, find the same folds hard.

    Attributes
    ----------
    scores : Buffer of shape (n_arms, n_folds)
        NaN where unplayed.
    ease : ndarray of shape (n_groups, n_folds)
        How far above its own mean an arm scores on each fold.
    noise : float
        The standard deviation of a good arm's luck on a typical fold; zero until it has been seen.
    error : float
        The standard error of the best arm's mean over its folds.
    freedom, witnesses : int
        The degrees of freedom behind `noise`, and the fewest witnesses that any fold has.
    """

    def __init__(self, n_folds: int, n_groups: int = 1) -> None:
        self.n_folds, self.scores = n_folds, Buffer(float, n_folds)
        self._group, self._kin, self._count = Buffer(np.intp), Buffer(np.intp), Buffer(np.intp)
        self._mean, self._spread = Buffer(float), Buffer(float)
        self.noise = self.error = self._unit = 0.0
        self.freedom = self.witnesses = self._repeats = self._refitted_at = 0
        self.ease = np.zeros((n_groups, n_folds))
        self._played, self._pulls = Buffer(bool, n_folds), Buffer(np.intp, 2)
        self._average, self._deficit, self._rival = Buffer(float), Buffer(float), -1
        # An estimate needs only sums over the folds played. They are kept up to date, so that a
        # pull takes no longer among thousands of folds. They are held in `_unit`, so that no scale
        # of scores overflows.
        self._sum_up(np.zeros((n_groups, n_folds, LUCK)))

    @classmethod
    def of(cls, scores: Floats, groups: Ints, kins: Ints) -> PairedFolds:
        """Return the belief after a whole table of scores, where only the finite ones count."""
        belief = cls(scores.shape[1], int(groups.max(initial=0)) + 1)
        for group, kin in zip(groups, kins, strict=True):
            belief.add_arm(group, kin)
        usable = np.isfinite(scores)
        belief.scores.values[usable], belief._count.values[:] = scores[usable], usable.sum(axis=1)
        belief._played.values[:], belief._pulls = usable, Buffer.of(np.argwhere(usable))
        shares = 1 / np.maximum(belief._count.values[:, None], 1)
        belief._average.values[:] = (shares * np.where(usable, scores, 0)).sum(axis=1)
        belief._estimate(np.flatnonzero(belief._count.values))
        belief._refit()
        return belief

    @property
    def mean(self) -> Floats:
        """Each arm's expected mean over all folds; −∞ if it is unplayed or retired."""
        return self._mean.values

    @property
    def spread(self) -> Floats:
        """The standard deviation of `mean`: zero once an arm has played every fold."""
        return self._spread.values

    def add_arm(self, group: int, kin: int) -> None:
        """Add an unplayed arm. Arms of one `kin` are so alike that they count as one witness."""
        self.scores.append(np.nan)
        self._group.append(group)
        self._kin.append(kin)
        self._mean.append(-np.inf)
        self._deficit.append(np.nan)
        for column in (self._count, self._spread, self._played, self._average, self._sums):
            column.append(0)

    def observe(self, arm: int, fold: int, score: float) -> float:
        """Take an arm's score on a fold, and return it less the ease of that fold."""
        table, average, deficit = self.scores.values, self._average.values, self._deficit.values
        table[arm, fold], self._played.values[arm, fold] = score, True
        self._pulls.append((arm, fold))
        self._count.values[arm] = count = self._count.values[arm] + 1
        self._sums.values[arm] += self._terms[self._group.values[arm], fold]
        average[arm] += score / count - average[arm] / count
        if count == self.n_folds:
            # Equal arms must tie, in whatever order they played.
            average[arm] = (table[arm] * (1 / count)).sum()
        if self._rival >= 0:
            deficit[arm] = np.fmax(deficit[arm], table.item(self._rival, fold) - float(score))
        self._estimate(slice(arm, arm + 1))
        if count > 1:
            self._repeats += 1
            is_best = count == self.n_folds and self.mean.argmax() == arm
            if is_best or self._repeats >= self._refitted_at * Settings.refit_growth:
                self._refit()
        return float(score - self.ease[self._group.values[arm], fold])

    def retire(self, arm: int) -> None:
        """Rule an arm out for good."""
        self.scores.values[arm], self._played.values[arm] = np.nan, False
        self._count.values[arm], self.mean[arm], self.spread[arm] = 0, -np.inf, 0

    def covariance(self, arms: Ints) -> Floats:
        """Return the covariance of the errors in some arms' means, in units of `noise` squared."""
        played = self._played.values[arms].astype(np.float32)
        pairs = np.outer(count := self._count.values[arms], count)
        shared = (played @ played.T).astype(float)
        return (shared - pairs / self.n_folds) / np.maximum(pairs, 1)

    def deficits(self, rival: int) -> Floats:
        """Return the most by which each arm is behind a finished arm on any fold."""
        if rival != self._rival:
            self._rival, table = rival, self.scores.values
            with np.errstate(over="ignore"):
                self._deficit.values[:] = np.fmax.reduce(table[rival] - table, axis=1)
        return self._deficit.values

    def estimate_from(self, arms: Ints, scores: Floats) -> Floats:
        """Return some arms' expected means by another metric, given their scores by fold."""
        scores = np.where(np.isnan(self.scores.values[arms]), np.nan, scores)
        return self.of(scores, self._group.values[arms], self._kin.values[arms]).mean

    def _estimate(self, arms: slice | Ints) -> None:
        """Work out the mean and the spread of arms that have a score."""
        count, played = self._count.values[arms, None], self._sums.values[arms]
        unplayed = (self._totals[self._group.values[arms]] - played) * (count < self.n_folds)
        # The mean so far errs by each fold's luck, times the weight that it has and should not.
        excess, lack = 1 / count - 1 / self.n_folds, 1 / self.n_folds
        linear = excess * played - lack * unplayed
        squared = excess**2 * played + lack**2 * unplayed
        self.mean[arms] = self._average.values[arms] - self._unit * linear[:, EASE]
        # Luck can run together on several folds, as on those where every good arm is perfect.
        together = (linear[:, LUCK:] ** 2).sum(1) - squared[:, OWN_LUCK]
        apart = np.maximum(squared[:, VARIANCE], 0)
        self.spread[arms] = self._unit * np.sqrt(apart + np.maximum(together, 0))

    def _sum_up(self, terms: Floats) -> None:
        """Take new terms for each group and fold, and sum each arm's over its played folds."""
        arms, folds = self._pulls.values.T
        cells = self._group.values[arms] * self.n_folds + folds
        shape = len(self.mean), len(terms) * self.n_folds
        played = coo_array((np.ones(len(arms)), (arms, cells)), shape)
        self._terms, self._totals = terms, terms.sum(axis=1)
        self._sums = Buffer.of(played @ terms.reshape(shape[1], -1))

    def _refit(self) -> None:
        """Measure the folds on the best arms, then on each group's, and estimate all arms anew."""
        self._refitted_at = self._repeats
        count, group, table = self._count.values, self._group.values, self.scores.values
        arms = np.flatnonzero(count > 1)
        if not len(arms):
            return
        arms = arms[np.lexsort((-count[arms], -self.mean[arms]))]
        scores = table[self._pick_witnesses(arms)]
        # The unit is the range of the best arm's scores, unless that arm is unusually steady.
        highest = np.fmax.reduce(scores, axis=1)
        ranges = highest - np.fmin.reduce(scores, axis=1)
        unit = max(ranges[0], np.sort(ranges)[(len(ranges) - 1) // 2]) or ranges.max() or 1.0

        def in_units(scores: Floats) -> Floats:
            with np.errstate(over="ignore"):
                return ((scores - highest[0]) / unit).clip(-FAR, FAR)

        common = _measure(in_units(scores), None)
        terms = np.empty((*self.ease.shape, LUCK + len(common.luck)))
        terms[..., OWN_LUCK], terms[..., LUCK:] = (common.luck**2).sum(axis=0), common.luck.T
        for row in range(len(self.ease)):
            own = common
            if len(self.ease) > 1:
                witnesses = self._pick_witnesses(arms[group[arms] == row])
                own = _measure(in_units(table[witnesses]), common)
            terms[row, :, EASE], terms[row, :, VARIANCE] = own.ease, own.variance + own.doubt
        self._unit, self.ease = unit, unit * terms[..., EASE]
        self._sum_up(terms)
        self.noise = float(unit * np.sqrt(np.median(common.variance)))
        self.error = float(unit * np.nanstd(in_units(scores[0])) / np.sqrt(self.n_folds - 1))
        by_fold = (scores == scores).sum(axis=0)
        self.witnesses, self.freedom = int(by_fold.min()), int(by_fold.sum()) - len(scores)
        self._estimate(np.flatnonzero(count))

    def _pick_witnesses(self, arms: Ints) -> Ints:
        """Return those of the arms, given best first, that are among the best on some fold."""
        by_folds = np.argsort(-self._count.values[arms], kind="stable")
        one_of_each_kin = np.unique(self._kin.values[arms[by_folds]], return_index=True)[1]
        arms = arms[np.sort(by_folds[one_of_each_kin])]
        # Equal arms, such as two depth limits that no tree reaches, would make luck look like zero.
        arms = arms[np.diff(self.mean[arms], prepend=np.inf) != 0]
        played = ~np.isnan(self.scores.values[arms])
        return arms[(played & (played.cumsum(axis=0) <= Settings.witnesses)).any(axis=1)]


def _measure(scores: Floats, common: FoldEffects | None) -> FoldEffects:
    """Fit ``score = arm + fold`` by weighted least squares, near the `common` fit if given."""
    played = scores == scores
    # A witness that is over a unit behind the best on every fold counts less.
    gaps = np.fmin.reduce(np.fmax.reduce(scores, axis=0, initial=-np.inf) - scores, axis=1)
    weights = played / np.maximum(gaps**2, 1)[:, None]
    witnesses, count = weights.sum(axis=0), played.sum(axis=1, keepdims=True)
    y = np.where(played, scores - (common.ease if common else 0), 0)
    y -= y.sum(axis=1, keepdims=True) / count
    # The common fit counts as half a witness. Without one, the tiny term only fixes the level.
    shares = weights / (witnesses + (0.5 if common else 1e-9))
    # Eliminating the fold terms leaves one equation for each arm.
    system = np.diag(weights.sum(axis=1)) - shares @ weights.T
    y -= np.linalg.solve(system, -shares @ (weights * y).sum(axis=0))[:, None]
    ease = (shares * y).sum(axis=0)
    residuals, freedom = np.sqrt(weights) * (y - ease), np.maximum(witnesses - 1, 0)
    squares = (residuals**2 * count / (count - 1)).sum(axis=0)
    ease += common.ease if common else 0
    ease -= ease.mean()
    guess = Settings.guessed_luck**2 * (ease**2).sum() / (len(ease) - 1)
    # Each variance is pulled towards the more general one, as if by one more score.
    pooled = (squares.sum() + (common.variance if common else guess)) / (freedom.sum() + 1)
    variance = (squares + pooled) / (freedom + 1)
    # A group that has not met a fold may find it harder or easier than the others did.
    doubt = variance / (witnesses + 1) + guess * np.maximum(1 - witnesses, 0)
    return FoldEffects(ease, variance, doubt, residuals / np.sqrt(np.maximum(freedom, 1)))
