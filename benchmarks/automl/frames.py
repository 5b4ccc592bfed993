"""Writes each frame's split to Parquet files, which environments with any pandas can read."""

from pathlib import Path

from sklearn.model_selection import train_test_split

from benchmarks.automl.methods import TARGET
from benchmarks.datasets import DATASETS, TEST_SHARE
from benchmarks.large.data import TABLES

FOLDER = Path(__file__).parents[1] / "runs" / "automl"
LARGE_TASKS = {"fielding": "multiclass", "census": "binary"}


def write(name):
    """Return the folder that holds a frame's task, training rows and held-out rows."""
    folder = FOLDER / name
    if (folder / "task").exists():
        return folder
    if name in DATASETS:
        (X, y), task = DATASETS[name].load(), DATASETS[name].task
    else:
        (X, target), task = TABLES[name](), LARGE_TASKS.get(name, "regression")
        X = X.dropna(subset=target)
        # AutoGluon ignores columns of pandas' nullable integers.
        X = X.astype(dict.fromkeys(X.select_dtypes("Int64"), float))
        y = X.pop(target)
    classes = None if task == "regression" else y.astype("category").cat.codes
    frame = X.assign(**{TARGET: y if classes is None else classes.astype(int)})
    parts = train_test_split(frame, test_size=TEST_SHARE, stratify=classes, random_state=0)
    folder.mkdir(parents=True, exist_ok=True)
    for part, rows in zip(("train", "test"), parts, strict=True):
        rows.to_parquet(folder / f"{part}.parquet", index=False)
    (folder / "task").write_text(task)
    return folder
