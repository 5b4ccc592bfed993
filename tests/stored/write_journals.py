"""Writes the stored journals. Put a release first on ``PYTHONPATH``, and pass its number.

A key holds the versions of libraries, so each environment has an archive of its own, with a folder
for each release and search. Run this once for each release in each environment to cover. Editing a
function that a search holds changes its key, and orphans its samples.
"""

import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import scipy
import sklearn
from scipy import stats
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import banditune

ENVIRONMENT = "_".join(
    [f"python{sys.version_info.major}.{sys.version_info.minor}"]
    + [module.__name__ + module.__version__ for module in (np, scipy, sklearn)]
)
ARCHIVE = Path(__file__).with_name(f"journals_{ENVIRONMENT}.zip")

# Whole numbers are the same on every processor, as sines are not.
X = (np.arange(180) ** 3 % 101).reshape(60, 3) / 16
AMOUNT = X[:, 0] * 3 - X[:, 1] + np.arange(60) % 5
LABEL = np.where(AMOUNT > 8, "high", "low")
LINE = {"a": stats.uniform()}


def search(estimators, y=AMOUNT, **options):
    def run(folder):
        model = banditune.BanditSearchCV(estimators(), cv=2, random_state=0, journal=folder)
        return model.set_params(refit=False, **options).fit(X, y)

    return run


def tuning(objective, **options):
    return lambda folder: banditune.tune(objective, LINE, random_state=0, journal=folder, **options)


def automatic(kind, y, families):
    def run(folder):
        options = {"time_budget": None, "max_fits": 8, "cv": 2, "random_state": 0}
        model = getattr(banditune, kind)(families=families, journal=folder, **options)
        return model.fit(X, y).search_

    return run


def plain(params):
    return -abs(params["a"] - 0.3)


def repeated(params, repeat):
    return repeat - abs(params["a"] - 0.3)


def stepped(params):
    for epoch in range(1, 5):
        yield -abs(params["a"] - 0.3) - 1 / epoch


SIZES = {"learning_rate": stats.loguniform(0.01, 1), "n_estimators": stats.randint(2, 30)}
SINCE_0_1 = {
    "grid": search(lambda: (Ridge(), {"alpha": [0.1, 10, 1000], "fit_intercept": [True, False]})),
    "distributions": search(lambda: (GradientBoostingRegressor(random_state=0), SIZES), max_fits=6),
    "classification": search(lambda: banditune.portfolio("classification"), LABEL, max_fits=10),
    "regression": search(lambda: banditune.portfolio("regression"), max_fits=10),
    "early_stopping": search(
        lambda: (HistGradientBoostingRegressor(random_state=0), {"min_samples_leaf": [2, 5]}),
        early_stopping_rounds=3,
    ),
}
SEARCHES = SINCE_0_1 | {
    "kept": search(
        lambda: (GaussianNB(), {"var_smoothing": [1e-3, 1]}), LABEL, keep_predictions=True
    ),
    "tune": tuning(plain, max_steps=6),
    "repeats": tuning(repeated, n_repeats=3, max_steps=9),
    "generator": tuning(stepped, n_steps=4, max_steps=12),
    "auto_classifier": automatic("BanditAutoClassifier", LABEL, ["linear", "extra_trees", "mlp"]),
    "auto_regressor": automatic("BanditAutoRegressor", AMOUNT, ["lightgbm", "svm", "neighbours"]),
}
RELEASES = {"0.1.0": SINCE_0_1, "0.2.0": SEARCHES}


def main(release):
    with zipfile.ZipFile(ARCHIVE, "a", zipfile.ZIP_DEFLATED) as archive:
        for name, run in RELEASES[release].items():
            with tempfile.TemporaryDirectory() as folder:
                run(folder)
                for path in Path(folder).iterdir():
                    if path.suffix != ".lock":
                        archive.write(path, f"{release}/{name}/{path.name}")


if __name__ == "__main__":
    main(sys.argv[1])
