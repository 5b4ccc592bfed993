"""Training loops on which no constant of the search is tuned."""

from functools import partial
from itertools import product

import numpy as np
from optuna.distributions import FloatDistribution
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier

from benchmarks.epochs.loops import EPOCHS, data, logarithmic


def torch_net(name, params):
    """A PyTorch net, whose optimiser, depth and normalisation decide which parameters it has."""
    import torch
    from torch import nn

    torch.set_num_threads(1)
    torch.manual_seed(0)
    X, y, X_valid, y_valid = map(torch.as_tensor, data(name))
    layers, inputs = [], X.shape[1]
    for width in [params["width"], params.get("second_width")][: params["depth"]]:
        norm = nn.BatchNorm1d(width) if params["normalised"] else nn.Identity()
        layers += [nn.Linear(inputs, width), norm, nn.ReLU(), nn.Dropout(params["dropout"])]
        inputs = width
    net = nn.Sequential(*layers, nn.Linear(inputs, int(y.max()) + 1))
    own = {"momentum": params["momentum"]} if "momentum" in params else {}
    optimiser = getattr(torch.optim, params["optimiser"])(
        net.parameters(), params["rate"], weight_decay=params["decay"], **own
    )
    for _ in range(EPOCHS):
        net.train()
        for rows in torch.randperm(len(X)).chunk(5):
            optimiser.zero_grad()
            nn.functional.cross_entropy(net(X[rows]), y[rows]).backward()
            optimiser.step()
        with torch.no_grad():
            loss = nn.functional.cross_entropy(net.eval()(X_valid), y_valid)
        yield float(loss)


def perceptron(params):
    """scikit-learn's net, by `partial_fit`."""
    X, y, X_valid, y_valid = data("blobs")
    model = MLPClassifier(random_state=0, **params)
    for _ in range(EPOCHS):
        model.partial_fit(X, y, classes=np.arange(4))
        yield log_loss(y_valid, model.predict_proba(X_valid))


VARIANTS = [
    {"optimiser": [optimiser], "depth": [depth], "normalised": [normalised]}
    | {"rate": logarithmic(1e-4, 1.0), "decay": logarithmic(1e-6, 0.1)}
    | {"width": logarithmic(8, 128), "dropout": FloatDistribution(0, 0.6)}
    | ({"momentum": FloatDistribution(0, 0.98)} if optimiser == "SGD" else {})
    | ({"second_width": logarithmic(8, 128)} if depth == 2 else {})
    for optimiser, depth, normalised in product(["SGD", "Adam"], [1, 2], [False, True])
]
KEPT_OUT = {
    "PyTorch, digits": (partial(torch_net, "digits"), VARIANTS),
    "PyTorch, noisy labels": (partial(torch_net, "blobs"), VARIANTS),
    "MLPClassifier": (
        perceptron,
        {
            "hidden_layer_sizes": logarithmic(4, 128),
            "learning_rate_init": logarithmic(1e-4, 0.3),
            "alpha": logarithmic(1e-5, 30.0),
            "batch_size": logarithmic(80, 400),
            "beta_1": FloatDistribution(0.3, 0.99),
        },
    ),
}
