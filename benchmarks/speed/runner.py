"""Run strategies on cells (a track, a data set and a seed), and save each run as JSON."""

import json
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from multiprocessing import get_context
from pathlib import Path

import psutil

from banditune.comparison.holdout import held_out_score
from banditune.comparison.runs import best_of
from banditune.comparison.strategies import BASELINES, as_strategy
from banditune.comparison.trials import run_trials, warm_workers
from benchmarks.speed.ablations import PARTS, VARIANTS
from benchmarks.speed.control import run_control
from benchmarks.speed.tracks import set_up

PEERS = ("optuna", "optuna_pruned", "control", "flaml", "smac")
# Plain TPE runs until it has both, and the time that takes is the cell's budget.
MIN_TRIALS = 30
MIN_SECONDS = 10
# The shares of the budget at which the best arm so far is scored on held-out rows.
MARKS = {"quarter": 0.25, "whole": 1}


@dataclass(frozen=True)
class Terms:
    """What all strategies must have in common to be compared. Each choice has its own folder."""

    out: Path
    scoring: str | None = None
    n_jobs: int = 1
    max_fits: int | None = None
    rows: int | None = None

    @property
    def folder(self):
        parts = [
            self.scoring or "loss",
            f"jobs{self.n_jobs}",
            *[f"rows{self.rows}"] * bool(self.rows),
        ]
        return self.out / "-".join([*parts, f"fits{self.max_fits}" if self.max_fits else "timed"])

    def runs(self, strategy, track):
        """Whether a strategy takes part in a track."""
        # These two need Ray, Spark or Dask to use several processes.
        if strategy in ("flaml", "smac") and self.n_jobs != 1:
            return False
        # On track d, which has no known starts, the control would be pruned TPE again.
        return {"smac": track == "d", "control": track != "d"}.get(strategy, True)

    def path(self, cell, label):
        return self.folder / label / ("-".join(map(str, cell)) + ".json")

    def save(self, cell, label, record):
        path = self.path(cell, label)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(record, default=repr))
        draft.replace(path)


def search(strategy, contest):
    if strategy == "flaml":
        from benchmarks.speed.flaml_peer import run_flaml

        return run_flaml(contest)
    if strategy == "smac":
        from benchmarks.speed.smac_peer import run_smac

        return run_smac(contest)
    if strategy == "control":
        return run_control(contest)
    if strategy in PEERS:
        tuner = BASELINES[strategy]
        if contest.time_budget or contest.max_fits:
            # In this process, as people run Optuna: it pays nothing for talking to a worker.
            return run_trials(tuner, contest, killable=False)
        return run_trials(tuner, contest, enough=long_enough)
    policy = "thompson" if strategy in PARTS else strategy
    return (VARIANTS.get(strategy) or as_strategy(policy))(contest)


def long_enough(sheet):
    return len(sheet.finishes) >= MIN_TRIALS and sheet.seconds >= MIN_SECONDS


def cpu_seconds():
    process = psutil.Process()
    return sum(sum(p.cpu_times()[:4]) for p in [process, *process.children(recursive=True)])


def limit(contest, cell, strategy, terms, fraction):
    """Return the contest with this run's share of the budget, and the cell's whole budget."""
    if terms.max_fits:
        return replace(contest, max_fits=int(terms.max_fits * fraction)), terms.max_fits
    pacer = terms.path(cell, "optuna")
    if strategy == "optuna" and not pacer.exists():
        return contest, None
    budget = json.loads(pacer.read_text())["budget"]
    return replace(contest, time_budget=budget * fraction), budget


def held_out_scores(run, whole, unit, budget, fraction):
    scores, last = {}, None
    for name, share in MARKS.items():
        if share > fraction:
            break
        early = [finish for finish in run.finishes if getattr(finish, unit) <= share * budget]
        winner = run.winner if share == fraction else best_of(early)
        if last is None or winner is not last[0]:
            last = winner, held_out_score(whole, winner)
        scores[name] = last[1]
    return scores


def run_cell(cell, strategy, terms, fraction):
    warnings.simplefilter("ignore")
    contest, whole = set_up(*cell, scoring=terms.scoring, n_jobs=terms.n_jobs, rows=terms.rows)
    contest, budget = limit(contest, cell, strategy, terms, fraction)
    if strategy in PEERS and contest.n_jobs != 1:
        warm_workers(contest)
    cpu, wall = cpu_seconds(), time.perf_counter()
    with PARTS.get(strategy, nullcontext()):
        run = search(strategy, contest)
    cpu_share = (cpu_seconds() - cpu) / (time.perf_counter() - wall)
    budget, unit = budget or run.seconds, "fits" if terms.max_fits else "seconds"
    return {
        "strategy": strategy,
        "scoring": contest.scoring,
        "rows": len(contest.y),
        "budget": budget,
        "unit": unit,
        "fraction": fraction,
        "cpu_share": cpu_share,
        "held_out": held_out_scores(run, whole, unit, budget, fraction),
        **asdict(run),
    }


def run_missing(cells, strategies, terms, label=None, fraction=1, again=False):
    """Run what has no file yet. `label`, `fraction` and `again` apply to all but the peers."""
    for cell in cells:
        # Plain TPE goes first, because it sets the budget.
        for strategy in dict.fromkeys(["optuna", *strategies]):
            ours = strategy not in PEERS
            path = terms.path(cell, label if ours and label else strategy)
            if not terms.runs(strategy, cell[0]) or (path.exists() and not (ours and again)):
                continue
            if ours and not terms.max_fits:
                # As a program's first search, it pays for its workers and its late imports.
                with ProcessPoolExecutor(1, get_context("spawn")) as program:
                    record = program.submit(run_cell, cell, strategy, terms, fraction).result()
            else:
                record = run_cell(cell, strategy, terms, fraction if ours else 1)
            terms.save(cell, label if ours and label else strategy, record)
            winner = record["winner"] or {"score": float("nan"), "family": "none"}
            print(
                *cell,
                f"{strategy}: {winner['score']:.5f} ({winner['family']}),",
                f"{len(record['finishes'])} of {record['n_arms']} arms finished,",
                f"{record['n_fits']} fits, {record['seconds']:.1f} s,",
                f"CPU {record['cpu_share']:.0%}",
                flush=True,
            )
