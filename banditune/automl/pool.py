"""The finished arms' out-of-fold predictions, and the ensemble that they give."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banditune.automl.blending import Blend, adjust, select, shortlist
from banditune.automl.margins import Spread, find_margin
from banditune.automl.metric import Metric, as_signal
from banditune.objectives.cv.folds import Folds
from banditune.objectives.cv.keeping import kept_by
from banditune.scheduling.ledger import Ledger
from banditune.support.arrays import Floats, Ints

# Weights come from this many greedy picks among this many arms.
PICKS, SHORTLIST = 16, 24
# Weights are chosen on at most this many predicted numbers, which bounds the time that it takes.
MOST_CELLS = 120_000
# The ensemble is built anew without each of this many parts of the rows, to be scored on it.
PARTS = 5
# A gain within this many standard errors is taken for luck.
DOUBT = 2
# An arm adds to the ensemble if it does so at one of these weights.
TRIAL_WEIGHTS = (0.08, 0.3)


class Pool:
    """Reads predictions from a ledger. `single` restricts an ensemble to one arm."""

    def __init__(self, ledger: Ledger, folds: Folds, metric: Metric, *, single: bool) -> None:
        self._ledger, self._folds, self._metric = ledger, folds, metric
        self._key = "predict_proba" if metric.n_classes else "predict"
        # A metric with no formula is slow to call, so it gets half of the picks and of the arms.
        picks, self._shortlist = (n if metric.is_quick else n // 2 for n in (PICKS, SHORTLIST))
        self._picks = 1 if single else picks
        tests = [test for _, test in folds.splits]
        share = min(MOST_CELLS / max(metric.n_classes, 1) / sum(map(len, tests)), 1)
        self._used = [
            np.linspace(0, len(t) - 1, int(np.ceil(share * len(t))), dtype=int) for t in tests
        ]
        self._fold_rows = [test[used] for test, used in zip(tests, self._used, strict=True)]
        self._rows = np.concatenate(self._fold_rows)
        self._losses: dict[int, float] = {}
        self._weights: dict[int, float] = {}
        self._verdicts: dict[int, tuple[float, float]] = {}
        self._n_finished = 0

    def signal(self, arm: int, fold: int | None = None) -> NDArray[Any]:
        """Return an arm's signal on one fold, or on all in turn."""
        if fold is None:
            return np.concatenate([self.signal(arm, f) for f in range(len(self._used))], axis=-1)
        return as_signal(kept_by(self._ledger.scores[arm][fold])[self._key][self._used[fold]])

    def has(self, arm: int) -> bool:
        """Whether an arm has scores, and its predictions are all at hand."""
        scores = self._ledger.scores[arm].values()
        return bool(scores) and all(self._key in kept_by(score) for score in scores)

    def loss(self, arm: int, fold: int) -> float:
        """Return an arm's loss on a fold."""
        return float(self._metric.losses(self.signal(arm, fold), self._fold_rows[fold]))

    @property
    def weights(self) -> dict[int, float]:
        """The present ensemble, by arm."""
        if self._n_finished != len(self._ledger.finished):
            self._n_finished, self._verdicts = len(self._ledger.finished), {}
            arms = self.candidates()
            for arm in set(arms) - set(self._losses):
                self._losses[arm] = float(self._metric.losses(self.signal(arm), self._rows))
            losses = np.array([self._losses[arm] for arm in arms])
            self._weights = self._select(arms, losses, slice(None)) if arms else {}
        return self._weights

    def candidates(self) -> list[int]:
        """List the arms that an ensemble can be made of."""
        return [arm for arm in self._ledger.finished if self.has(arm)]

    def verdict(self, arm: int, fold: int) -> tuple[float, float]:
        """Return the shares by which an arm, mixed in and alone, lowers the ensemble's loss."""
        if not self.weights:
            return np.inf, -self.loss(arm, fold)
        if arm not in self._verdicts:
            now = sum(weight * self.signal(member, fold) for member, weight in self.weights.items())
            step = self.signal(arm, fold) - now
            trials = np.array([now + weight * step for weight in (0, *TRIAL_WEIGHTS, 1)])
            present, *losses = self._metric.losses(trials, self._fold_rows[fold])
            gains = (present - np.array(losses)) / (abs(present) or 1)
            self._verdicts[arm] = float(gains.max()), float(gains[-1])
        return self._verdicts[arm]

    def blend(self, weights: dict[int, float], among: Any = slice(None)) -> Blend:
        """Return the calibrated ensemble of these weights, with its decision rule or margin."""
        total = sum(weights.values())
        signals = {arm: self.signal(arm)[..., among] for arm in weights}
        weights = {arm: weight / total for arm, weight in weights.items()}
        blend = adjust(self._metric, weights, signals, rows := self._rows[among])
        if self._metric.is_quick:
            return blend
        margin = find_margin(self._metric, blend.signal(signals), rows, self._spread, among)
        return replace(blend, margin=margin)

    @cached_property
    def _spread(self) -> Spread:
        """The size of the final ensemble's errors, which every blend's margin shares."""
        weights = self.weights or {self.candidates()[0]: 1.0}
        means = Blend(weights).signal({arm: self.signal(arm) for arm in weights})
        return Spread(self._metric, self._folds.X, self._rows, means, self._parts())

    def expected_score(self, openers: set[int]) -> float:
        """Score each part of the rows by an ensemble that was built on the other parts.

        That is honest for the curves in `openers`, which were tried on no evidence. The others
        were proposed and finished for how they did on these very rows. So what they add counts
        only as far as it stands out from the noise.
        """
        arms, parts = self.candidates(), self._parts()
        score, by_part = self._cross_score(arms, parts)
        plain = [arm for arm in arms if self._ledger.curve.values[arm] in openers]
        if not 0 < len(plain) < len(arms):
            return score
        base, base_by_part = self._cross_score(plain, parts)
        gains = (by_part - base_by_part)[np.isfinite(by_part - base_by_part)]
        if len(gains) < 2 or score == base:
            return base
        doubt = DOUBT**2 * gains.var(ddof=1) / len(gains)
        return base + (score - base) * max(1 - float(doubt) / (score - base) ** 2, 0)

    def _cross_score(self, arms: list[int], parts: Ints) -> tuple[float, Floats]:
        """Return the score of the parts together, and of each; NaN where that is undefined."""
        metric, rows = self._metric, self._rows
        signals = {arm: self.signal(arm) for arm in arms}
        response, decided = np.zeros(signals[arms[0]].T.shape), np.zeros(len(rows), np.intp)
        scores = np.full(PARTS, np.nan)
        for part in np.unique(parts):
            held = parts == part
            among = held if held.all() else ~held
            losses = np.array([metric.losses(signals[a][..., among], rows[among]) for a in arms])
            blend = self.blend(self._select(arms, losses, among), among)
            own = {arm: signals[arm][..., held] for arm in blend.weights}
            if blend.margin:
                response[held] = blend.margin.add(blend.signal(own), self._spread.held_out[held])
            else:
                response[held] = blend.respond(own)
            if metric.n_classes:
                decided[held] = blend.decide(response[held])
            with suppress(ValueError):
                scores[part] = metric.score(response[held], rows[held], decided[held])
        return metric.score(response, rows, decided), scores

    def _parts(self) -> Ints:
        """Deal the predictions into parts: stretches of time, or else whole groups by class."""
        folds, rows = self._folds, self._rows
        # A lone group is cut up too, or its ensemble would be scored on the rows that built it.
        if folds.follow_time or not np.ptp(folds.group_numbers[rows]):
            return rows.argsort().argsort() * PARTS // len(rows)
        _, first, group = np.unique(folds.group_numbers[rows], True, True)
        return np.argsort(folds.classes[rows[first]], kind="stable").argsort()[group] % PARTS

    def _select(self, arms: list[int], losses: Any, among: Any) -> dict[int, float]:
        curves, families = self._ledger.curve.values[arms], self._ledger.branch.values[arms]
        places = shortlist(losses, curves, families, self._shortlist)
        signals = [self.signal(arms[place])[..., among] for place in places]
        weights = select(self._metric, signals, self._rows[among], self._picks)
        return {arms[places[n]]: weight for n, weight in weights.items()}
