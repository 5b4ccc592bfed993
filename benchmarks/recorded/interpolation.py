"""One family on one set, at any setting: kriging between the settings that were recorded.

The mean loss is modelled on a log scale, and each fold's loss as a ratio to it. What the fitted
process takes for noise is drawn afresh for each setting, so a search can still be lucky with one.
"""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import Ridge

from banditune.scheduling.surrogate import matern

# The columns of a record that follow the codes: five folds, the held-out rows, and the seconds.
LOSSES, SECONDS = slice(-7, -1), -1
# A setting's number is an input too, in steps so small that only the noise kernel sees them.
NUMBER_STEP = 1e-5


class Kriging:
    """Predicts some columns, with `noise` as the spread of a setting's own luck."""

    def __init__(self, inputs, numbers, values, lengths=None):
        self._centre, self._unit = values.mean(axis=0), values.std(axis=0).mean() or 1.0
        shared = Matern(np.ones(inputs.shape[1] + 1), (0.2, 20), nu=2.5)
        if lengths is not None:
            shared = Matern(lengths, "fixed", nu=2.5)
        own = RBF([1e3] * inputs.shape[1] + [NUMBER_STEP / 10], "fixed")
        kernel = ConstantKernel() * shared + ConstantKernel(0.03, (1e-6, 1)) * own
        process = GaussianProcessRegressor(kernel + WhiteKernel(0.01, (1e-4, 1)))
        process.fit(np.c_[inputs, NUMBER_STEP * numbers], (values - self._centre) / self._unit)
        fitted = process.kernel_.k1
        self.lengths, self._inputs = fitted.k1.k2.length_scale, inputs
        self._weights = fitted.k1.k1.constant_value * process.alpha_
        self.noise = self._unit * fitted.k2.k1.constant_value**0.5

    def __call__(self, inputs):
        lengths = self.lengths[:-1]
        similar = matern(cdist(inputs / lengths, self._inputs / lengths, "sqeuclidean"))[0]
        return self._centre + self._unit * similar @ self._weights


class RecordedFamily:
    """The losses and the seconds of the arms of a region, from a table that `record` made."""

    def __init__(self, region, table):
        self._axis, self._rate_axis = region.size_axis, region.hints.rate_axis
        self._dimensions = region.dimensions
        table = table.astype(float)
        scored, timed = table[table[:, 0] >= 0], table[np.isfinite(table[:, SECONDS])]
        inputs, mean = self._inputs(scored[:, 1:-7]), scored[:, -7:-2].mean(axis=1, keepdims=True)
        # No setting can be further below the best recorded than the good ones are above it.
        self._floor = mean.min() - max(np.quantile(mean, 0.2) - mean.min(), 0.01 * mean.min())
        self._floor = max(self._floor, mean.min() / 2)
        self._mean = Kriging(inputs, scored[:, 0], np.log(mean - self._floor))
        ratios = np.log(scored[:, LOSSES] / mean)
        self._ratios = Kriging(inputs, scored[:, 0], ratios, self._mean.lengths)
        self._fixed = 0.0 if self._axis is None else 0.7 * timed[:, SECONDS].min()
        timed = timed[timed[:, 0] >= 0]
        paces = (timed[:, SECONDS] - self._fixed) / self._sizes(timed[:, 1:-7])
        trend = Ridge(0.05).fit(self._features(timed[:, 1:-7]), np.log(paces))
        self._slopes, self._level = trend.coef_, trend.intercept_

    def _features(self, codes):
        return np.column_stack(
            [
                d.position(column) if d.ordered else (column[:, None] == np.arange(d.size)) / 2
                for axis, (d, column) in enumerate(zip(self._dimensions, codes.T, strict=True))
                if axis != self._axis
            ]
        )

    def _sizes(self, codes):
        return np.ones(len(codes)) if self._axis is None else codes[:, self._axis]

    def _inputs(self, codes):
        """Boosters' curves are most alike when they are drawn against rate times rounds."""
        travel = np.log(self._sizes(codes))
        if self._rate_axis is not None:
            travel += np.log(codes[:, self._rate_axis])
        return np.c_[self._features(codes), travel / 4]

    def look_up(self, points, seed):
        """Return, for the points of one curve, six losses each and the seconds of a fit."""
        codes = np.array(points)
        setting = codes[0] if self._axis is None else np.delete(codes[0], self._axis)
        luck = np.random.default_rng(hash((seed, *setting.tolist())) % 2**32).normal(size=7)
        luck[1:] -= luck[1:6].mean()
        inputs = self._inputs(codes)
        mean = self._floor + np.exp(self._mean(inputs) + self._mean.noise * luck[0])
        ratios = np.exp(self._ratios(inputs) + self._ratios.noise * luck[1:])
        ratios /= ratios[:, :5].mean(axis=1, keepdims=True)
        pace = np.exp(self._level + inputs[:, :-1] @ self._slopes)
        return mean * ratios, self._fixed + pace * self._sizes(codes)
