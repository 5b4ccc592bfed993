"""A worker is a fork of the caller only where that is safe, and then acts as a new process."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")

MODULE = """
import os, time
import numpy as np

IMPORTED_BY = os.getpid()

def job(task):
    time.sleep(0.2)
    return IMPORTED_BY == os.getpid(), np.random.random(), hasattr(np, "mark")
"""
SCRIPT = """
import os, threading, time
from contextlib import closing
import numpy as np, psutil
from sklearn.cluster import KMeans
import mine
from banditune.workers import open_workers

def run(n_jobs):
    with closing(open_workers(mine.job, n_jobs)) as workers:
        results = []
        for ticket in range(n_jobs):
            workers.submit(ticket, None)
        while len(results) < n_jobs:
            results += [result for _, result in workers.collect()]
    own_import, draws, marks = zip(*results)
    assert all(own_import) and len(set(draws)) == n_jobs
    return all(marks)

def forks():
    worker = pool.hire(pool.thread_caps(get_active_backend()[0], 2))
    worker.kill()
    return worker.is_fork

from joblib.parallel import get_active_backend
from banditune.workers import pool

np.mark = np.ones((300, 300)) @ np.ones((300, 300))
assert run(2), "OpenBLAS's threads are no obstacle"
assert not psutil.Process().children(), "a fork ends with its search"
for job, limit in [(os._exit, None), (time.sleep, 0.1)]:
    with closing(open_workers(job, 2)) as workers:
        workers.submit(0, 99, limit)
        [(_, lost)] = workers.collect()
    assert ("time limit" if limit else "exit code 99") in lost.reason
timer = threading.Timer(60, print)
timer.start()
assert not forks()
timer.cancel()
timer.join()
KMeans(2).fit(np.random.random((2000, 2)))
assert not forks(), "OpenMP has threads by now"
"""


def test_only_a_process_without_threads_is_forked(tmp_path):
    (tmp_path / "mine.py").write_text(MODULE)
    (tmp_path / "script.py").write_text(SCRIPT)
    threads = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    subprocess.run([sys.executable, tmp_path / "script.py"], env=os.environ | threads, check=True)
