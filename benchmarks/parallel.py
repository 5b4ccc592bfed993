"""How busy the workers are kept, and what deadlines, resuming and sharing the data cost.

python -m benchmarks.parallel [busy] [limit] [uneven] [deadline] [resume] [memory]
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import suppress

import joblib
import numpy as np
import psutil
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import RandomizedSearchCV

from banditune import BanditSearchCV

X = np.arange(50.0)[:, None]
SPACE = {"a": stats.uniform(), "b": stats.uniform()}
MANY = 64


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
    parts = {part.__name__: part for part in (busy, limit, uneven, deadline, resume, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    warnings.simplefilter("ignore", UserWarning)
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
