"""banditune against Optuna and FLAML. Runs what is missing, then prints the report."""

import argparse
from pathlib import Path

from banditune.comparison.strategies import as_strategy
from benchmarks.datasets import EVERY_SET, KEPT_OUT
from benchmarks.speed.ablations import PARTS, VARIANTS
from benchmarks.speed.report import report
from benchmarks.speed.runner import PEERS, Terms, run_missing
from benchmarks.speed.tracks import SETS, TRACKS

GROUPS = {"tuning": [name for name in SETS if name not in KEPT_OUT], "untuned": list(KEPT_OUT)}
# One set of each task.
QUICK = ["credit", "hpc", "hotel_rates"]


def parse():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("--tracks", nargs="+", choices=TRACKS, default=list(TRACKS))
    add("--sets", nargs="+", choices=[*EVERY_SET, *GROUPS], default=["untuned"], metavar="SET")
    add("--seeds", nargs="+", type=int, default=[0])
    add("--strategies", nargs="+", default=[*PEERS, "thompson"], help="peers, or as in compare()")
    add("--label", help="store the one strategy that is no peer under this name")
    add("--without", choices=[*PARTS, *VARIANTS], help="take one part out; implies a label")
    add("--fraction", type=float, default=1, help="share of the budget for all but the peers")
    add("--again", action="store_true", help="overwrite saved runs, except the peers'")
    add("--n-jobs", type=int, default=1)
    add("--scoring", choices=["accuracy", "roc_auc"], help="leaves out the regression sets")
    add("--max-fits", type=int, help="a budget in fits, not in seconds")
    add("--rows", type=int, help="the most training rows, in place of each track's own")
    add("--quick", action="store_true", help="three sets: about 20 minutes")
    add("--report", action="store_true", help="run nothing; --strategies may name labels")
    add("--write", type=Path, help="a Markdown file for the report")
    add("--out", type=Path, default=Path(__file__).parents[1] / "runs" / "speed")
    args = parser.parse_args()
    if args.without:
        args.label = f"no_{args.without}"
    if args.quick:
        args.sets, args.seeds = QUICK, [0]
    if args.label and (args.label in PEERS or len(set(args.strategies) - set(PEERS)) != 1):
        parser.error("--label needs a new name, and one strategy that is no peer")
    if not 0 < args.fraction <= 1:
        parser.error("--fraction must be above 0 and at most 1")
    if not args.report:
        try:
            for name in set(args.strategies) - set(PEERS):
                as_strategy(name)
        except ValueError as error:
            parser.error(str(error))
    return args


def list_cells(args):
    names = dict.fromkeys(name for given in args.sets for name in GROUPS.get(given, [given]))
    return [
        (track, name, seed)
        for seed in args.seeds
        for name in names
        for track in args.tracks
        if not (args.scoring and EVERY_SET[name].is_regression)
    ]


def main():
    args = parse()
    cells = list_cells(args)
    terms = Terms(args.out, args.scoring, args.n_jobs, args.max_fits, args.rows)
    strategies = args.strategies
    if not args.report:
        chosen = [args.without] if args.without else strategies
        run_missing(cells, chosen, terms, args.label, args.fraction, args.again)
    labels = [name if name in PEERS else args.label or name for name in strategies]
    saved = [peer for peer in PEERS if any(terms.path(cell, peer).exists() for cell in cells)]
    text = report(cells, labels if set(labels) & set(PEERS) else saved + labels, terms)
    print(text)
    if args.write:
        args.write.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
