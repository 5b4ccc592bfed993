"""Writes the stored searches. Run it with banditune 0.1.0, once for each scikit-learn to cover.

scikit-learn reads only the pickles of its own version, so each file is named after one.
"""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from optuna.distributions import IntDistribution
from scipy.stats import loguniform
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from banditune import BanditSearchCV, portfolio

HERE = Path(__file__).parent
VERSION = ".".join(sklearn.__version__.split(".")[:2])
ROW = np.arange(90)
AMOUNT = np.sin(ROW) + ROW % 3 + ROW / 40
LABEL = np.where(AMOUNT > 2, "high", "low")
NUMBERS = np.column_stack([np.sin(ROW), ROW % 3, ROW])


def table():
    days = pd.Series(pd.date_range("2021-01-01", periods=len(ROW), freq="53h"))
    return pd.DataFrame(
        {
            "size": np.where(ROW % 7, np.sin(ROW), np.nan),
            "day": days.mask(ROW % 11 == 0),
            "zoned": days.dt.tz_localize("Asia/Tokyo"),
            "iso": days.dt.strftime("%Y-%m-%d").mask(ROW == 5, "9999-12-31"),
            "colour": np.array(["red", "", " red", "NA", None])[ROW % 5],
            "grade": pd.Categorical(ROW % 3),
            # Version 0.1.0 took these two for levels, and its models must go on doing so.
            "slashes": days.dt.strftime("01/%m/%Y"),
            "digits": (ROW % 15).astype(str),
        }
    )


def new_rows():
    rows = table().head(12).astype({"grade": float})
    rows["zoned"] = rows["zoned"].dt.tz_convert("UTC")
    rows.loc[:2, "colour"] = ["mauve", "red ", "null"]
    rows.loc[:1, "digits"] = ["07", "7.0"]
    return rows


def answers(search, X):
    return getattr(search, "predict_proba", search.predict)(X).tolist()


def save(name, content):
    (HERE / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(content, 5), mtime=0))


def main():
    options = {"max_fits": 12, "cv": 3, "random_state": 0}
    stored = {}
    for task, y in [("classification", LABEL), ("regression", AMOUNT)]:
        search = BanditSearchCV({"linear": portfolio(task)["linear"]}, **options).fit(table(), y)
        stored[task] = search, answers(search, new_rows()), search.predict(new_rows()).tolist()
    tree = {"max_depth": IntDistribution(1, 6), "criterion": ["gini", "entropy"]}
    families = {
        "tree": (DecisionTreeClassifier(random_state=0), tree),
        "linear": (LogisticRegression(max_iter=1000), {"C": loguniform(0.01, 10)}),
    }
    plain = BanditSearchCV(families, **options | {"max_fits": 24}).fit(NUMBERS, LABEL)
    stored["plain"] = plain, answers(plain, NUMBERS), plain.predict(NUMBERS).tolist()
    stored["trials"] = [trial.params for trial in plain.to_optuna().trials]
    save(f"searches_sklearn_{VERSION}", stored)

    from banditune.automl.columns import read_columns

    readers = search.best_estimator_["encode"].readers_
    pairs = zip(readers, read_columns(new_rows()), strict=True)
    save("readers", (readers, [reader.read(column).tolist() for reader, column in pairs]))


if __name__ == "__main__":
    main()
