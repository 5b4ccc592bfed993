"""Estimates a search's result without the luck of having picked the best of many arms.

Which arms get further folds depends on their luck with the earlier ones, so resampling the finished
arms alone would keep much of that luck. Instead the choice is made again at each fold, among all
the arms that played it, from what was known before: their earlier folds, and half of this one. The
arm chosen is then scored on the other half.
"""

import numpy as np

from banditune.objectives.cv.keeping import GAPS, kept_by
from banditune.scheduling.ledger import Ledger
from banditune.support.arrays import Floats

# Some luck still gets through: folds share training rows, and a proposal lies near the arms that
# were lucky before it. On labels that are pure noise, it is this share of the luck that is found.
SHARED_LUCK, PROPOSED_LUCK = 0.1, 0.35


def corrected_score(ledger: Ledger, best: float) -> float:
    """Return what is left of the winner's score, `best`, once its luck is taken out."""
    firsts = {row["arm"]: row["reason"] for row in reversed(ledger.history)}
    proposed = np.mean([reason in ("propose", "draft") for reason in firsts.values()])
    luck = max(best - _score_of_choices(ledger), 0)
    return float(best - luck * (1 + SHARED_LUCK + PROPOSED_LUCK * proposed))


def _score_of_choices(ledger: Ledger) -> float:
    folds = range(ledger.n_folds)
    usual = np.mean([[ledger.scores[arm][f].value for f in folds] for arm in ledger.finished], 0)
    entries: list[list[tuple[float, ...]]] = [[] for _ in folds]
    gaps: list[list[Floats]] = [[] for _ in folds]
    for arm in np.flatnonzero(~ledger.failed.values):
        earlier = 0.0
        for count, (fold, score) in enumerate(ledger.scores[arm].items()):
            entries[fold].append((score.value - usual[fold], earlier, count))
            gaps[fold].append(np.asarray(kept_by(score).get(GAPS, np.nan)))
            earlier += score.value - usual[fold]
    tables = zip(entries, gaps, strict=True)
    leads = [_chosen_lead(np.array(e), np.broadcast_arrays(*g), ledger) for e, g in tables]
    return float(np.mean(usual + leads))


def _chosen_lead(entries: Floats, gaps: tuple[Floats, ...], ledger: Ledger) -> float:
    """Return how far above a fold's usual score the arms that are chosen for it lie."""
    lead, earlier, count = entries.T[:, :, None]
    shift = np.reshape(gaps, (len(lead), -1)) / 2
    # What makes one half easier for all arms must not favour those whose halves are unknown.
    known = np.isfinite(shift)
    shift = np.where(known, shift, 0)
    shift -= known * shift.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    shift, seen = np.hstack([shift, -shift]), np.hstack([known, known]) / 2
    evidence = np.maximum(count + seen, 1e-9)
    # An arm with fewer folds must be further ahead to be chosen, as in the race.
    merit = (earlier + seen * (lead + shift)) / evidence - ledger.belief.noise / np.sqrt(evidence)
    chosen = merit == merit.max(axis=0)
    return float(np.mean((lead - shift).mean(axis=0, where=chosen)))
