"""python -m benchmarks.recorded [--kept-out] [VARIANT ...]

Replays the search and its peers on tracks a, b and d. A variant is a list of the scheduler's
settings, as in "step=0.3, room=1". The peers' runs are saved, and made only once.
"""

import argparse
import warnings
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np

from banditune.comparison.runs import Finish, Run, best_of
from banditune.search.starts import find_starts
from benchmarks.datasets import KEPT_OUT
from benchmarks.recorded.problems import BUILDERS, RecordedContest, families, set_up
from benchmarks.recorded.record import FOLDER
from benchmarks.simulated import read_settings, simulate
from benchmarks.speed.report import Results
from benchmarks.speed.runner import PEERS, Terms, limit, search

TERMS = Terms(Path(__file__).parents[1] / "runs" / "recorded")
REPLAYED_PEERS = [peer for peer in PEERS if peer != "smac"]
SHARES = 1 / 20, 1 / 10, 1 / 5, 1 / 2, 1


def run_search(contest, **settings):
    objective = replace(contest.evaluator(), lean=True)
    regions = objective.regions()
    options = {"starts": find_starts(contest.branches, regions, None), "seed": contest.seed}
    options |= {"seconds": contest.time_budget, "thinking": contest.clock}
    ledger, *_ = simulate(objective.outcome, regions, **options, **settings)
    ended, finishes = {row["arm"]: row for row in ledger.history}, []
    for arm in ledger.finished:
        row, branch = ended[ledger.rows[arm]], contest.branches[ledger.branch.values[arm]]
        params, score = branch.params(ledger.points[arm]), ledger.belief.mean[arm]
        finishes.append(Finish(row["elapsed"], row["fit"], score, branch.family, params))
    return Run(finishes, best_of(finishes), len(ledger.curves), ledger.n_fits, 0, {}, [])


def held_out_score(contest, winner):
    index = [branch.family for branch in contest.branches].index(winner.family)
    dimensions = contest.branches[index].dimensions.items()
    point = [dimension.code_of(winner.params[name]) for name, dimension in dimensions]
    return -contest.evaluator().look_up(index, [point])[0][0, -1]


def run_cell(cell, label, settings):
    track, name, seed = cell
    families(name)
    contest = RecordedContest(*set_up(track, name), seed=seed, name=name)
    contest, budget = limit(contest, cell, label, TERMS, 1)
    if label in PEERS:
        clock = contest.clock
        with patch("banditune.comparison.trials.perf_counter", clock), patch("time.time", clock):
            run = search(label, contest)
    else:
        run = run_search(contest, **settings)
    record = {"scoring": contest.scoring, "budget": budget or run.seconds, "unit": "seconds"}
    record |= {"fraction": 1, "held_out": {"whole": held_out_score(contest, run.winner)}}
    TERMS.save(cell, label, record | asdict(run))


def summary(cells, label):
    """Return one line: regrets, speed-ups, and the held-out loss against the best peer's."""
    peers = [peer for peer in REPLAYED_PEERS if TERMS.runs(peer, cells[0][0])]
    results = Results(cells, [*peers, label], TERMS, best_of=peers)
    regrets = " ".join(f"{-results.progress(cells, label).at(s).mean():.3f}" for s in SHARES)
    each = -results.progress(cells, label).at(np.geomspace(SHARES[1], 1, 30)).mean(axis=1)
    regrets += f", mean {each.mean():.4f}"
    speedups = " ".join(results.speedup(cells, label, peer, interval=False) for peer in peers)
    held_out = " ".join(results.held_out(cells, label, "whole", peer) for peer in peers)
    runs = [results.runs[cell][label] for cell in cells]
    first = np.median([run["finishes"][0]["seconds"] for run in runs])
    return f"regret {regrets} | speed-up {speedups} | held-out {held_out} | first {first:.2f} s"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("variants", nargs="*", default=[""], metavar="VARIANT")
    parser.add_argument("--kept-out", action="store_true", help="never choose a setting by these")
    parser.add_argument("--tracks", default="".join(BUILDERS))
    parser.add_argument("--seeds", type=int, default=2)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    names = [p.stem for p in sorted(FOLDER.glob("*.npz")) if (p.stem in KEPT_OUT) == args.kept_out]
    print(f"{len(names)} sets. Regret at {SHARES} of the budget. Peers: {REPLAYED_PEERS}")
    for track in args.tracks:
        cells = list(product([track], names, range(args.seeds)))
        for cell, peer in product(cells, REPLAYED_PEERS):
            if TERMS.runs(peer, track) and not TERMS.path(cell, peer).exists():
                run_cell(cell, peer, {})
        for variant in args.variants:
            label = variant if variant in PEERS else f"search {variant}".strip()
            for cell in cells if variant not in PEERS else ():
                run_cell(cell, label, read_settings(variant))
            print(f"{track}: {summary(cells, label)} | {label}", flush=True)


if __name__ == "__main__":
    main()
