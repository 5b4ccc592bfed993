"""FLAML's AutoML loop over the same learners, space and folds.

FLAML decides what to try, and times it. It is handed row numbers for data, and its metric runs
the same fit as the other baselines, so that none of its own data handling can change a score.
"""

import math
from contextlib import suppress

import numpy as np
from flaml import AutoML, tune
from flaml.automl.model import BaseEstimator
from sklearn.model_selection import BaseCrossValidator

from banditune.comparison.tpe import default_codes
from banditune.comparison.trials import Scoresheet, Trial
from banditune.scheduling.pulls import Pull
from banditune.space.dimensions import Choice
from benchmarks.speed.tracks import as_loss

# As in FLAML's own learners, these start from their cheapest value and the rest from defaults.
COSTLY = ("n_estimators", "max_iter", "num_leaves", "max_leaf_nodes", "hidden_layer_sizes")


class BudgetSpent(Exception):
    pass


class FoldNumbers(BaseCrossValidator):
    """Gives as the validation rows of fold k just row k, which tells the metric the fold."""

    shuffle = False

    def __init__(self, n_splits):
        self.n_splits = n_splits

    def get_n_splits(self, X=None, y=None, groups=None):
        return self.n_splits

    def split(self, X, y=None, groups=None):
        for fold in range(self.n_splits):
            yield np.array([fold]), np.array([fold])


def domain(dimension):
    if isinstance(dimension, Choice):
        return tune.choice(list(range(dimension.size)), order=False)
    if dimension.integer:
        integers = tune.lograndint if dimension.log else tune.randint
        return integers(int(dimension.low), int(dimension.high) + 1)
    return (tune.loguniform if dimension.log else tune.uniform)(dimension.low, dimension.high)


def search_space(branch):
    space = {name: {"domain": domain(values)} for name, values in branch.dimensions.items()}
    starts = default_codes(branch)
    for name, dimension in branch.dimensions.items():
        costly = name.endswith(COSTLY)
        if not costly and name not in starts:
            continue
        code = dimension.codes()[0] if costly else starts[name]
        start = int(code) if isinstance(dimension, Choice) else dimension.value(code)
        space[name]["init_value"] = start
        if costly:
            space[name]["low_cost_init_value"] = start
    return space


def learner(index, branch):
    class Learner(BaseEstimator):
        def __init__(self, task, n_jobs=None, **config):
            super().__init__(task, **config)
            # With nothing new to try, FLAML sends an empty setting, meaning the defaults.
            codes = config or default_codes(branch)
            self.trial = Trial(index, tuple(float(codes[name]) for name in branch.dimensions))

        @classmethod
        def search_space(cls, data_size, task, **params):
            return search_space(branch)

        def fit(self, X_train, y_train, **params):
            return 0

    return Learner


def run_flaml(contest):
    sheet = Scoresheet(contest)
    evaluate = contest.evaluator()

    def metric(X_val, y_val, estimator, *rest):
        trial = estimator.trial
        if not sheet.add(trial, evaluate(Pull.of(trial.branch, (trial.point,), int(X_val[0, 0])))):
            raise BudgetSpent
        # FLAML takes a family's first loss for its first gain, so losses must be positive.
        loss = as_loss(trial.scores[-1], contest.scoring)
        return loss if math.isfinite(loss) else math.inf, {}

    automl = AutoML()
    for index, branch in enumerate(contest.branches):
        automl.add_learner(branch.family, learner(index, branch))
    rows = np.arange(len(contest.y), dtype=float)
    with suppress(BudgetSpent):
        automl.fit(
            rows[:, None],
            rows,
            task="regression",
            metric=metric,
            estimator_list=[branch.family for branch in contest.branches],
            time_budget=contest.time_budget or -1,
            max_iter=contest.max_fits,
            eval_method="cv",
            split_type=FoldNumbers(len(contest.splits)),
            n_splits=len(contest.splits),
            auto_augment=False,
            skip_transform=True,
            retrain_full=False,
            mlflow_logging=False,
            n_jobs=1,
            seed=contest.seed,
            verbose=0,
        )
    return sheet.close()
