"""An estimator that logs its fits and misbehaves on cue, and ways to watch real processes."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from sklearn.base import BaseEstimator, RegressorMixin

from banditune import BanditSearchCV

FOLDS = 3
X = np.arange(30.0)[:, None]
y = np.zeros(30)
# Only a broken test waits this long, so it can be generous to a busy machine.
PATIENCE = 90

ACTS = {
    None: lambda: None,
    "segfault": lambda: os.kill(os.getpid(), signal.SIGSEGV),
    "exit": lambda: sys.exit(3),
    "out of memory": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hang": lambda: time.sleep(10 * PATIENCE),
    "hang with the GIL": lambda: re.match("(a+)+b", "a" * 99),
    "raise": lambda: 1 / 0,
}


class Begun(NamedTuple):
    pid: int
    quality: float
    fold: int


class Cued(RegressorMixin, BaseEstimator):
    """Scores about `quality`. A fit is noted in the file `log`, sleeps, and then does `act`."""

    def __init__(self, quality=0.0, act=None, seconds=0.0, log=None):
        self.quality, self.act, self.seconds, self.log = quality, act, seconds, log

    def fit(self, X, y):
        self.fold_ = int(np.sum(np.asarray(X)[:, 0] == np.arange(len(X)))) // 10
        if self.log:
            with open(self.log, "a") as file:
                file.write(f"{os.getpid()} {float(self.quality)!r} {self.fold_}\n")
        time.sleep(self.seconds)
        ACTS[self.act]()
        return self

    def predict(self, X):
        return np.full(len(X), self.quality)

    def score(self, X, y):
        return self.quality + 0.1 * np.sin(1000 * self.quality * (self.fold_ + 1))


def search(estimators, space=None, **options):
    options = {"cv": FOLDS, "random_state": 0, "refit": False, **options}
    return BanditSearchCV(estimators, space, **options)


def grid_search(log=None, *, arms=12, seconds=0.0, **options):
    space = {"quality": np.linspace(0, 0.2, arms).tolist()}
    return search(Cued(log=log, seconds=seconds), space, **options)


def results(fitted):
    """Return all about a fitted search that does not depend on the clock."""
    pulls = [(row["arm"], row["fold"], row["score"]) for row in fitted.history_]
    return pulls, fitted.cv_results_["params"], fitted.best_params_, fitted.best_score_


def begun(log):
    lines = Path(log).read_text().splitlines() if Path(log).exists() else []
    return [Begun(int(p), float(q), int(f)) for p, q, f in map(str.split, lines)]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def start_script(folder, source):
    """Run a script in `folder`, in a process group of its own as a shell would."""
    (folder / "script.py").write_text(source)
    return subprocess.Popen(
        [sys.executable, "script.py"],
        cwd=folder,
        env={
            **os.environ,
            "PYTHONPATH": os.pathsep.join(sys.path),
            "JOBLIB_TEMP_FOLDER": str(folder / "temp"),
        },
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def output_of(process):
    out, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, errors
    assert "Traceback" not in errors
    return out
