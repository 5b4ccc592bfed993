"""Tune a training loop of your own. Poor settings are paused after an epoch or two."""

from scipy.stats import loguniform
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from banditune import tune

X, y = load_digits(return_X_y=True)
X_train, X_valid, y_train, y_valid = train_test_split(X / 16, y, random_state=0)


def train(params):
    model = MLPClassifier(random_state=0, **params)
    while True:
        model.partial_fit(X_train, y_train, classes=range(10))
        yield model.score(X_valid, y_valid)


space = {
    "hidden_layer_sizes": [(16,), (32,), (64,)],
    "learning_rate_init": loguniform(1e-4, 0.3),
    "alpha": loguniform(1e-6, 1),
}
result = tune(train, space, n_steps=15, max_steps=100, random_state=0)

print(result.leaderboard(top=5))
print(len({row["arm"] for row in result.history}), "settings tried in", result.steps_run, "epochs")
