"""Each library's model, and its training as an expert runs it: binned once and stopped early.

A trainer takes the rows to fit and to watch, and returns `train(params, watch)`. That calls
`watch(rounds, loss)` as it goes, and stops when the answer is true.
"""

import lightgbm
import numpy as np


def model(library, classifies):
    """Return the library's estimator, with its defaults and one thread."""
    kind = "Classifier" if classifies else "Regressor"
    if library == "lightgbm":
        return getattr(lightgbm, f"LGBM{kind}")(n_jobs=1, verbose=-1)
    if library == "xgboost":
        import xgboost

        return getattr(xgboost, f"XGB{kind}")(n_jobs=1, enable_categorical=True)
    if library == "catboost":
        import catboost

        quiet = {"verbose": False, "allow_writing_files": False}
        return getattr(catboost, f"CatBoost{kind}")(thread_count=1, **quiet)
    from sklearn import ensemble

    return getattr(ensemble, f"HistGradientBoosting{kind}")(early_stopping=False)


def as_taken(library, X):
    """Give categories as numbers where the library cannot take thousands of them, or is slow to."""
    if library in ("lightgbm", "xgboost"):
        return X
    return X.apply(lambda column: column.cat.codes if column.dtype == "category" else column)


def _objective(y, regression, binary, multiclass):
    if y.dtype == float:
        return {"objective": regression}
    classes = y.nunique()
    return (
        {"objective": binary} if classes == 2 else {"objective": multiclass, "num_class": classes}
    )


def _lightgbm(X, X_watched, y, y_watched):
    fixed = _objective(y, "rmse", "binary", "multiclass") | {"num_threads": 1, "verbose": -1}
    rows = lightgbm.Dataset(X, y, params=fixed | {"feature_pre_filter": False}).construct()
    watched = rows.create_valid(X_watched, y_watched, params=rows.params).construct()

    def train(params, watch):
        booster = lightgbm.Booster(fixed | params, rows).add_valid(watched, "watched")
        booster.update()
        while not watch(booster.current_iteration(), booster.eval_valid()[0][2]):
            if booster.update():
                break

    return train


def _xgboost(X, X_watched, y, y_watched):
    import xgboost

    fixed = _objective(y, "reg:squarederror", "binary:logistic", "multi:softprob") | {"nthread": 1}
    rows = xgboost.QuantileDMatrix(X, y, enable_categorical=True)
    watched = xgboost.QuantileDMatrix(X_watched, y_watched, ref=rows, enable_categorical=True)

    def train(params, watch):
        booster, done = xgboost.Booster(fixed | params, [rows, watched]), 0
        booster.update(rows, done)
        while not watch(done := done + 1, float(booster.eval(watched).rpartition(":")[2])):
            booster.update(rows, done)

    return train


def _catboost(X, X_watched, y, y_watched):
    import catboost

    rows, watched = catboost.Pool(X, y), catboost.Pool(X_watched, y_watched)
    rows.quantize()

    def train(params, watch):
        class Watcher:
            def after_iteration(self, info):
                return not watch(
                    info.iteration, next(iter(info.metrics["validation"].values()))[-1]
                )

        booster = model("catboost", y.dtype != float).set_params(iterations=2000, **params)
        booster.fit(rows, eval_set=watched, callbacks=[Watcher()])

    return train


def _histogram(X, X_watched, y, y_watched):
    def train(params, watch):
        # It has no callback and cannot keep its bins, so it is watched in ever longer stretches.
        booster = model("histogram", y.dtype != float).set_params(warm_start=True, **params)
        booster.set_params(early_stopping=True, n_iter_no_change=30)
        done = 0
        for rounds in (40, 120, 360, 720, 1080, 2000):
            booster.set_params(max_iter=rounds).fit(X, y, X_val=X_watched, y_val=y_watched)
            losses = -np.array(booster.validation_score_)
            if any(watch(n, losses[n]) for n in range(done + 1, len(losses))):
                break
            if (done := booster.n_iter_) < rounds:
                break

    return train


TRAINERS = {
    "lightgbm": _lightgbm,
    "xgboost": _xgboost,
    "catboost": _catboost,
    "histogram": _histogram,
}
