"""A neural network for tables, in NumPy.

It learns at a constant rate, and predicts with a running average of its weights. The average does
what a falling rate would, but at every step, so one run can be scored at any length.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from banditune.estimators.adapter import WEIGHTS, Sample
from banditune.estimators.learners import Stage, StagedModel, learner

# `n_estimators` counts rounds of this many batches.
BATCHES_A_ROUND = 4
# Adam's memory of the gradient and of its square.
MOMENTUM, SQUARE_MOMENTUM = 0.9, 0.97
# The average reaches back over about this share of the steps so far.
AVERAGED_SHARE = 0.2
# Each input has a learnt factor, which moves this much faster than the weights and so mutes
# useless features early.
FACTOR_RATE = 6
ROWS_AT_ONCE = 4096


@learner
class Perceptron(StagedModel):
    """The mean of `n_nets` perceptrons with SiLU units and dropout, trained by AdamW."""

    width: int = 128
    depth: int = 2
    learning_rate: float = 0.004
    weight_decay: float = 0.05
    dropout: float = 0.1
    n_nets: int = 1
    losses = ("squared", "absolute")

    def _grow(self, train: Sample, test: Any, show: Stage) -> None:
        rngs = np.random.default_rng(self.random_state).spawn(self.n_nets)
        data = train.X, train.y, train.params[WEIGHTS], train.sizes
        any(show(nets, None) for nets in zip(*(self._train(*data, r) for r in rngs), strict=True))

    def _train(
        self, X: Any, y: Any, weights: Any, sizes: Sequence[int], rng: np.random.Generator
    ) -> Iterator[Any]:
        """Yield one net's averaged weights at each size."""
        self.widths_ = [X.shape[1], *[self.width] * self.depth, self.outputs_]
        count = X.shape[1] + sum((ins + 1) * outs for ins, outs in pairwise(self.widths_))
        state = np.zeros((7, count), np.float32)
        values, gradient, mean, square, average, rates, kept = state
        self._initialise(values, rates, kept, rng)
        targets = (
            y[:, None] == np.arange(self.outputs_) if self.outputs_ > 1 else y[:, None]
        ) * 1.0
        batch = int(np.clip(len(y) // 16, 32, 256))
        shares = (np.ones(len(y)) if weights is None else weights)[:, None] / batch
        # Drawing a mask for each batch would take longer than the batch.
        masks = (rng.random((4096, self.width)) >= self.dropout) / np.float32(1 - self.dropout)
        parts, slopes = self._parts(values), self._parts(gradient)
        order, step = np.zeros(0, int), 0
        for size in sizes:
            while step < size * BATCHES_A_ROUND:
                step += 1
                while len(order) < batch:
                    order = np.append(order, rng.permutation(len(y)))
                rows, order = order[:batch], order[batch:]
                dropped = [
                    masks[n : n + batch] for n in rng.integers(4096 - batch, size=self.depth)
                ]
                self._descend(parts, slopes, X[rows], targets[rows], shares[rows], dropped)
                # The tiny term keeps idle weights' moments clear of slow subnormal numbers.
                gradient += 1e-12
                mean += (1 - MOMENTUM) * (gradient - mean)
                square += (1 - SQUARE_MOMENTUM) * (gradient * gradient - square)
                values *= kept
                values -= min(step / 30, 1) * rates * mean / (np.sqrt(square) + 1e-6)
                average += (values - average) / (1 + AVERAGED_SHARE * (step - 1))
            yield average.copy()

    def _parts(self, flat: Any) -> list[Any]:
        """Return views: the inputs' factors, then each layer's weights and biases."""
        shapes = [(self.widths_[0], 1)]
        shapes += [shape for n, m in pairwise(self.widths_) for shape in ((n, m), (1, m))]
        pieces = np.split(flat, np.cumsum([n * m for n, m in shapes])[:-1])
        return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]

    def _initialise(self, values: Any, rates: Any, kept: Any, rng: np.random.Generator) -> None:
        factors, *layers = self._parts(values)
        factors[:], rates[:], kept[:] = 1, self.learning_rate, 1
        self._parts(rates)[0] *= FACTOR_RATE
        for matrix, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
            matrix[:] = rng.normal(0, len(matrix) ** -0.5, matrix.shape)
            bias[:] = rng.normal(0, 0.3, bias.shape)
        if self.classes:
            odds = np.log(self.prior_ + 1e-9) - np.log(self.prior_[0] + 1e-9)
            layers[-1][:] = odds[-self.outputs_ :]
        for part in self._parts(kept)[:1] + self._parts(kept)[1::2]:
            part[:] = 1 - self.learning_rate * self.weight_decay

    def _descend(
        self, parts: list[Any], slopes: list[Any], X: Any, y: Any, shares: Any, masks: list[Any]
    ) -> None:
        """Write the gradient of one batch's loss into `slopes`."""
        factors, *layers = parts
        matrices, biases = [factors * layers[0], *layers[2::2]], layers[1::2]
        inputs, gates = [X], []
        for matrix, bias, mask in zip(matrices, biases, masks, strict=False):
            sums = inputs[-1] @ matrix + bias
            share = _logistic(sums)
            gate = share * mask
            inputs.append(sums * gate)
            gates.append(gate + inputs[-1] * (1 - share))
        error = self._link(inputs[-1] @ matrices[-1] + biases[-1]) - y
        error = ((np.sign(error) if self.loss == "absolute" else error) * shares).astype(np.float32)
        for layer in reversed(range(len(matrices))):
            np.matmul(inputs[layer].T, error, out=slopes[1 + 2 * layer])
            slopes[2 + 2 * layer][:] = error.sum(axis=0)
            if layer:
                error = np.dot(error, matrices[layer].T) * gates[layer - 1]
        slopes[0][:, 0] = np.einsum("ij,ij->i", slopes[1], layers[0])
        slopes[1] *= factors

    def _respond(self, X: Any) -> Any:
        return self._link(np.mean([self._scores(net, X) for net in self.model_], axis=0))

    def _scores(self, net: Any, X: Any) -> Any:
        # In double precision, a row's result does not depend on the rows that come with it.
        factors, *layers = self._parts(net.astype(float))
        scores = []
        for start in range(0, len(X), ROWS_AT_ONCE):
            units = X[start : start + ROWS_AT_ONCE] * factors.T
            for matrix, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
                units = units @ matrix + bias
                units *= _logistic(units)
            scores.append(units @ layers[-2] + layers[-1])
        return np.vstack(scores)


def _logistic(sums: Any) -> Any:
    """NumPy's `tanh` is several times as quick as SciPy's `expit`."""
    return 0.5 + 0.5 * np.tanh(0.5 * sums)
