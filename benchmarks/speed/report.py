"""The saved runs as Markdown tables.

Regret is (best known score - best score so far) / (best known score - median random setting),
in cross-validation, and is 1 until a strategy does better than that median. The best known
score is the best of the strategies in the report, on that cell.
"""

import json
from collections import Counter, defaultdict
from statistics import fmean, median

import numpy as np

from banditune.comparison.speedup import Progress, speedup, speedup_interval
from benchmarks.datasets import KEPT_OUT
from benchmarks.speed.runner import PEERS
from benchmarks.speed.tracks import TRACKS, as_loss

# TPE's first trials are random draws.
RANDOM_TRIALS = 10
SHARES = {"1/10": 0.1, "1/4": 0.25, "1/2": 0.5, "all": 1}


class Results:
    """The runs of the cells that every strategy has, as ``runs[cell][strategy]``.

    Regret is measured from the best score of the strategies `best_of`; by default, of all.
    """

    def __init__(self, cells, labels, terms, best_of=()):
        self.labels = list(dict.fromkeys(["optuna", *labels]))
        self.peers = [label for label in self.labels if label in PEERS]
        self.ours = [label for label in self.labels if label not in PEERS]
        self.runs = {
            cell: {label: json.loads(terms.path(cell, label).read_text()) for label in self.labels}
            for cell in cells
            if all(terms.path(cell, label).exists() for label in self.labels)
        }
        self.best = {
            cell: max(
                finish["score"] for label in best_of or runs for finish in runs[label]["finishes"]
            )
            for cell, runs in self.runs.items()
        }
        # Ten draws make a rough median, so those of all seeds are pooled.
        gaps = defaultdict(list)
        for cell, runs in self.runs.items():
            draws = runs["optuna"]["finishes"][:RANDOM_TRIALS]
            gaps[cell[:2]] += [self.best[cell] - finish["score"] for finish in draws]
        # Accuracy can tie so often that the median setting is also the best.
        self.scale = {key: median(gap) or max(gap) or 1 for key, gap in gaps.items()}

    def progress(self, cells, label):
        """Return minus the regret against the share of the budget."""
        curves = []
        for cell in cells:
            run, best, scale = self.runs[cell][label], self.best[cell], self.scale[cell[:2]]
            curves.append(
                [
                    (f[run["unit"]] / run["budget"], (f["score"] - best) / scale)
                    for f in run["finishes"]
                ]
            )
        return Progress.of(curves, start=-1)

    def by_set(self, cells, label):
        """Return `progress` with each set's seeds averaged, since those are not independent."""
        each, names = self.progress(cells, label), np.array([cell[1] for cell in cells])
        means = [each.best[names == name].mean(axis=0) for name in np.unique(names)]
        return Progress(each.spent, np.array(means))

    def fraction(self, cells, label):
        return min(self.runs[cell][label]["fraction"] for cell in cells)

    def regret(self, cells, label, share=None):
        fraction = self.fraction(cells, label)
        if share and share > fraction:
            return ""
        return f"{abs(self.progress(cells, label).at(share or fraction).mean()):.3f}"

    def speedup(self, cells, label, peer, interval=True):
        pair = self.by_set(cells, label), self.by_set(cells, peer)
        floor = f"<{1 / self.fraction(cells, label):.3g}"
        ratio, low, high = (
            f"{ratio:.1f}" if ratio else floor
            for ratio in (speedup(*pair, budget=1), *speedup_interval(*pair, budget=1))
        )
        return f"{ratio} ({low} to {high})" if interval and len(pair[0].best) > 1 else ratio

    def held_out(self, cells, label, mark, peer):
        """Return the median excess of the held-out loss over the peer's at the whole budget.

        The mean follows in brackets. One set on which losses are near zero can decide it.
        """
        if any(mark not in self.runs[cell][label]["held_out"] for cell in cells):
            return ""
        ratios = [
            loss(self.runs[cell][label], mark) / loss(self.runs[cell][peer], "whole")
            for cell in cells
        ]
        missing = int(np.isnan(ratios).sum())
        if missing == len(ratios):
            return "no winner"
        mean = f" ({np.nanmean(ratios) - 1:+.1%})" if len(ratios) > 1 else ""
        unfinished = f", {missing} unfinished" if missing else ""
        return f"{np.nanmedian(ratios) - 1:+.1%}{mean}{unfinished}"

    def winners(self, cells, label):
        winners = (self.runs[cell][label]["winner"] for cell in cells)
        counts = Counter(winner["family"] if winner else "none" for winner in winners)
        return ", ".join(name + f" ×{n}" * (n > 1) for name, n in counts.most_common())

    def share_of_peers_winner(self, cells, label):
        """Return the least share of time, over seeds, in the family of the best peer's winner."""
        shares = []
        for runs in map(self.runs.get, cells):
            winners = [runs[peer]["winner"] for peer in self.peers if runs[peer]["winner"]]
            family = max(winners, key=lambda winner: winner["score"])["family"]
            seconds = runs[label]["family_seconds"]
            shares.append(seconds.get(family, 0) / (sum(seconds.values()) or 1))
        return f"{min(shares):.0%}"


