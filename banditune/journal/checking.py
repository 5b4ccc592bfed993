"""Tells whether saved scores still hold, by running the winner and one other fit again."""

import math
from collections import defaultdict
from collections.abc import Collection
from statistics import fmean, stdev
from typing import Any

from scipy import stats

from banditune.journal.rerunning import Rerun
from banditune.journal.sampling import SavedFit, cheap_fit, median_peer, saved_arms
from banditune.scheduling.pulls import Record, Score

# Another number of threads sums in another order, which moves a score by less than this share.
ROUNDING = 1e-7
# The other numbers are tuned on benchmarks/journal_check.py.
# A gap of this many standard deviations is noise. A winner is the luckiest of many arms, and so
# lies up to three above its own mean.
LUCK = 4
# A gap is a change beyond this tail of Student's t, which is small to allow for that luck.
FALSE_ALARM = 1e-7
# Noise with a heavy tail can carry a winner this many times further.
OUTLIER = 5
# The most runs that measure a fit's noise. With fewer, those of a coarse metric often all tie.
RUNS = 16


class Check:
    """Compares journals with the present code. Each run is made once, for all of them.

    `known` are fits that the present code has made, and `suspects` the branches whose code may have
    changed. The winner is run on `all_folds` if a change could spare some, as the user's code can.
    """

    def __init__(
        self, rerun: Rerun, known: list[Record], suspects: Collection[int], *, all_folds: bool
    ) -> None:
        self._rerun, self._suspects, self._all_folds = rerun, suspects, all_folds
        # None stands for a run that was out of time.
        self._fresh: dict[Any, list[Score | None]] = defaultdict(list)
        self._fresh |= {fit.pull.fit: [fit.score] for arm in saved_arms(known) for fit in arm}

    def distance(self, arms: list[list[SavedFit]]) -> float:
        """Return the largest gap between a saved score and its first rerun."""
        fits = [fit for arm in self._sample(arms) for fit in arm]
        gaps = (self._compare(fit, name, 1)[0] for fit in fits for name in _metrics(fit.score))
        return max(gaps, default=0)

    def find_change(self, arms: list[list[SavedFit]]) -> str | None:
        """Describe a difference from the saved scores that noise does not explain, if any."""
        winner, others = self._sample(arms)
        for name in _metrics(winner[0].score):
            grain = _grain([_metrics(fit.score).get(name, 0) for arm in arms for fit in arm])
            fit = max(winner, key=lambda fit: self._compare(fit, name, 1))
            # Unless its gap is vast, the winner may be an outlier, and a typical arm decides.
            if self._moved(fit, name, grain) and not self._moved(fit, name, grain, OUTLIER):
                fit = median_peer(arms, fit) or fit
            for each in (fit, *others):
                if (gap := self._moved(each, name, grain)) == math.inf:
                    return "a saved fit now fails"
                if gap:
                    return f"a saved fit was run again, and its {name} moved by {gap:.3g}"
        return None

    def _sample(self, arms: list[list[SavedFit]]) -> tuple[list[SavedFit], list[SavedFit]]:
        winner = arms[0] if self._all_folds else arms[0][:1]
        others = [fit] if (fit := cheap_fit(arms, self._suspects)) else []
        self._run(winner + others, 1)
        return winner, others

    def _moved(self, fit: SavedFit, name: str, grain: float, margin: float = 1) -> float:
        """Repeat a fit until its gap is clearly noise, and return 0; or else return the gap.

        A change must be `margin` times what noise can explain.
        """
        for runs in range(1, RUNS + 1):
            gap, noise = self._compare(fit, name, runs)
            if gap <= LUCK * margin * noise:
                break
            # A few runs may tie on a coarse metric such as accuracy, and hide a `grain` of noise.
            noise = max(margin * noise, grain if runs < RUNS else 0)
            if runs > 1 and gap > stats.t.isf(FALSE_ALARM, runs - 1) * noise:
                return gap
        return 0

    def _compare(self, fit: SavedFit, name: str, runs: int) -> tuple[float, float]:
        """Return how far a metric's mean is from its saved value, and its standard deviation.

        Failed runs are left out, and if all failed the gap is infinite. A timeout shows nothing.
        """
        self._run([fit], runs)
        saved, scores = _metrics(fit.score).get(name, 0), self._fresh[fit.pull.fit][:runs]
        gaps = [_gap(_metrics(s).get(name, 0), saved) for s in scores if s and s.error is None]
        if None in scores or not gaps:
            return 0 if None in scores else math.inf, 0
        return abs(fmean(gaps)), stdev(gaps) if len(gaps) > 1 else 0

    def _run(self, fits: list[SavedFit], runs: int) -> None:
        """Make the runs that these fits lack, side by side."""
        attempts = [(f.pull, n) for f in fits for n in range(len(self._fresh[f.pull.fit]), runs)]
        for (pull, _), scores in zip(attempts, self._rerun(attempts), strict=True):
            self._fresh[pull.fit].append(scores[-1] if scores else None)


def _metrics(score: Score) -> dict[str, float]:
    """Return all of a score's numbers by name, with zero for an undefined one."""
    named = score.test | {f"training {name}": value for name, value in score.train.items()}
    return {name: value if math.isfinite(value) else 0.0 for name, value in named.items()}


def _gap(value: float, saved: float) -> float:
    return 0 if math.isclose(value, saved, rel_tol=ROUNDING) else value - saved


def _grain(values: list[float]) -> float:
    """Return the least difference between saved values, or inf if they are all equal."""
    ordered = sorted(values)
    return min(filter(None, map(_gap, ordered[1:], ordered, strict=False)), default=math.inf)
