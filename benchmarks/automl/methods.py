"""Fits one method on one frame, in whatever environment has it, and prints its figures as JSON.

python -m benchmarks.automl.methods FOLDER METHOD SECONDS
"""

import json
import pickle
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

TARGET = "target"
BAGGED = {
    "presets": "best_quality_v150",
    "num_bag_folds": 5,
    "num_stack_levels": 0,
    "dynamic_stacking": False,
}


def autogluon(train, task, seconds, **options):
    # Its neural nets import these on first use, which is kept off the clock.
    import fastai.tabular.all  # noqa: F401
    from autogluon.tabular import TabularPredictor

    metric = "root_mean_squared_error" if task == "regression" else "log_loss"
    with tempfile.TemporaryDirectory() as folder:
        model = TabularPredictor(TARGET, task, metric, path=folder, verbosity=2)
        yield
        yield model.fit(train, time_limit=seconds, num_cpus=1, num_gpus=0, **options)
        model.delete_models(models_to_keep="best", dry_run=False)
        model.save_space()
        model.persist()
        yield {"bytes": model.disk_usage(), "members": model.model_names()}


def flaml(train, task, seconds):
    from flaml import AutoML

    kind, metric = (
        ("regression", "rmse") if task == "regression" else ("classification", "log_loss")
    )
    X, y, model = train.drop(columns=TARGET), train[TARGET], AutoML()
    yield
    model.fit(X, y, task=kind, metric=metric, time_budget=seconds, n_jobs=1, verbose=0)
    yield model
    yield {"bytes": len(pickle.dumps(model.model)), "members": [model.best_estimator]}


def banditune(train, task, seconds):
    from banditune import BanditAutoClassifier, BanditAutoRegressor

    kind = BanditAutoRegressor if task == "regression" else BanditAutoClassifier
    model = kind(time_budget=seconds, random_state=0)
    yield
    yield model.fit(train.drop(columns=TARGET), train[TARGET])
    yield {
        "bytes": len(pickle.dumps(model)),
        "members": [f"{m['estimator']} {m['weight']:.2f}" for m in model.ensemble_],
        "expected": -model.expected_score_,
        "best": -model.search_.best_score_,
        "corrected": -model.search_.corrected_score_,
    }


# Each is a generator that yields when it is ready, then its fitted model, then facts about that.
METHODS = {
    "autogluon": autogluon,
    "autogluon_bagged": partial(autogluon, **BAGGED),
    "flaml": flaml,
    "banditune": banditune,
}


def timed(function, *args):
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def run(folder, method, seconds):
    train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    task, y = (folder / "task").read_text(), test.pop(TARGET)
    steps = METHODS[method](train, task, seconds)
    next(steps)
    model, fit_seconds = timed(next, steps)
    facts = next(steps)
    if task == "regression":
        predict, loss = model.predict, root_mean_squared_error
    else:
        predict, loss = model.predict_proba, log_loss
    predicted, predict_seconds = timed(predict, test)
    one_row = np.median([timed(predict, test.iloc[[row]])[1] for row in range(9)])
    times = {"fit": fit_seconds, "predict": predict_seconds, "one_row": one_row}
    return {"loss": loss(y, np.asarray(predicted, float)), **times, **facts}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(run(Path(sys.argv[1]), sys.argv[2], float(sys.argv[3]))))