def loss(run, mark):
    return as_loss(run["held_out"][mark], run["scoring"])


def table(rows):
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def speed_table(results, cells):
    return table(
        [
            {"Strategy": label}
            | {f"Speed-up over {p}": results.speedup(cells, label, p) for p in results.peers}
            | {f"Regret at {name}": results.regret(cells, label, s) for name, s in SHARES.items()}
            for label in results.labels
        ]
    )


def held_out_table(results, cells):
    return table(
        [
            {"Held-out loss": label}
            | {
                f"{mark.capitalize()} against {peer}": results.held_out(cells, label, mark, peer)
                for mark in ("quarter", "whole")
                for peer in results.peers
            }
            for label in results.labels
        ]
    )


def set_row(results, cells):
    track, name, _ = cells[0]
    pacers = [results.runs[cell]["optuna"] for cell in cells]
    row = {
        "Set": name + "*" * (name in KEPT_OUT),
        "Rows": pacers[0]["rows"],
        "Seeds": len(cells),
        f"Budget, {pacers[0]['unit']}": round(fmean(run["budget"] for run in pacers)),
        "TPE's trials": round(fmean(len(run["finishes"]) for run in pacers)),
        "Final regret": " / ".join(results.regret(cells, label) for label in results.labels),
    }
    for label in results.ours:
        speedups = (results.speedup(cells, label, peer, interval=False) for peer in results.peers)
        row[f"Speed-up, {label}"] = " / ".join(speedups)
        mark = "whole" if results.fraction(cells, label) == 1 else "quarter"
        excess = [results.held_out(cells, label, mark, peer) for peer in results.peers]
        row[f"Held-out loss, {label} ({mark})"] = " / ".join(excess) if all(excess) else ""
    if track == "a":
        row["Winners"] = " / ".join(results.winners(cells, label) for label in results.labels)
        for label in results.ours:
            share = results.share_of_peers_winner(cells, label)
            row[f"Least time in peers' family, {label}"] = share
    return row


def report(cells, labels, terms):
    parts = [
        f"# Speed: {terms.folder.name}",
        "Values split by slashes follow the order of the strategies. Brackets hold a 90% bootstrap "
        "interval over data sets. A speed-up after < was not reached. Sets with a * are untuned.",
    ]
    for track, title in TRACKS.items():
        rivals = [label for label in labels if terms.runs(label, track)]
        results = Results([cell for cell in cells if cell[0] == track], rivals, terms)
        if not (in_track := list(results.runs)):
            continue
        parts.append(f"## Track {track}: {title}")
        tuning = [cell for cell in in_track if cell[1] not in KEPT_OUT]
        untuned = [cell for cell in in_track if cell[1] in KEPT_OUT]
        groups = {"All sets": in_track if tuning and untuned else []}
        for heading, group in (groups | {"Tuning sets": tuning, "Untuned sets": untuned}).items():
            if group:
                parts.append(f"### {heading}, {len(group)} run{'s' * (len(group) > 1)} each")
                parts += [speed_table(results, group), held_out_table(results, group)]
        names = dict.fromkeys(cell[1] for cell in tuning + untuned)
        by_set = [[cell for cell in in_track if cell[1] == name] for name in names]
        parts += ["### Each set", table([set_row(results, group) for group in by_set])]
    return "\n\n".join(parts)
