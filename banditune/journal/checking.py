"""Tells whether saved scores still hold, by running the winner and one other fit again."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import stats

from banditune.journal.rerunning import Run
from banditune.journal.sampling import Saved, SavedArm, arms_by_folds, cheap_fits, middling_peer
from banditune.scheduling.pulls import Pull, Record, Score
from banditune.support.arrays import Floats

# Another number of threads sums in another order, which moves a score by less than this share.
ROUNDING = 1e-7
# A gap of this many standard deviations is noise. A winner is the luckiest of many arms, and so
# lies up to three above its own mean.
LUCK = 4
# A gap is a change beyond this tail of Student's t, which is small to allow for that luck.
FALSE_ALARM = 1e-5
# Noise with a heavy tail can carry a winner this many times further.
VAST = 5
# The most repeats that measure an arm's noise, and the most other fits in which it is looked for.
REPEATS = 8


class Check:
    """Compares journals with the present code. Each run is made once, for all of them.

    Parameters
    ----------
    known : list of Record
        Fits that the present code has already made.
    suspects : collection of int
        The branches whose estimators hold code that may have changed.
    all_folds : bool
        Whether a change could spare some folds, as one in the user's code can.
    """

    def __init__(
        self, run: Run, known: list[Record], suspects: Collection[int], *, all_folds: bool
    ) -> None:
        self._run, self._suspects, self._all_folds = run, suspects, all_folds
        # None stands for a run that was out of time, which shows nothing.
        self._fresh: dict[Any, list[Score | None]] = defaultdict(list)
        self._fresh |= {fit.pull.fit: [fit.score] for arm in arms_by_folds(known) for fit in arm}

    def is_exact(self, arms: list[SavedArm]) -> bool:
        """Whether the checked fits give their saved scores at the first try."""
        return not any(self._gaps(fit, 1).any() for arm in self._sample(arms) for fit in arm)

    def find_change(self, arms: list[SavedArm]) -> str | None:
        """Describe a difference from the saved scores that noise does not explain, if any."""
        winner, *others = self._sample(arms)
        changed = self._changed_fit(winner, arms)
        # Unless its gap is vast, the winner may be an outlier, and a middling arm must bear it out.
        peer = middling_peer(arms, changed.pull.fold) if changed else None
        if peer and not self._changed_fit(winner, arms, VAST):
            changed, others = None, [[peer], *others]
        for arm in others:
            changed = changed or self._changed_fit(arm, arms)
        if changed is None:
            return None
        [score] = self._scores(changed.pull, 1)
        if score is None or score.error is not None:
            return "a saved fit now fails"
        fresh = _metrics(score)
        gaps = {name: abs(fresh.get(name, 0) - v) for name, v in _metrics(changed.score).items()}
        name = max(gaps, key=gaps.__getitem__)
        return f"a saved fit was run again, and its {name} moved by {gaps[name]:.3g}"

    def _sample(self, arms: list[SavedArm]) -> list[SavedArm]:
        winner = arms[0] if self._all_folds else arms[0][:1]
        sample = [winner, *([fit] for fit in cheap_fits(arms, self._suspects)[:1])]
        self._add([fit.pull for arm in sample for fit in arm if not self._fresh[fit.pull.fit]])
        return sample

    def _changed_fit(self, arm: SavedArm, arms: list[SavedArm], margin: float = 1) -> Saved | None:
        """Repeat the fit that is furthest off, until its gap is clearly noise or clearly not.

        A change must be `margin` times what noise can explain.
        """
        runs, branch = Counter(fit.pull for fit in arm), arm[0].pull.branch
        grain = _grain(arms, list(_metrics(arm[0].score)))
        for repeat in range(REPEATS + 1):
            gaps = np.array([self._gaps(fit, runs[fit.pull]) for fit in arm])
            worst = arm[int(abs(gaps).max(axis=1).argmax())]
            # Each metric's largest gap, or that of its mean in the same units of noise.
            gap = np.maximum(abs(gaps).max(axis=0), abs(gaps.sum(axis=0)) / len(arm) ** 0.5)
            noise, freedom = self._noise(arm, runs)
            if (gap <= LUCK * margin * noise).all():
                return None
            # Runs may tie on a coarse metric such as accuracy, and so hide that much noise.
            if freedom and (gap > _bound(freedom) * np.maximum(margin * noise, grain)).any():
                return worst
            if repeat < REPEATS:
                runs[worst.pull] += 1
        # Where all those runs tied, other fits of the family may still show that it is random.
        kin = [fit for fit in cheap_fits(arms, {branch}) if fit.pull.branch == branch]
        for fit in [*arm, *kin][:REPEATS]:
            if gap[noise == 0].any() and np.isfinite(gap).all():
                noise = np.where(noise, noise, self._noise([fit], Counter({fit.pull: 2}))[0])
        return worst if (gap > _bound(REPEATS) * margin * noise).any() else None

    def _gaps(self, fit: Saved, runs: int) -> Floats:
        """Return how far each metric's mean is above the saved value; inf if every run failed."""
        saved = np.array(list(_metrics(fit.score).values()))
        if None in self._scores(fit.pull, runs):
            return np.zeros(len(saved))
        if not len(values := self._values(fit, runs)):
            return np.full(len(saved), np.inf)
        return _beyond_rounding(values.mean(axis=0), saved)

    def _noise(self, arm: SavedArm, runs: Counter[Pull]) -> tuple[Floats, int]:
        """Return each metric's standard deviation between runs, and its degrees of freedom."""
        squares, freedom = np.zeros(len(_metrics(arm[0].score))), 0
        for fit in arm:
            if len(values := self._values(fit, runs[fit.pull])):
                squares += (_beyond_rounding(values, values.mean(axis=0)) ** 2).sum(axis=0)
                freedom += len(values) - 1
        return np.sqrt(squares / max(freedom, 1)), freedom

    def _values(self, fit: Saved, runs: int) -> Floats:
        """Return the metrics of those runs that did not fail, one run a row."""
        names, scores = _metrics(fit.score), self._scores(fit.pull, runs)
        rows = [_metrics(score) for score in scores if score and score.error is None]
        return np.array([[row.get(name, 0) for name in names] for row in rows])

    def _scores(self, pull: Pull, runs: int) -> list[Score | None]:
        self._add([pull] * (runs - len(self._fresh[pull.fit])))
        return self._fresh[pull.fit][:runs]

    def _add(self, pulls: list[Pull]) -> None:
        for pull, outcome in zip(pulls, self._run(pulls), strict=True):
            self._fresh[pull.fit].append(outcome.scores[-1] if outcome else None)


def _metrics(score: Score) -> dict[str, float]:
    """Return all of a score's numbers by name, with zero for an undefined one."""
    named = score.test | {f"training {name}": value for name, value in score.train.items()}
    return {name: value if np.isfinite(value) else 0.0 for name, value in named.items()}


def _beyond_rounding(values: Floats, expected: Floats) -> Floats:
    return np.where(np.isclose(values, expected, ROUNDING, 0), 0, values - expected)


def _bound(freedom: int) -> float:
    return float(stats.t.isf(FALSE_ALARM, freedom))


def _grain(arms: list[SavedArm], names: list[str]) -> Floats:
    """Return each metric's least difference between saved values, or inf if they are all equal."""
    rows = [_metrics(fit.score) for arm in arms for fit in arm]
    columns = (np.unique([row.get(name, 0) for row in rows]) for name in names)
    steps = (_beyond_rounding(column[1:], column[:-1]) for column in columns)
    return np.array([step[step > 0].min(initial=np.inf) for step in steps])
