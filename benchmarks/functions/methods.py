"""Each method returns the loss of every call, in order."""

import optuna
from optuna.samplers import GPSampler, RandomSampler, TPESampler

from banditune import tune
from benchmarks.conditional import suggest


def sampled_by(sampler, **options):
    def run(loss, space, calls, seed):
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=sampler(seed=seed, **options))
        for _ in range(calls):
            trial = study.ask()
            study.tell(trial, loss(suggest(trial, space)))
        return [trial.value for trial in study.trials]

    return run


def tuned(loss, space, calls, seed):
    result = tune(loss, space, direction="minimize", max_steps=calls, random_state=seed)
    return [row["score"] for row in result.history]


METHODS = {
    "random": sampled_by(RandomSampler),
    "TPE": sampled_by(TPESampler),
    "GPSampler": sampled_by(GPSampler, deterministic_objective=True),
    "tune": tuned,
}
