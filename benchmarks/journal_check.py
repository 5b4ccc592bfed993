"""How often a journal's check starts over, and the fits that it takes, on generated journals."""

from itertools import product

import numpy as np

from banditune.journal.checking import Check
from banditune.journal.sampling import saved_arms
from banditune.scheduling.pulls import Outcome, Pull, Record, Score

rng = np.random.default_rng(0)
# Each has a standard deviation of about 1. The coarse one moves in whole steps of `STEP`.
STEP = 1 / 0.57
NOISES = {
    "none": lambda: 0.0,
    "normal": rng.normal,
    "t3": lambda: rng.standard_t(3) / 3**0.5,
    "lognormal": lambda: (rng.lognormal() - 1.65) / 2.16,
    "coarse": lambda: round(rng.normal() * 0.5) * STEP,
}
# The change, the spread of the arms' true scores, and the number of journals. Among equal arms,
# the winner is at its luckiest.
CASES = [(0, 20, 400), (0, 0, 400), *((shift, 20, 60) for shift in (5, 10, 20, 50, 360))]


def check_one(noise, folds, shift, spread):
    """Return whether the search starts over, and the fits that were run to decide."""
    means = rng.normal(size=rng.choice([10, 30, 100])) * spread
    means = means.round() * STEP if noise == "coarse" else means
    reruns = []

    def fit(pull, change):
        value = 100 + means[int(pull.point[0])] + change + NOISES[noise]()
        return Outcome((Score(value, {"score": value}),), 0.01)

    def run(attempts):
        reruns.extend(attempts)
        return (fit(pull, change).scores for pull, _ in attempts)

    pulls = [Pull(0, (arm,), fold) for arm, fold in product(range(len(means)), range(folds))]
    arms = saved_arms([Record(0, pull, fit(pull, 0), 0) for pull in pulls])
    change = shift * rng.choice([-1, 1])
    return Check(run, [], (), all_folds=True).find_change(arms) is not None, len(reruns)


if __name__ == "__main__":
    for noise, folds, (shift, spread, count) in product(NOISES, (1, 5), CASES):
        share, fits = np.mean([check_one(noise, folds, shift, spread) for _ in range(count)], 0)
        print(
            f"{noise:9} {folds=} {shift=:<3} {spread=:<2} starts over {share:6.1%}, {fits:.1f} fits"
        )
