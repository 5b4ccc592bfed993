"""python -m benchmarks.epochs [--kept-out] [--seeds 12] [--peers FILE]

Each peer gets the epochs of 30 whole trainings. `tune` is run afresh under each smaller cap.
"""

import argparse
import json
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from banditune import tune
from benchmarks.epochs.kept_out import KEPT_OUT
from benchmarks.epochs.loops import EPOCHS, LOOPS
from benchmarks.epochs.peers import PRUNERS, run_peer

BUDGET = 30 * EPOCHS
SHARES = {"a tenth": 1 / 10, "a third": 1 / 3, "two thirds": 2 / 3}


def peer_runs(path, loops, seeds):
    """Return the peers' runs by task, peer and seed, making those that the file lacks."""
    saved = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    runs = {(run["task"], run["peer"], run["seed"]): run["finished"] for run in saved}
    for task, peer, seed in product(loops, PRUNERS, seeds):
        if (task, peer, seed) not in runs:
            runs[task, peer, seed] = finished = run_peer(peer, *loops[task], EPOCHS, BUDGET, seed)
            line = {"task": task, "peer": peer, "seed": seed, "finished": finished}
            with path.open("a") as file:
                print(json.dumps(line), file=file)
    return runs


def best_peer(runs, task, seeds, budget):
    """Return the lowest of the peers' median losses within a budget, and that peer."""

    def loss(peer, seed):
        return min((v for spent, v in runs[task, peer, seed] if spent <= budget), default=np.inf)

    return min((np.median([loss(peer, seed) for seed in seeds]), peer) for peer in PRUNERS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kept-out", action="store_true", help="never choose a setting by these")
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--peers", type=Path, default=Path("benchmarks/runs/epochs.jsonl"))
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    given.peers.parent.mkdir(parents=True, exist_ok=True)
    seeds, rows = range(given.seeds), {}
    loops = KEPT_OUT if given.kept_out else LOOPS
    runs = peer_runs(given.peers, loops, seeds)
    for task, (train, space) in loops.items():
        target, peer = best_peer(runs, task, seeds, BUDGET)
        row = rows[task] = {"best peer": peer, "its loss": round(target, 4)}
        for name, share in SHARES.items():
            cap = round(share * BUDGET)
            options = {"direction": "minimize", "n_steps": EPOCHS, "max_steps": cap}
            ours = np.median(
                [tune(train, space, random_state=s, **options).best_score for s in seeds]
            )
            row[f"tune, {name}"] = f"{ours / target - 1:+.1%}"
            row[f"peer, {name}"] = f"{best_peer(runs, task, seeds, cap)[0] / target - 1:+.1%}"
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main()
