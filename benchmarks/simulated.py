"""Searches on made-up model families, in simulated time, for trying the scheduler's rules.

python -m benchmarks.simulated                        every policy, and each rule left out
python -m benchmarks.simulated --set trust=30 room=1   these settings, beside the defaults
"""

import argparse
from ast import literal_eval, parse
from dataclasses import dataclass, replace

import numpy as np

from banditune.policies import as_policy
from banditune.scheduling.budget import Budget
from banditune.scheduling.goals import BestArm
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.planner import Planner
from banditune.scheduling.pulls import Outcome, Score
from banditune.scheduling.session import Session
from banditune.scheduling.settings import Settings
from banditune.space.dimensions import Range
from banditune.space.region import Hints, Region
from banditune.workers import Lost

N_FOLDS = 5
ROUNDS, RATE = Range(10, 400, log=True, integer=True), Range(0.01, 0.5, log=True)


class SimulatedWorkers:
    """Workers on a make-believe clock. `job` maps a pull to its outcome.

    If a clock of `thinking` is given, its time passes too.
    """

    def __init__(self, job, size=1, thinking=None):
        self.job, self.size, self.time, self.running, self.pulls = job, size, 0.0, {}, []
        self._thinking, self._thought = thinking, thinking() if thinking else 0.0

    def now(self):
        if self._thinking:
            before, self._thought = self._thought, self._thinking()
            self.time += self._thought - before
        return self.time

    def submit(self, ticket, pull, limit=None):
        result = self.job(pull)
        if limit is not None and limit < result.seconds:
            result = Lost("too slow", limit, timed_out=True)
        self.running[ticket] = self.now() + result.seconds, result
        self.pulls.append(pull)

    def collect(self, timeout=None, muted=()):
        ticket = min(self.running, key=lambda ticket: self.running[ticket][0])
        if self.running[ticket][0] > self.time + timeout:
            self.time += timeout + 1e-9
            return []
        end, result = self.running.pop(ticket)
        self.time = max(self.time, end)
        return [(ticket, result)]

    def cancel(self, ticket):
        del self.running[ticket]


class Random:
    """The control for the policies: it picks any option, whatever the belief."""

    def choose(self, belief, rng):
        return int(rng.integers(len(belief.arms)))


def simulate(job, regions, order=range(N_FOLDS), policy="thompson", seed=0, size=1, **options):
    """Run the search's own scheduler, and return its ledger, its workers and why it stopped.

    `options` are the budget's caps, the `starts`, `thinking`, and any of the scheduler's settings.
    """
    names = options.keys() & {"arms", "fits", "seconds", "repeatable"}
    caps = {name: options.pop(name) for name in names}
    starts, thinking = options.pop("starts", ()), options.pop("thinking", None)
    ledger, workers = Ledger(regions, order), SimulatedWorkers(job, size, thinking)
    budget = Budget(ledger, workers.now, size, Settings(**options), **caps)
    session = Session(Planner(budget, BestArm(budget), as_policy(policy), seed, starts), workers)
    session.run()
    return ledger, workers, session.stop_reason


def read_settings(text):
    """Read settings that are written as the keywords of a call."""
    call = parse(f"settings({text})", mode="eval").body
    return {keyword.arg: literal_eval(keyword.value) for keyword in call.keywords}


@dataclass
class Family:
    """A loss that is a bowl over `n` parameters, with luck on each fold that neighbours share.

    A booster also has a rate and a number of rounds, whose product has a best value. Its first
    parameter makes a fit slower. A `known` family has starts near the bottom of its bowl.
    """

    rng: np.random.Generator
    n: int
    floor: float = 0.0
    seconds: float = 0.04
    boosts: bool = False
    known: bool = True
    luck: float = 0.008

    def __post_init__(self):
        rng, n = self.rng, self.n
        self.centre, self.steepness = rng.beta(1.2, 1.2, n), 0.08 * rng.lognormal(0, 1, n)
        self.ease = rng.normal(0, self.luck, N_FOLDS)
        self.waves = rng.normal(0, 3, (N_FOLDS, 8, n + 2 * self.boosts))
        self.phases = rng.uniform(0, 2 * np.pi, (N_FOLDS, 8))
        self.best_travel, self.overfit = rng.lognormal(2.1, 0.7), rng.choice([0.002, 0.02, 0.05])
        self.dimensions = [Range(0.0, 1.0)] * n + [RATE, ROUNDS] * self.boosts
        near = (self.centre + rng.normal(0, 0.25, (3, n))).clip(0, 1) if self.known else [[0.5] * n]
        ends = [(0.15, 70.0), (0.12, 70.0), (0.08, 70.0)]
        self.starts = [(*map(float, x), *e * self.boosts) for x, e in zip(near, ends, strict=False)]

    def region(self):
        hints = Hints(self.starts, self.known, few_rows=True, first_cost=self.seconds)
        if not (self.boosts and self.known):
            return Region(self.dimensions, lambda: hints)
        hints = replace(hints, cost_powers={self.n + 1: 0.9}, is_boosting=True, rate_axis=self.n)
        return Region(self.dimensions, lambda: hints, self.n + 1)

    def losses(self, point, luck=1):
        """Return the loss on each fold. Without `luck`, it is the loss on new data."""
        x = np.array(point[: self.n])
        loss = self.floor + self.steepness @ (x - self.centre) ** 2
        if self.boosts:
            rate, rounds = point[self.n :]
            travel = rate * rounds / self.best_travel / np.exp(0.5 - x[0])
            loss += 0.6 * np.exp(-4 * travel) + self.overfit * np.log1p(travel**2) + 0.06 * rate
            x = np.append(x, np.log([rate, travel]) / 5)
        shared = np.cos(self.waves @ x + self.phases).sum(axis=1) / 2
        own = np.sin(1e4 * (self.waves[:, 0, : self.n + self.boosts] @ x[: self.n + self.boosts]))
        return loss + self.ease + luck * self.luck * (0.75 * shared + 0.9 * own)

    def cost(self, point):
        return 0.003 + self.seconds * np.exp(point[0] - 0.5) * (
            point[-1] / 70 if self.boosts else 1
        )


