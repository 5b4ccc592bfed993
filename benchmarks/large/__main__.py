"""Held-out loss against wall time on large tables, with the refit and the start of workers.

python -m benchmarks.large                           run what is missing, then print the table
python -m benchmarks.large --library xgboost --sets flights --methods expert:60 auto:20

Each run has a process of its own, and is saved in benchmarks/runs/large as it ends.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from itertools import product
from multiprocessing import get_context

import pandas as pd
import psutil

from benchmarks.large.data import FOLDER, TABLES
from benchmarks.large.methods import run

PLAN = ["expert:60", "expert-fixed-rate:60", "flaml:60", "untuned", "default"]
PLAN += ["auto:11", "auto:22", "five-folds:60"]


def run_apart(*arguments):
    """Run in a new process, and note the peak megabytes of that and of each worker it starts."""
    peaks = {}
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        job = pool.submit(run, *arguments)
        while wait([job], timeout=0.25).not_done:
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    # The proportional size divides a page among the processes that share it.
                    megabytes = child.memory_full_info().pss >> 20
                    peaks[child.pid] = max(peaks.get(child.pid, 0), megabytes)
    return [row | {"megabytes": list(peaks.values())} for row in job.result()]


def report(runs):
    """Print each loss in per cent above that of the expert at its whole budget, or else of the
    first method.
    """
    base = "expert" if "expert" in set(runs.method) else runs.method[0]
    peer = runs[runs.method == base].sort_values("budget").groupby(["set", "seed"]).loss.last()
    runs = runs.join(peer.rename("peer"), on=["set", "seed"])
    runs["excess"] = 100 * (runs.loss / runs.peer - 1)
    names = list(runs["set"].unique())
    print(f"| Method | Budget | Seconds | Mean | {' | '.join(names)} |")
    print("|---" * (4 + len(names)) + "|")
    for (method, budget), group in runs.groupby(["method", "budget"], sort=False):
        by_set = group.groupby("set").excess.mean().reindex(names)
        cells = " | ".join(f"{excess:+.2f}%" for excess in [by_set.mean(), *by_set])
        print(f"| {method} | {budget:g} | {group.seconds.mean():.0f} | {cells} |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--library", default="lightgbm")
    parser.add_argument("--sets", nargs="+", choices=TABLES, default=list(TABLES)[:3])
    parser.add_argument("--methods", nargs="+", default=PLAN, metavar="NAME:SECONDS")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    args, rows = parser.parse_args(), []
    for seed, entry, name in product(args.seeds, args.methods, args.sets):
        method, _, seconds = entry.partition(":")
        path = FOLDER / f"{args.library}-{name}-{method}-{seconds}-{seed}.json"
        if not path.exists():
            result = run_apart(args.library, name, method, float(seconds or 0), seed)
            path.write_text(json.dumps(result))
        rows += json.loads(path.read_text())
    report(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
