"""Workers compute what the caller would: a fork serves only alone, and only where it is safe."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")

SCRIPT = """
import os, threading, time
from contextlib import closing
import numpy as np, psutil
from joblib.parallel import get_active_backend
from sklearn.cluster import KMeans
from banditune.workers import open_workers, pool

def forks():
    worker = pool.hire(pool.thread_caps(get_active_backend()[0], 1), may_fork=True)
    worker.kill()
    return worker.is_fork

np.ones((300, 300)) @ np.ones((300, 300))
assert forks(), "OpenBLAS's threads are no obstacle"
for job, limit in [(os._exit, None), (time.sleep, 0.1)]:
    with closing(open_workers(job, 1, killable=True)) as workers:
        workers.submit(0, 99, limit)
        [(_, lost)] = workers.collect()
    assert ("time limit" if limit else "exit code 99") in lost.reason
assert not psutil.Process().children(), "a fork ends with its search"
timer = threading.Timer(60, print)
timer.start()
assert not forks()
timer.cancel()
timer.join()
KMeans(2).fit(np.random.random((2000, 2)))
assert not forks(), "OpenMP has threads by now"
"""


def run(folder, script, **modules):
    """Run a script as a user would, with modules that count as installed."""
    (packages := folder / "site-packages").mkdir()
    for name, source in modules.items():
        (packages / f"{name}.py").write_text(source)
    (folder / "script.py").write_text(f"import sys; sys.path.append('site-packages')\n{script}")
    threads = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    subprocess.run([sys.executable, "script.py"], cwd=folder, env=os.environ | threads, check=True)


def test_only_a_process_without_threads_is_forked(tmp_path):
    run(tmp_path, SCRIPT)


READER = """
import os, random, time
FILE, IMPORTED_BY, OWN = open("bytes", "rb", buffering=0), os.getpid(), random.Random()
def read(params):
    FILE.seek(params["at"])
    time.sleep(0.05)
    return FILE.read(1)[0] + OWN.random() / 2 + (IMPORTED_BY != os.getpid())
"""
SEVERAL = """
import matplotlib, reader
from banditune import tune
open("brand.py", "w").write('''
import matplotlib, reader
matplotlib.colormaps.register(matplotlib.colormaps["gray"], name="brand")
def score(params): return reader.read(params) * len({matplotlib.colormaps["brand"].name})
''')
import brand
rows = tune(brand.score, {"at": range(12)}, n_jobs=2, error_score="raise").history
assert all(row["score"] // 1 == row["params"]["at"] for row in rows)
assert len({round(row["score"] % 1, 9) for row in rows}) == 12
"""


def test_several_workers_share_no_file_generator_or_registry(tmp_path):
    (tmp_path / "bytes").write_bytes(bytes(range(99)))
    run(tmp_path, SEVERAL, reader=READER)


STORE = """
LOG, DATA = open("library.log", "w"), open("bytes", "rb", buffering=4)
def note(params):
    LOG.write(f"{params['x']} ")
    DATA.seek(50)
    return DATA.read(9)[0]
"""
WRITING = """
import threading, warnings, store
from banditune import tune
warnings.simplefilter("error")
text, binary = open("text", "w", encoding="utf-16-le"), open("binary", "wb")

def objective(params):
    text.write(f"é{params['x']} ")
    binary.seek(0)
    binary.write(bytes([params["x"]]))
    return 0

def search(function, **options):
    tune(function, {"x": [1, 2, 3]}, time_budget=600, policy="uniform", **options)

store.LOG.write("head ")
assert store.DATA.read(1)[0] == 0
search(store.note)
store.LOG.write("foot")
store.LOG.close()
assert open("library.log").read() == "head 1 2 3 foot"
assert list(store.DATA.read(9)) == list(range(1, 10))

binary.write(b"...")
for is_fork in (True, False):
    text.write("head ")
    search(objective, callback=lambda row: text.write("seen "))
    threading.Thread(target=threading.Event().wait, daemon=True).start()
text.close(), binary.close()
assert open("text", encoding="utf-16-le").read() == "head é1 seen é2 seen é3 seen " * 2
assert open("binary", "rb").read() == b"\\3.."
"""


def test_a_time_limit_leaves_open_files_as_they_would_be_without_it(tmp_path):
    (tmp_path / "bytes").write_bytes(bytes(range(99)))
    run(tmp_path, WRITING, store=STORE)


KERNEL = """
import numba
@numba.njit("float64(int64)", parallel=True)
def total(n):
    result = 0.0
    for i in numba.prange(n):
        result += i
    return result
def score(params):
    return total(params["n"])
"""
COMPILED = """
import kernel
from banditune import tune
for options in {"time_budget": 600}, {"n_jobs": 2}:
    assert tune(kernel.score, {"n": [3, 5]}, error_score="raise", **options).best_score == 10
"""


def test_a_parallel_numba_function_runs_in_workers(tmp_path):
    pytest.importorskip("numba")
    (tmp_path / "kernel.py").write_text(KERNEL)
    run(tmp_path, COMPILED)
