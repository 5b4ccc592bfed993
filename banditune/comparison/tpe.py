"""Optuna's TPE, as it ships and as an expert would set it up."""

import math
from collections.abc import Iterator
from typing import Any

import optuna
from optuna.trial import TrialState

from banditune.comparison.runs import Contest
from banditune.comparison.trials import Trial
from banditune.reports.study import quiet_optuna
from banditune.space.families import Branch
from banditune.space.optuna import OptunaSpace

# The fewest finished trials that give a median worth pruning by; Optuna's own default waits for 5.
UNPRUNED_TRIALS = 3
TUNED: dict[str, Any] = {"multivariate": True, "group": True, "constant_liar": True}


class TPE:
    """The trials of a study with Optuna's default sampler, each scored on every fold.

    If `pruned`, the study tries each family's defaults first, models each family's parameters
    jointly, and prunes a trial whose running mean over the folds is below the median.
    """

    @quiet_optuna()
    def __init__(self, contest: Contest, *, pruned: bool = False) -> None:
        self._space, self._n_splits = OptunaSpace(contest.branches), len(contest.splits)
        self._pruned = pruned
        self._asked: dict[Trial, optuna.Trial] = {}
        self.study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=contest.seed, **(TUNED if pruned else {})),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=UNPRUNED_TRIALS),
        )
        if pruned:
            for index, branch in enumerate(contest.branches):
                self.study.enqueue_trial(self._space.params(index, default_codes(branch)))

    def __iter__(self) -> Iterator[Trial]:
        return iter(self._ask, None)

    @quiet_optuna()
    def _ask(self) -> Trial:
        """Tell the study of the trials that have ended, and return its next."""
        for trial in [trial for trial in self._asked if trial.ended]:
            asked = self._asked.pop(trial)
            if not math.isfinite(trial.mean):
                self.study.tell(asked, state=TrialState.FAIL)
            elif len(trial.scores) < self._n_splits:
                self.study.tell(asked, state=TrialState.PRUNED)
            else:
                self.study.tell(asked, trial.mean)
        asked = self.study.ask()
        trial = Trial(*self._space.suggest(asked), prunes=self._prunes if self._pruned else None)
        self._asked[trial] = asked
        return trial

    def _prunes(self, trial: Trial) -> bool:
        self._asked[trial].report(trial.mean, len(trial.scores) - 1)
        return self._asked[trial].should_prune()


def default_codes(branch: Branch) -> dict[str, float]:
    """Return the codes nearest to the estimator's own settings, for those that have one."""
    settings = branch.estimator.get_params()
    return {
        name: code
        for name, dimension in branch.dimensions.items()
        if name in settings and (code := dimension.nearest(settings[name])) is not None
    }
