"""Share one time budget among four Optuna studies, against an even split.

A tuner is worth its best trial, not its average one, hence objective="max". Trials are timed, so
the figures vary from run to run.
"""

import time

import optuna
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR

from banditune import Bandit

SECONDS = 2.0  # Of CPU time, for each way of sharing it.
X, y = make_friedman1(400, noise=0.5, random_state=0)
MODELS = {
    "ridge": lambda trial: Ridge(trial.suggest_float("alpha", 1e-3, 1e3, log=True)),
    "neighbours": lambda trial: KNeighborsRegressor(trial.suggest_int("k", 1, 50, log=True)),
    "forest": lambda trial: RandomForestRegressor(
        20, max_features=trial.suggest_float("max_features", 0.1, 1), random_state=0
    ),
    "svm": lambda trial: SVR(
        C=trial.suggest_float("C", 1, 1e3, log=True),
        gamma=trial.suggest_float("gamma", 1e-2, 10, log=True),
    ),
}


def share_budget(bandit, next_tuner):
    """Run trials until the budget is spent, and print where it went."""
    studies = {
        name: optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
        for name in MODELS
    }
    while sum(bandit.costs.values()) < SECONDS:
        name, start = next_tuner(bandit), time.process_time()
        trial = studies[name].ask()
        score = cross_val_score(MODELS[name](trial), X, y, cv=3).mean()
        studies[name].tell(trial, score)
        bandit.tell(name, score, cost=time.process_time() - start)
    for name, best in bandit.values.items():
        spent = f"{bandit.counts[name]:3} trials, {bandit.costs[name]:.1f} s"
        print(f"  {name:10} {spent}, best R² {best:.3f}")


optuna.logging.set_verbosity(optuna.logging.WARNING)
print("Even split of the time")
share_budget(Bandit(MODELS, objective="max"), lambda bandit: min(MODELS, key=bandit.costs.get))
print("Shared by the bandit")
share_budget(Bandit(MODELS, objective="max", random_state=0), Bandit.ask)
