"""The portfolio on raw frames against FLAML's AutoML as it ships, refit included for both.

python -m benchmarks.automl [--only METHOD ...] [--sets NAME ...]
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

import banditune
from benchmarks.datasets import DATASETS

SECONDS = 60
CORES = 2


def fit_flaml(data, X, y, seconds):
    from flaml import AutoML

    task, metric = ("regression", "rmse") if data.is_regression else ("classification", "log_loss")
    model = AutoML()
    model.fit(X, y, task=task, metric=metric, time_budget=seconds, n_jobs=CORES, verbose=0)
    return model, model.best_estimator


def fit_banditune(data, X, y, seconds):
    task = "regression" if data.is_regression else "classification"
    search = banditune.BanditSearchCV(
        banditune.portfolio(task, lightgbm=True),
        scoring=data.loss,
        # The refit comes on top of the budget, so it is left a tenth of the time.
        time_budget=0.9 * seconds,
        n_jobs=CORES,
        random_state=0,
    )
    return search.fit(X, y), search.best_name_


METHODS = {
    "flaml": (fit_flaml, SECONDS),
    "banditune": (fit_banditune, SECONDS),
    "banditune_half": (fit_banditune, SECONDS / 2),
}


def run(name, method):
    data = DATASETS[name]
    X_train, X_test, y_train, y_test = data.split(seed=0)
    fit, seconds = METHODS[method]
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model, winner = fit(data, X_train, y_train, seconds)
    seconds = time.perf_counter() - start
    if data.is_regression:
        loss = root_mean_squared_error(y_test, model.predict(X_test))
    else:
        loss = log_loss(y_test, model.predict_proba(X_test))
    return {"set": name, "method": method, "loss": loss, "seconds": seconds, "winner": winner}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--sets", nargs="+", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "runs" / "automl")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.sets:
        for method in args.only:
            path = args.out / f"{name}-{method}.json"
            if not path.exists():
                path.write_text(json.dumps(run(name, method)))
    rows = pd.DataFrame(json.loads(path.read_text()) for path in args.out.glob("*.json"))
    print(rows.pivot(index="set", columns="method").round(4).to_string())


if __name__ == "__main__":
    main()
