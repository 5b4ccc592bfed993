"""Optuna's TPE, as it ships and as an expert would set it up."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import optuna
from optuna.trial import TrialState

from banditune.comparison.runs import Contest
from banditune.comparison.trials import Trial, Tuner
from banditune.space.families import Branch
from banditune.space.optuna import OptunaSpace

# The fewest finished trials that give a median worth pruning by; Optuna's own default waits for 5.
UNPRUNED_TRIALS = 3


class TPE(Tuner):
    """A study with Optuna's default sampler, which scores every trial on every fold."""

    def __init__(self, contest: Contest) -> None:
        self._space = OptunaSpace(contest.branches)
        self._n_splits = len(contest.splits)
        self._asked: dict[Trial, optuna.Trial] = {}
        with _quiet():
            self.study = self._create_study(contest)

    def _create_study(self, contest: Contest) -> optuna.Study:
        sampler = optuna.samplers.TPESampler(seed=contest.seed)
        return optuna.create_study(direction="maximize", sampler=sampler)

    def ask(self) -> Trial:
        with _quiet():
            asked = self.study.ask()
            trial = Trial(*self._space.suggest(asked))
        self._asked[trial] = asked
        return trial

    def tell(self, trial: Trial) -> None:
        asked = self._asked.pop(trial)
        with _quiet():
            if not trial.is_sound:
                self.study.tell(asked, state=TrialState.FAIL)
            elif len(trial.scores) < self._n_splits:
                self.study.tell(asked, state=TrialState.PRUNED)
            else:
                self.study.tell(asked, trial.mean)


class PrunedTPE(TPE):
    """Tries each family's defaults first, models each family's parameters jointly, and prunes
    a trial whose running mean over the folds is below the median."""

    fold_by_fold = True

    def _create_study(self, contest: Contest) -> optuna.Study:
        sampler = optuna.samplers.TPESampler(
            seed=contest.seed, multivariate=True, group=True, constant_liar=True
        )
        pruner = optuna.pruners.MedianPruner(n_startup_trials=UNPRUNED_TRIALS)
        study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
        for index, branch in enumerate(contest.branches):
            study.enqueue_trial(self._space.params(index, default_codes(branch)))
        return study

    def prunes(self, trial: Trial) -> bool:
        asked = self._asked[trial]
        asked.report(trial.mean, len(trial.scores) - 1)
        return asked.should_prune()


def default_codes(branch: Branch) -> dict[str, float]:
    """Return the codes nearest to the estimator's own settings, for those that have one."""
    settings = branch.estimator.get_params()
    codes = {
        name: dimension.nearest(settings[name])
        for name, dimension in branch.dimensions.items()
        if name in settings
    }
    return {name: code for name, code in codes.items() if code is not None}


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Optuna about a study that is not the user's, and leave their settings alone."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
