"""Small but real training loops. Each yields a validation loss after every epoch."""

from functools import cache, partial

import numpy as np
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import StandardScaler

EPOCHS = 30


def logarithmic(low, high):
    return (IntDistribution if isinstance(low, int) else FloatDistribution)(low, high, log=True)


@cache
def data(name):
    """Return 800 training rows and the validation rows, as X, y, X, y."""
    if name == "digits":
        X, y = load_digits(return_X_y=True)
    elif name == "blobs":
        options = {"n_informative": 10, "n_classes": 4, "flip_y": 0.08, "random_state": 0}
        X, y = make_classification(1800, 30, **options)
    else:
        X, y = make_friedman1(1800, 15, noise=1, random_state=0)
        y = (y - y.mean()) / y.std()
    rows = np.random.default_rng(0).permutation(len(y))
    X, y = StandardScaler().fit_transform(X)[rows].astype("float32"), y[rows]
    return X[:800], y[:800], X[800:], y[800:]


def network(name, loss, params, *, adam=False, cosine=False):
    """A net with one hidden layer and dropout, trained by momentum or by Adam."""
    X, y, X_valid, y_valid = data(name)
    rng, width, keep = np.random.default_rng(0), params["width"], 1 - params["dropout"]
    targets = (y[:, None] if loss == "rmse" else np.eye(y.max() + 1)[y]).astype("float32")
    shapes = [(X.shape[1], width), (1, width), (width, targets.shape[1]), (1, targets.shape[1])]
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    weights, speed, square = np.zeros((3, ends[-1]), "float32")
    W, b, V, c = (p.reshape(s) for p, s in zip(np.split(weights, ends[:-1]), shapes, strict=True))
    W[:], V[:] = (rng.normal(0, len(w) ** -0.5, w.shape) for w in (W, V))

    def output(hidden):
        out = hidden @ V + c
        if loss == "rmse":
            return out
        out = np.exp(out - out.max(axis=1, keepdims=True))
        return out / out.sum(axis=1, keepdims=True)

    step, momentum = 0, 1 - params["friction"]
    for epoch in range(EPOCHS):
        rate = params["rate"] * ((1 + np.cos(np.pi * epoch / EPOCHS)) / 2 if cosine else 1)
        masks = (rng.random((len(X), width), "float32") < keep) / np.float32(keep)
        for rows in np.array_split(rng.permutation(len(X)), len(X) // params["batch"]):
            gate = ((before := X[rows] @ W + b) > 0) * masks[rows]
            error = (output(hidden := before * gate) - targets[rows]) / len(rows)
            back = error @ V.T * gate
            parts = X[rows].T @ back, back.sum(0), hidden.T @ error, error.sum(0)
            slope = np.concatenate(parts, axis=None) + params["decay"] * weights
            step, speed = step + 1, momentum * speed + slope
            if adam:
                square += 0.01 * (slope * slope - square)
                scale = (1 - momentum) / (1 - momentum**step) * (1 - 0.99**step) ** 0.5
                weights -= float(rate * scale) * speed / (np.sqrt(square) + 1e-8)
            else:
                weights -= float(rate) * speed
        out = output(np.maximum(X_valid @ W + b, 0))
        if loss == "rmse":
            yield float(np.sqrt(np.mean((out[:, 0] - y_valid) ** 2)))
        elif loss == "error":
            yield float(np.mean(out.argmax(axis=1) != y_valid))
        else:
            yield float(-np.log(out[np.arange(len(out)), y_valid] + 1e-9).mean())


def linear(params):
    """scikit-learn's `partial_fit`, on random Fourier features."""
    X, y, X_valid, y_valid = data("friedman")
    waves = np.random.default_rng(0).normal(0, params["frequency"], (6, 60))
    X, X_valid = (np.cos(rows[:, :6] @ waves + np.arange(60)) / 4 for rows in (X, X_valid))
    own = {name: value for name, value in params.items() if name != "frequency"}
    model = SGDRegressor(penalty="elasticnet", random_state=0, **own)
    for _ in range(EPOCHS):
        model.partial_fit(X, y)
        yield float(np.sqrt(np.mean((X_valid @ model.coef_ + model.intercept_ - y_valid) ** 2)))


def boosting(params):
    """LightGBM, three rounds to an epoch."""
    import lightgbm

    X, y, X_valid, y_valid = data("friedman")
    fixed = {"metric": "rmse", "verbose": -1, "num_threads": 1, "max_bin": 31, "bagging_freq": 1}
    train = lightgbm.Dataset(X, y, params=params | fixed)
    booster = lightgbm.Booster(params | fixed, train)
    booster.add_valid(train.create_valid(X_valid, y_valid), "valid")
    for _ in range(EPOCHS):
        for _ in range(3):
            booster.update()
        yield booster.eval_valid()[0][2]


NET = {
    "rate": logarithmic(1e-4, 1.0),
    "friction": logarithmic(0.02, 1.0),
    "decay": logarithmic(1e-6, 0.1),
    "width": logarithmic(8, 96),
    "dropout": FloatDistribution(0, 0.7),
    "batch": logarithmic(40, 400),
}
LOOPS = {
    "digits, error rate": (partial(network, "digits", "error"), NET),
    "digits, Adam": (partial(network, "digits", "log", adam=True), NET),
    "noisy labels, cosine": (partial(network, "blobs", "log", cosine=True), NET),
    "regression, Adam": (partial(network, "friedman", "rmse", adam=True), NET),
    "SGDRegressor": (
        linear,
        {
            "frequency": logarithmic(0.03, 3.0),
            "alpha": logarithmic(1e-7, 0.1),
            "eta0": logarithmic(1e-4, 0.3),
            "l1_ratio": FloatDistribution(0, 1),
            "learning_rate": CategoricalDistribution(["constant", "invscaling"]),
        },
    ),
    "LightGBM": (
        boosting,
        {
            "learning_rate": logarithmic(0.01, 1.0),
            "num_leaves": logarithmic(2, 32),
            "min_data_in_leaf": logarithmic(2, 100),
            "feature_fraction": FloatDistribution(0.2, 1),
            "bagging_fraction": FloatDistribution(0.3, 1),
            "lambda_l2": logarithmic(1e-3, 100.0),
        },
    ),
}
