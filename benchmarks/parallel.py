"""How busy the workers are kept, and what deadlines, resuming and sharing the data cost.

python -m benchmarks.parallel [swap] [folds] [busy] [limit] [uneven] [deadline] [resume] [memory]
python -m benchmarks.parallel swap --backend loky --workers 16
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack, suppress
from functools import partial

import joblib
import numpy as np
import psutil
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, LeaveOneOut, RandomizedSearchCV

from banditune import BanditSearchCV

X = np.arange(50.0)[:, None]
SPACE = {"a": stats.uniform(), "b": stats.uniform()}
MANY, ARMS = 64, {"n_iter": 48}


class Sleeper(BaseEstimator):
    """Sleeps `seconds` on average, some arms 20 times as long as others, and scores with noise."""

    def __init__(self, a=0.5, b=0.5, seconds=0.0):
        self.a, self.b, self.seconds = a, b, seconds

    def fit(self, X, y=None):
        if self.seconds:
            share = (1000 * (self.a + np.pi * self.b)) % 1
            time.sleep(self.seconds * 20**share * np.log(20) / 19)
        return self

    def score(self, X, y=None):
        noise = np.sin(1e4 * (self.a + np.e * self.b) * (X[0, 0] + 1))
        return 0.02 * noise - (self.a - 0.3) ** 2 - (self.b - 0.6) ** 2


class Steady(Sleeper):
    """Sleeps between `seconds` and twice that."""

    def fit(self, X, y=None):
        time.sleep(self.seconds * (1 + (1000 * (self.a + np.pi * self.b)) % 1))
        return self


def grid(side):
    return dict.fromkeys("ab", np.linspace(0, 1, side).tolist())


def timed(estimators, space=None, **options):
    search = BanditSearchCV(estimators, space, refit=False, random_state=0, **options)
    start = time.perf_counter()
    search.fit(X)
    return search, time.perf_counter() - start


def report_busy(label, workers, seconds, space, **options):
    """Busy is the time inside finished fits, over the workers times the duration of `fit`."""
    search, wall = timed(Sleeper(seconds=seconds), space, n_jobs=workers, **options)
    share = sum(row["fit_time"] for row in search.history_) / (workers * wall)
    print(
        f"{label}: {workers} workers, fits of {seconds} s: {share:.0%} busy, "
        f"{search.n_fits_} fits in {wall:.1f} s ({search.n_fits_ / wall:.0f} a second)"
    )


def swap(backend="threading", workers=(16, MANY), runs=3):
    """Print the wall time over scikit-learn's, for 48 arms and fits of 0.3 to 0.6 s."""
    points = {"a": np.linspace(0, 1, 8).tolist(), "b": np.linspace(0, 1, 6).tolist()}

    def measure(kind, *args, **options):
        walls, fits = [], []
        for seed in range(runs):
            seeded = {"random_state": seed} if "random_state" in options else {}
            search = kind(Steady(seconds=0.3), *args, refit=False, **options | seeded)
            start = time.perf_counter()
            fits.append(getattr(search.fit(X), "n_fits_", 240))
            walls.append(time.perf_counter() - start)
        return np.mean(walls), np.mean(fits)

    for size in workers:
        with ExitStack() as stack:
            if backend == "dask":
                from distributed import Client

                local = {"host": "127.0.0.1", "dashboard_address": None}
                stack.enter_context(Client(n_workers=4, threads_per_worker=size // 4, **local))
            stack.enter_context(joblib.parallel_config(backend, n_jobs=size))
            for _ in range(0 if backend == "threading" else 20):
                if not warm_up(size):
                    break
            for peer, space, caps in [
                (GridSearchCV, points, {}),
                (RandomizedSearchCV, SPACE, ARMS),
            ]:
                theirs, _ = measure(peer, space, **caps)
                for seeded in ({}, {"random_state": 0}):
                    ours, fits = measure(BanditSearchCV, space, **caps, **seeded)
                    print(
                        f"{size} workers, {'seeded' if seeded else 'unseeded'}: {ours / theirs:.2f}"
                        f" of {peer.__name__}'s {theirs:.2f} s, in {fits:.0f} fits",
                        flush=True,
                    )


def warm_up(size):
    """Give each worker of both libraries a fit of a second or two; say if that took long."""
    start, folds = time.perf_counter(), [(np.arange(9), np.arange(9))] * size
    for kind in (GridSearchCV, BanditSearchCV):
        options = {"policy": "uniform"} if kind is BanditSearchCV else {}
        kind(Steady(seconds=1), {"a": [0], "b": [0]}, cv=folds, refit=False, **options).fit(X)
    return time.perf_counter() - start > 3.5


def folds():
    for rows in (200, 2000):
        for space, caps in [(grid(4), {}), (SPACE, {"n_iter": 16}), (SPACE, {})]:
            search = BanditSearchCV(Sleeper(), space, cv=LeaveOneOut(), random_state=0, **caps)
            start = time.process_time()
            fits = search.fit(np.arange(float(rows))[:, None]).n_fits_
            each = 1e3 * (time.process_time() - start) / fits
            label = "continuous" if space is SPACE else "grid"
            print(f"LeaveOneOut, {rows} rows, {label} {caps}: {fits} fits, {each:.2f} ms each")


def busy():
    # Threads, since sleeping needs no core and 64 interpreters need 8 GB.
    with joblib.parallel_config("threading"):
        report_busy("grid of 4,900", MANY, 0.5, grid(70))
        report_busy("continuous, max_fits=5000", MANY, 0.5, SPACE, max_fits=5000)
        report_busy("continuous, time_budget=40", MANY, 0.5, SPACE, time_budget=40)


def limit():
    with joblib.parallel_config("threading"):
        for seconds in (0.2, 0.05, 0.01):
            report_busy("grid of 4,900", MANY, seconds, grid(70))
            report_busy("continuous, time_budget=10", MANY, seconds, SPACE, time_budget=10)


def uneven():
    for label in ("cold processes", "warm processes"):
        report_busy(f"{label}, time_budget=20", 2, 0.1, SPACE, time_budget=20)


def deadline():
    arms = [Sleeper(seconds=600), (Sleeper(seconds=0.1), SPACE)]
    for n_jobs in (1, 2):
        _, wall = timed(arms, time_budget=5, n_jobs=n_jobs)
        print(f"time_budget=5 with a fit that hangs, n_jobs={n_jobs}: {wall:.2f} s")


def resume():
    with tempfile.TemporaryDirectory() as folder:
        for label in ("first run", "resumed"):
            search, wall = timed(Sleeper(), grid(100), policy="uniform", journal=folder)
            print(f"{label}: {len(search.history_)} pulls in {wall:.1f} s")


def fit_large(name):
    rng = np.random.default_rng(0)
    data, target = rng.normal(size=(1_000_000, 50)), rng.normal(size=1_000_000)
    kind = {"bandit": BanditSearchCV, "random": RandomizedSearchCV}[name]
    space = {"alpha": stats.loguniform(1e-3, 1e3)}
    kind(Ridge(), space, n_iter=4, n_jobs=2, random_state=0).fit(data, target)


def peak_megabytes(name):
    """Sample the proportional set size, in which a shared page counts once, of a whole family."""
    code = f"from benchmarks.parallel import fit_large; fit_large({name!r})"
    process, peak = psutil.Popen([sys.executable, "-c", code]), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, code)
    return peak / 1e6


def memory():
    ours, theirs = peak_megabytes("bandit"), peak_megabytes("random")
    print(
        f"peak memory at 1,000,000 x 50: {ours:.0f} MB, against {theirs:.0f} MB for "
        f"RandomizedSearchCV ({ours / theirs:.2f} times)"
    )


def main():
    every = swap, folds, busy, limit, uneven, deadline, resume, memory
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--backend", default="threading", help="for swap: or loky, or dask")
    parser.add_argument("--workers", nargs="+", type=int, default=[16, MANY], help="for swap")
    args = parser.parse_args()
    parts["swap"] = partial(swap, args.backend, args.workers)
    warnings.simplefilter("ignore", UserWarning)
    for name in args.parts:
        parts[name]()


if __name__ == "__main__":
    main()
