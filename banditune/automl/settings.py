"""The tuned numbers of the search for an ensemble."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EnsembleSettings:
    """How an automatic estimator spends its time. Users never see these."""

    # The share of the time for one arm with its folds and its refit, as a rule and at the most.
    arm_share: float = 0.18
    most_share: float = 0.5
    # A fit gets more than its usual time only if it may beat the best member's loss by this share.
    steep: float = 0.01
    # An opening arm is finished, whatever it adds, if its loss is this near the ensemble's.
    near: float = 0.06
    # This is added to a family's weight in the ensemble, and more to that of an essential one.
    benefit: float = 0.02
    essential_benefit: float = 0.12

    # LightGBM's learning rate: on the first arm, at the least while searching, and in a refit.
    first_rate: float = 0.15
    search_rate: float = 0.03
    least_rate: float = 0.02
    # With no clock, the rate and the most rounds are fixed.
    untimed_rate: float = 0.06
    untimed_rounds: int = 700
    # On a tiny table, a curve that never turns ends after this many rounds for each row.
    rounds_a_row: int = 3

    # With this share of the rows in its training fold, a model gains too little from a refit.
    enough_rows: float = 0.87
    # A refit has more rows than a fold, and so peaks this much later.
    refit_growth: float = 1.1
    # Time is kept for refits with this effort, up to this share of the budget. Such a refit gains
    # more than the last few arms would.
    planned_effort: float = 2.5
    refit_share: float = 0.4
    # Seconds kept back for building the ensemble, whatever the data.
    closing_seconds: float = 0.25
