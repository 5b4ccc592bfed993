"""Optuna's TPE, alone and with each of its pruners, under a cap on epochs."""

import math

import optuna
from optuna.pruners import HyperbandPruner, MedianPruner, NopPruner, SuccessiveHalvingPruner

from benchmarks.conditional import suggest

PRUNERS = {
    "TPE": lambda epochs: NopPruner(),
    "median": lambda epochs: MedianPruner(),
    "halving": lambda epochs: SuccessiveHalvingPruner(1, 3),
    "Hyperband": lambda epochs: HyperbandPruner(1, epochs, 3),
}


def run_peer(name, train, space, epochs, budget, seed):
    """Return the epochs spent and the loss, for each trial that ran to its end."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(
        seed=seed, multivariate=True, group=isinstance(space, list)
    )
    # Hyperband deals trials to its brackets by the study's name.
    study = optuna.create_study(sampler=sampler, pruner=PRUNERS[name](epochs), study_name=str(seed))
    spent, finished = 0, []
    while spent + epochs <= budget:
        trial = study.ask()
        for epoch, loss in enumerate(train(suggest(trial, space)), 1):
            spent += 1
            # TPE learns nothing from a failed trial, so one that diverges is told a huge loss.
            trial.report(loss if math.isfinite(loss) else 1e30, epoch)
            if not math.isfinite(loss) or (epoch < epochs and trial.should_prune()):
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, loss)
            finished.append((spent, loss))
    return finished
