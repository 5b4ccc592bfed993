"""What a search tells its user when it ends: why it has no winner, or what went amiss."""

from math import isnan

import numpy as np
from sklearn.exceptions import FitFailedWarning

from banditune.scheduling.ledger import Ledger
from banditune.search.results import Results
from banditune.support.warning import warn

# Waiting for the last result and tidying up take a moment, which is no overrun.
OVERRUN_SECONDS = 0.05
# Failures often differ only in a parameter's value, and a warning must stay readable.
FAILURES_SHOWN = 5
NAMES_SHOWN = 10
# A lead of this many spreads is seldom luck, even for the best of hundreds of arms.
CLEAR_LEAD = 4
CAPS = ("max_fits", "time_budget")


def require_winner(table: Results, stop_reason: str) -> None:
    """Raise unless some arm has been scored on every fold."""
    if table.finished.any():
        return
    failed = table.failed.sum()
    cause = f"All the {failed} arms tried failed."
    if stop_reason in ("max_fits", "max_steps") and not table.failed.all():
        cause = (
            f"After {failed} arms failed, too few fits were left to score another on every fold. "
            f"Raise {stop_reason}."
        )
    raise ValueError(f"{cause} {_describe_failures(table)}")


def warn_of_failures(table: Results) -> None:
    """Sum up the failed arms in one warning, and the metrics that failed in another."""
    if table.failed.any():
        warn(
            f"{table.failed.sum()} of {len(table.arms)} arms failed and were retired. "
            + _describe_failures(table),
            FitFailedWarning,
        )
    missing = {name for s in table.sound_scores() for name in s.test if isnan(s.test[name])}
    if missing:
        warn(
            f"Scoring failed or gave NaN for {', '.join(sorted(missing))} on some folds. That "
            "metric does not steer the search. To debug it, pass error_score='raise'."
        )


def warn_of_budget(
    untried: list[str], stop_reason: str, seconds: float | None, overrun: float
) -> None:
    """Warn if the time budget was overrun, and if a cap left families untried."""
    if overrun > OVERRUN_SECONDS:
        warn(
            f"time_budget={seconds} was overrun by {overrun:.1f} s to finish a first arm. Allow "
            "more time, or use fewer splits or cheaper models."
        )
    if untried and stop_reason != "callback":
        others = f" and {len(untried) - NAMES_SHOWN} more" if len(untried) > NAMES_SHOWN else ""
        warn(
            "These families were never tried on a whole fold, for lack of budget: "
            f"{', '.join(untried[:NAMES_SHOWN])}{others}. To try them, raise {stop_reason}."
        )


def warn_of_unfinished(ledger: Ledger, stop_reason: str) -> None:
    """Warn if a cap left an arm unfinished that is clearly ahead of the winner."""
    belief = ledger.belief
    surely = np.where(ledger.dropped.values, -np.inf, belief.mean - CLEAR_LEAD * belief.spread)
    arm = int(surely.argmax())
    if stop_reason in CAPS and belief.noise and surely[arm] > belief.mean[ledger.finished].max():
        warn(
            f"The arm in row {ledger.rows[arm]} of cv_results_ scored clearly better than the "
            f"winner, but could not be finished within the budget. Raise {stop_reason}."
        )


def _describe_failures(table: Results) -> str:
    errors = table.errors()
    parts = [
        f"{'-' * 80}\n{count} of {family}'s fits failed with:\n{error}"
        for (family, error), count in errors.most_common(FAILURES_SHOWN)
    ]
    if len(errors) > FAILURES_SHOWN:
        parts.append(f"{len(errors) - FAILURES_SHOWN} other errors are in history_.")
    return "\n".join(["To debug a failure, pass error_score='raise'.", *parts])
