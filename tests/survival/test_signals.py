"""Real signals, sent to scripts that have no ``__main__`` guard."""

import json
import os
import signal
import sys

import psutil
import pytest
from cues import FOLDS, begun, is_running, output_of, wait_until

from tests.programs import needs_posix

INTERRUPTED = """
import json, signal, warnings
from cues import *

signal.signal(signal.SIGINT, signal.default_int_handler)
warnings.simplefilter("error")
arms = {"good": Cued(1), "hung": Cued(9, "hang", log="fits.log")}
fitted = search(arms, n_jobs=2, policy="uniform", callback=lambda row: print(flush=True))
try:
    fitted.fit(X, y)
except KeyboardInterrupt:
    print(json.dumps({
        "reason": fitted.stop_reason_,
        "errors": [row["error"] for row in fitted.history_],
        "folds": fitted.cv_results_["n_folds"].tolist(),
        "best": round(fitted.best_score_),
        "running": [fit.pid for fit in begun("fits.log") if is_running(fit.pid)],
    }))
"""

HUNG = """
from cues import *

arms = [Cued(1, "hang", log="fits.log"), Cued(2, "hang with the GIL", log="fits.log")]
search(arms, n_jobs=2).fit(np.tile(X, 10_000), y)
"""

NOTEBOOK = """
import os, threading, time, warnings
import joblib
from sklearn.base import BaseEstimator
from sklearn.metrics import make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from cues import *

print("top", flush=True)
TARGET = 2

class Mine(BaseEstimator):
    def __init__(self, guess=0):
        self.guess = guess
    def fit(self, X, y):
        if self.guess == 1 and X[0, 0]:
            os._exit(1)
        self.pid_ = os.getpid()
        return self
    def predict(self, X):
        return np.full(len(X), self.guess)

def bystander(index):
    while not os.path.exists("done"):
        time.sleep(0.05)
    return index

others = joblib.Parallel(n_jobs=2, return_as="generator")(map(joblib.delayed(bystander), range(2)))
warnings.simplefilter("ignore")
fitted = search(
    make_pipeline(FunctionTransformer(lambda X: X * 2), Mine()),
    {"mine__guess": [0, 1, 2, 3]},
    scoring=make_scorer(lambda truth, guess: -abs(guess.mean() - TARGET)),
    n_jobs=2,
).fit(X, y)
open("done", "w").close()
print(fitted.best_params_, list(others))
"""


@needs_posix
def test_ctrl_c_keeps_what_was_finished_and_stops_the_workers(script, log):
    process = script(INTERRUPTED)
    for _ in range(FOLDS):
        process.stdout.readline()
    wait_until(lambda: len(begun(log)) == 2 or process.poll() is not None)
    os.killpg(process.pid, signal.SIGINT)
    assert json.loads(output_of(process)) == {
        "reason": "interrupted",
        "errors": [None] * 3,
        "folds": [3, 0],
        "best": 1,
        "running": [],
    }


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere a fit that holds the GIL lives on.")
def test_no_process_or_file_outlives_a_killed_parent(script, log, tmp_path):
    process = script(HUNG)
    wait_until(lambda: len(begun(log)) == 2 or process.poll() is not None)
    family = {child.pid for child in psutil.Process(process.pid).children(recursive=True)}
    assert family >= {fit.pid for fit in begun(log)}
    process.kill()
    wait_until(lambda: not any(map(is_running, family)))
    assert not list((tmp_path / "temp").iterdir())


def test_code_from_main_works_and_a_crash_spares_other_joblib_work(script):
    assert output_of(script(NOTEBOOK)).splitlines() == ["top", "{'mine__guess': 2} [0, 1]"]
