"""Writes the stored pickles of 0.2.0. Run it with that release first on ``PYTHONPATH``.

scikit-learn reads only the pickles of its own version, so each archive is named after one. Each
sample is stored with its `answers`, as plain values.
"""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from optuna.distributions import IntDistribution
from scipy import stats
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

import banditune

VERSION = ".".join(sklearn.__version__.split(".")[:2])
ARCHIVE = Path(__file__).with_name(f"pickles_0.2.0_sklearn_{VERSION}.zip")
ROW = np.arange(120)
NUMBERS = (np.arange(360) ** 3 % 101).reshape(120, 3) / 16
AMOUNT = NUMBERS[:, 0] * 3 - NUMBERS[:, 1] + ROW % 5 + 7
LABEL = np.array(["low", "mid", "top"])[np.digitize(AMOUNT, [11, 19])]
TABLE = pd.DataFrame(NUMBERS, columns=list("abc")).assign(
    c=lambda table: table["c"].mask(ROW % 7 == 0),
    user_id=ROW * 7 % 120,
    grade=[f"G{n % 5}" for n in ROW],
    town=[f"town {'abcdefghijklmnopq'[n * n % 17]}" for n in ROW],
    weight=[f"{n * 37 % 91} kg" for n in ROW],
    day=pd.date_range("2021-01-01", periods=120, freq="53h")[ROW * 49 % 120],
    note=[f"w{n % 7} was w{n % 11} and then w{n % 13} again" for n in ROW],
)
FAMILIES = ("lightgbm", "xgboost", "catboost", "boosting", "forest", "extra_trees")
FAMILIES += ("linear", "svm", "mlp", "neighbours")
SQUARE = {"a": stats.uniform(), "b": [1, 2]}


def searches():
    from lightgbm import LGBMRegressor

    common = {"cv": 3, "random_state": 0, "max_fits": 20}
    tree = DecisionTreeClassifier(random_state=0), {"max_depth": IntDistribution(1, 6)}
    linear = LogisticRegression(max_iter=1000), {"C": stats.expon(), "tol": stats.uniform(0, 0.1)}
    kept = {"keep_predictions": True, "warm_start": True}
    yield "warm", banditune.BanditSearchCV([tree, linear], **kept, **common).fit(NUMBERS, LABEL)
    booster = LGBMRegressor(n_jobs=1, verbose=-1), {"n_estimators": stats.randint(2, 40)}
    yield "timed", banditune.BanditSearchCV(*booster, time_budget=60, **common).fit(NUMBERS, AMOUNT)
    grouped = banditune.BanditSearchCV(Ridge(), {"alpha": [1, 9]}, cv="auto")
    yield "grouped", grouped.fit(NUMBERS, AMOUNT, groups=ROW // 6)
    for name in ("xgboost", "svm"):
        family = banditune.portfolio("classification", xgboost=True)[name]
        yield f"portfolio_{name}", banditune.BanditSearchCV([family], **common).fit(TABLE, LABEL)


def automatic():
    common = {"time_budget": None, "cv": 2, "random_state": 0, "max_fits": 2}
    for name in FAMILIES:
        yield f"auto_{name}", banditune.BanditAutoRegressor(families=[name], **common), AMOUNT
    for name in FAMILIES[:4]:
        yield f"auto_{name}_classes", banditune.BanditAutoClassifier(families=name, **common), LABEL
    common["max_fits"] = 8
    mixed = {"families": ["linear", "neighbours", "lightgbm"], "scoring": "f1"}
    yield "auto_ensemble", banditune.BanditAutoClassifier(**mixed, **common), LABEL == "top"
    own = {"ridge": banditune.portfolio("regression")["linear"]}
    yield "auto_own", banditune.BanditAutoRegressor(families=own, **common), AMOUNT


def others():
    def epochs(params):
        return (params["a"] * params["b"] - 1 / n for n in range(1, 5))

    yield "tune", banditune.tune(lambda p: p["a"] * p["b"], SQUARE, max_steps=9, random_state=0)
    yield "generator", banditune.tune(epochs, SQUARE, n_steps=4, max_steps=20, random_state=0)
    family, options = (Ridge(), {"alpha": [1, 99]}), {"max_fits": 10, "n_repeats": 2}
    yield "compare", banditune.compare([family], NUMBERS, AMOUNT, ["ucb", "grid"], **options)
    for policy in ("thompson", "ucb", "uniform", "softmax", "successive_epsilon_greedy"):
        for context in (None, [1.0, 0.5]) if policy in ("thompson", "ucb") else [None]:
            bandit = banditune.Bandit(["a", "b", "c"], policy, random_state=0)
            for n in range(30):
                bandit.tell(bandit.ask(context=context), n * n % 7 / 7, context=context)
            yield f"bandit_{policy}_{'context' if context else 'plain'}", bandit


def answers(name, sample):
    """Return what a user could read from a sample, as nested lists of numbers and words."""
    if name.startswith("bandit"):
        return [
            sample.ask(context=[1.0, 0.0] if name.endswith("context") else None) for _ in range(9)
        ]
    if name == "compare":
        return [sample.summary["cv_score"], sample.summary["held_out_score"]]
    search = getattr(sample, "search_", sample)
    found = [search.leaderboard(top=None)["score"], len(search.to_optuna().trials)]
    if hasattr(sample, "predict"):
        X = TABLE[:9] if name.startswith(("auto", "portfolio")) else NUMBERS[:9]
        found += [sample.predict(X), getattr(sample, "predict_proba", sample.predict)(X)]
        found += [search.oof_predictions()[:9]] if hasattr(search, "predictions_") else []
    return [np.ravel(part).tolist() for part in found]


def main():
    fitted = ((name, model.fit(TABLE, y)) for name, model, y in automatic())
    with zipfile.ZipFile(ARCHIVE, "w", zipfile.ZIP_LZMA) as archive:
        for name, sample in (*searches(), *fitted, *others()):
            archive.writestr(f"{name}.pickle", pickle.dumps(sample, 5))
            archive.writestr(f"{name}.json", json.dumps(answers(name, sample)))


if __name__ == "__main__":
    main()
