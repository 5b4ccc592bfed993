"""python -m benchmarks.functions [--suites NAME ...] [--methods NAME ...]

Prints each method's mean regret after some calls, and how many times sooner `tune` reaches its
last. Regret is 1 at the median random setting and 0 at the optimum. Peers' runs are saved.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.functions import shapes
from benchmarks.functions.methods import METHODS

FOLDER = Path(__file__).parents[1] / "runs" / "functions"
CALLS, MARKS = 80, [10, 20, 40, 80]
# Each suite makes a problem from its number, and has so many.
SUITES = {"shapes": (shapes.problem, 36), "crowded": (shapes.crowded, 12)}
SUITES |= {"conditional": (shapes.conditional, 18)}


def losses(suite, method, number):
    path = FOLDER / f"{suite}-{method}-{number}.npy"
    if method == "tune" or not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        np.save(path, METHODS[method](*SUITES[suite][0](number), CALLS, number))
    return np.load(path)


def regrets(suite, methods, number):
    runs = np.array([losses(suite, method, number) for method in ["random", *methods]])
    return (np.minimum.accumulate(runs[1:], axis=1) / np.median(runs[0])).clip(max=1)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    args = parser.parse_args()
    methods = list(dict.fromkeys([*args.methods, "tune"]))
    for suite in args.suites:
        mean = np.mean([regrets(suite, methods, n) for n in range(SUITES[suite][1])], axis=0)
        table = pd.DataFrame(mean[:, np.subtract(MARKS, 1)], methods, MARKS)
        reached = mean[methods.index("tune")] <= mean[:, -1:]
        table["speed-up"] = np.where(reached.any(axis=1), CALLS / (reached.argmax(axis=1) + 1), 0)
        print(suite, table.round(3), sep="\n", flush=True)


if __name__ == "__main__":
    main()
