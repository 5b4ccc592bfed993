"""Runs each method on each frame, one process at a time, and prints the tables of docs/automl.md.

python -m benchmarks.automl --autogluon PYTHON [--only METHOD ...] [--sets NAME ...]

PYTHON belongs to an environment with AutoGluon, which needs an older pandas:

pip install "autogluon.tabular[lightgbm,catboost,xgboost,fastai,tabm,realmlp]==1.6.3"

Pin the command to one core. Results are saved as they come, and are not measured again.
"""

import argparse
import json
import os
import subprocess
import sys

import pandas as pd

from benchmarks.automl import frames
from benchmarks.datasets import DATASETS
from benchmarks.large.data import TABLES

SECONDS = {"autogluon": [120], "autogluon_bagged": [120], "flaml": [60], "banditune": [60, 12]}
SETS = ("credit", "hpc", "leaf", "hotel_rates", "fielding", "cells", "chile", "ames", "nass_cds")


def measure(name, method, seconds, python):
    folder = frames.write(name)
    if not (path := folder / f"{method}-{seconds}.json").exists():
        command = [python, "-m", "benchmarks.automl.methods", folder, method, str(seconds)]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        path.write_bytes(subprocess.check_output(command, env=environment).splitlines()[-1])


def report(names):
    rows = pd.DataFrame(
        {"set": name, "method": path.stem, **json.loads(path.read_text())}
        for name in names
        for path in (frames.FOLDER / name).glob("*.json")
    )
    loss = rows.pivot(index="set", columns="method", values="loss")
    print(loss.round(4).to_string(), end="\n\n")
    if len((peers := loss.filter(like="autogluon")).columns):
        excess = 100 * (loss.div(peers.min(axis=1), axis=0) - 1)
        print("Percent above the better AutoGluon preset on each set")
        print(pd.concat([excess, excess.agg(["mean", "median"])]).round(1).to_string(), end="\n\n")
    costs = rows.groupby("method")[["fit", "predict", "one_row", "bytes"]].agg(["median", "max"])
    print(costs.round(3).to_string(), end="\n\n")
    if len(own := rows[rows["method"] == "banditune-60"].set_index("set")):
        errors = 100 * (own[["best", "corrected", "expected"]].div(own["loss"], axis=0) - 1)
        print("Percent by which each estimate of the loss lies above the held-out loss")
        print(pd.concat([errors, errors.agg(["mean", "median"])]).round(1).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--autogluon", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--only", nargs="*", choices=SECONDS, default=list(SECONDS))
    parser.add_argument("--sets", nargs="+", choices=[*DATASETS, *TABLES], default=SETS)
    args = parser.parse_args()
    for name in args.sets:
        for method in args.only:
            python = args.autogluon if method.startswith("autogluon") else sys.executable
            for seconds in SECONDS[method]:
                measure(name, method, seconds, python)
    report(args.sets)


if __name__ == "__main__":
    main()
