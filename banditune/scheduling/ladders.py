"""How large to fit an ensemble, given that one fit also scores the smaller sizes."""

import numpy as np

from banditune.scheduling.evidence import Evidence
from banditune.scheduling.features import Batch, linear_trend, log_values
from banditune.scheduling.ledger import Ledger
from banditune.space.dimensions import Floats, Point

# Neighbouring sizes differ by this factor: the peak is flat, and scoring a size is not free.
RUNG_RATIO, MAX_RUNGS = 1.55, 8
# A ladder that is still rising at its largest size is taken to peak this much further on.
UNSEEN_PEAK = 1.7
# The best ladder, if still rising at its top, is fitted again larger by a factor in this range.
MIN_GROWTH, MAX_GROWTH = 1.15, 2.5
# Rises, in units of σ. One fold's taste for size is too often its own, so a slight one must show
# on this many. Until a finished arm has shown σ, a rise is measured against the score itself.
SLIGHT_GAIN, MARKED_GAIN, SURE_FOLDS, UNSCALED_GAIN = 0.1, 0.5, 3, 0.02


class Ladders:
    """Sets the size axis of one branch, which is then no dimension to search."""

    def __init__(self, ledger: Ledger, branch: int, axis: int) -> None:
        self._ledger, self._branch, self._axis = ledger, branch, axis
        self._region = region = ledger.regions[branch]
        sizes = region.dimensions[axis]
        self.largest = int(sizes.value(sizes.code_at(np.ones(1))[0]))

    def rungs(self, top: Point) -> tuple[Point, ...]:
        """Return a point with the untried sizes below it, smallest first."""
        points, size = [top], self._region.size_of(top)
        codes = self._codes(size / RUNG_RATIO ** np.arange(1, MAX_RUNGS))
        for code in dict.fromkeys(codes.tolist()):
            if (point := self._with_size(top, code)) != top:
                if self._ledger.is_tried(self._branch, point):
                    break
                points.append(point)
        return tuple(reversed(points))

    def grow(self, evidence: Evidence, dearest: float) -> Point | None:
        """Return the best ladder at a larger size, if it is still rising and there is time."""
        ledger, top = self._ledger, evidence.top[0]
        if not evidence.gain[0] > self._least_gain(evidence):
            return None
        size = ledger.size.values[top]
        affordable = dearest / max(ledger.cost.values[top], 1e-9)
        code = self._codes(np.array([size * min(MAX_GROWTH, affordable)])).item()
        point = self._with_size(ledger.points[top], code)
        in_range = MIN_GROWTH < self._region.size_of(point) / size <= 1.05 * affordable
        return point if in_range and not ledger.is_tried(self._branch, point) else None

    def _least_gain(self, evidence: Evidence) -> float:
        ledger = self._ledger
        if not ledger.finished:
            return UNSCALED_GAIN * abs(evidence.score[0])
        is_sure = ledger.played.values[evidence.top[0]] >= min(SURE_FOLDS, ledger.n_folds)
        return ledger.belief.noise * (SLIGHT_GAIN if is_sure else MARKED_GAIN)

    def size_candidates(self, evidence: Evidence, seen: Batch, new: Batch) -> Floats:
        """Write each candidate's size into its codes; return a discount for those it cramps."""
        hints, scored = self._region.hints, evidence.score > -np.inf
        if not (hints.is_boosting and scored.any()):
            # Forests rank alike at any size, so only the best of them is grown.
            new.codes[:, self._axis] = hints.starts[0][self._axis]
            return np.ones(len(new.codes))
        # Size times rate at the peak changes slowly across a region, so that is what is predicted.
        rising = evidence.gain > SLIGHT_GAIN * self._ledger.belief.noise
        beyond = np.where(rising, UNSEEN_PEAK, 1)
        peak = np.log(self._ledger.size.values[evidence.best] * beyond) + self._log_rate(seen)
        best_first = scored / (1 + np.arange(len(scored)) / 3)
        wanted = np.exp(linear_trend(seen, peak, best_first, new) - self._log_rate(new))
        new.codes[:, self._axis] = self._codes(wanted)
        # Stopping at half of the peak costs little, but sooner does.
        return np.minimum(2 * self.largest / wanted, 1) ** 2

    def _log_rate(self, batch: Batch) -> Floats:
        axis = self._region.hints.rate_axis
        return np.zeros(1) if axis is None else log_values(self._region, axis, batch.codes)

    def _codes(self, sizes: Floats) -> Floats:
        return self._region.dimensions[self._axis].nearest_codes(sizes)

    def _with_size(self, point: Point, code: float) -> Point:
        return (*point[: self._axis], code, *point[self._axis + 1 :])
