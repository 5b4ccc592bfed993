"""The finished arms' out-of-fold predictions, and the ensemble that they give."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from banditune.automatic.blending import PICKS, SHORTLIST, Blend, adjust, select, shortlist
from banditune.automatic.metric import Metric, as_signal
from banditune.objectives.cv.folds import Folds, Mask, Rows
from banditune.objectives.cv.keeping import kept_by
from banditune.scheduling.ledger import Ledger
from banditune.space.dimensions import Floats

# Weights are chosen on at most this many predicted numbers, which bounds the time that it takes.
MOST_CELLS = 120_000
# The ensemble is built anew without each of this many parts of the rows, to be scored on it.
PARTS = 5
# An arm adds to the ensemble if it does so at one of these weights.
TRIAL_WEIGHTS = (0.08, 0.3)


class Pool:
    """Reads predictions from a ledger. `single` restricts an ensemble to one arm."""

    def __init__(self, ledger: Ledger, folds: Folds, metric: Metric, *, single: bool) -> None:
        self._ledger, self._folds, self._metric = ledger, folds, metric
        self._key = "predict_proba" if metric.n_classes else "predict"
        self._picks = 1 if single else PICKS // (2 - metric.is_quick)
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
        """Return the calibrated ensemble of these weights, with its decision rule."""
        total = sum(weights.values())
        signals = {arm: self.signal(arm)[..., among] for arm in weights}
        weights = {arm: weight / total for arm, weight in weights.items()}
        return adjust(self._metric, weights, signals, self._rows[among])

    def expected_score(self, unscreened: set[int]) -> float:
        """Score each part of the rows by an ensemble that was built on the other parts.

        An arm is finished for how it does on the first fold. So the ensemble for that fold's rows
        draws only on the `unscreened` curves, which would have been finished anyway, and is
        credited with what the other arms add on the other rows.
        """
        ledger, metric, parts, rows = self._ledger, self._metric, self._parts(), self._rows
        signals = {arm: self.signal(arm) for arm in self.candidates()}

        def predict(arms: list[int], among: Mask) -> tuple[Floats, Any]:
            among = among if among.any() else ~among
            losses = np.array([metric.losses(signals[a][..., among], rows[among]) for a in arms])
            blend = self.blend(self._select(arms, losses, among), among)
            response = blend.respond(signals)
            return response, blend.decide(response) if metric.n_classes else np.zeros(len(rows))

        def score(predictions: tuple[Floats, Any], where: Mask) -> float:
            return metric.score(predictions[0][where], rows[where], predictions[1][where])

        fair = [arm for arm in signals if ledger.curve.values[arm] in unscreened]
        is_screened = ledger.n_folds > 1 and 0 < len(fair) < len(signals)
        first = predict(fair if is_screened else list(signals), parts != 0)
        crossed = first[0].copy(), first[1].copy()
        for part in set(parts.tolist()) - {0}:
            for whole, own in zip(crossed, predict(list(signals), parts != part), strict=True):
                whole[parts == part] = own[parts == part]
        expected = score(crossed, parts >= 0)
        if not (is_screened and parts.any()):
            return expected
        added = np.fmax(score(crossed, parts != 0) - score(first, parts != 0), 0)
        # Most metrics end at 0 or 1.
        ceiling = min(end for end in (0, 1, np.inf) if not expected > end)
        return float(min(expected + added * (parts == 0).mean(), ceiling))

    def _parts(self) -> Rows:
        """Number the predictions by part. A row that is tested again stays in its part."""
        ledger, rows = self._ledger, self._rows
        if ledger.n_folds > 1:
            places = np.repeat(np.argsort(ledger.order), [len(used) for used in self._used])
            earliest = np.full(self._folds.n_rows, ledger.n_folds)
            np.minimum.at(earliest, rows, places)
            return earliest[rows] % PARTS
        if self._folds.follow_time:
            return rows.argsort().argsort() * PARTS // len(rows)
        return np.unique(self._folds.group_numbers[rows], return_inverse=True)[1] % PARTS

    def _select(self, arms: list[int], losses: Any, among: Any) -> dict[int, float]:
        ledger, size = self._ledger, SHORTLIST // (2 - self._metric.is_quick)
        places = shortlist(losses, ledger.curve.values[arms], ledger.branch.values[arms], size)
        signals = [self.signal(arms[place])[..., among] for place in places]
        weights = select(self._metric, signals, self._rows[among], self._picks)
        return {arms[places[n]]: weight for n, weight in weights.items()}