def five_families(rng):
    floors, slow, quick = rng.exponential([0.03, 0.06, 0.1, 0.25, 0.08]), 0.08, 0.003
    shapes = zip([3, 2, 1, 2, 3], floors, [slow, slow, quick, quick, slow], strict=True)
    return [Family(rng, *shape, boosts=index == 0) for index, shape in enumerate(shapes)]


TRACKS = {
    "families": five_families,
    "booster": lambda rng: [Family(rng, 4, boosts=True)],
    "unknown": lambda rng: [Family(rng, 3, boosts=True, known=False)],
}
# The shares of the budget at which the best finished arm is noted, and the loss of having none.
MARKS, NO_ARM = np.array([1 / 8, 1 / 4, 1 / 2, 1]), 0.15


def losses(track, seed, **options):
    """Return how far the best finished arm is above the lowest floor, at each of the marks.

    Last comes the same for the winner on new data.
    """
    families = TRACKS[track](np.random.default_rng(seed))
    ease = np.random.default_rng(seed).normal(0, 0.025, N_FOLDS)

    def job(pull):
        scores, family = [], families[pull.branch]
        for point in reversed(pull.points):
            value = ease[pull.fold] - 1 - family.losses(point)[pull.fold]
            scores.append(Score(value, fit_time=family.cost(point)))
            if pull.lazy and len(scores) > 1 and value < scores[-2].value:
                break
        return Outcome(tuple(reversed(scores)), family.cost(pull.point) + 0.001 * len(scores))

    options = options if options.keys() & {"fits", "seconds"} else options | {"seconds": 6}
    ledger, *_ = simulate(job, [family.region() for family in families], seed=seed, **options)
    unit, cap = ("fit", "fits") if "fits" in options else ("elapsed", "seconds")
    ended = {row["arm"]: row[unit] / options[cap] for row in ledger.history}
    floor, best = min(f.floor + f.ease.mean() for f in families), np.full(len(MARKS), NO_ARM)
    for arm in ledger.finished:
        loss = families[ledger.branch.values[arm]].losses(ledger.points[arm]).mean() - floor
        best = np.where(ended[ledger.rows[arm]] <= MARKS, np.minimum(best, loss), best)
    winner = max(ledger.finished, key=ledger.belief.mean.__getitem__)
    fresh = families[ledger.branch.values[winner]].losses(ledger.points[winner], luck=0)
    return np.append(best, fresh.mean() - floor)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--fits", type=int, help="a budget in fits, not in seconds")
    parser.add_argument("--set", nargs="+", metavar="NAME=VALUE")
    args = parser.parse_args()
    variants = {"thompson": {}}
    if args.set:
        pairs = (text.split("=") for text in args.set)
        variants |= {f"{name}={value}": {name: literal_eval(value)} for name, value in pairs}
    else:
        variants |= {name: {"policy": name} for name in ("ucb", "successive_epsilon_greedy")}
        variants["random"] = {"policy": Random()}
        variants |= {f"without {rule}": {"without": (rule,)} for rule in ("open", "race")}
    print(f"| Search | {' | '.join(TRACKS)} |\n{'|---' * (1 + len(TRACKS))}|")
    for name, options in variants.items():
        options |= {"fits": args.fits} if args.fits else {}
        means = [np.mean([losses(t, s, **options) for s in range(args.runs)], 0) for t in TRACKS]
        cells = (", ".join(f"{1000 * loss:.1f}" for loss in mean) for mean in means)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
