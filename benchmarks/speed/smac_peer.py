"""SMAC over one family's space, racing its settings with the folds as instances."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory

from ConfigSpace import ConfigurationSpace, Float, Integer
from smac import AlgorithmConfigurationFacade, Scenario
from smac.runhistory import TrialValue

from banditune.comparison.tpe import default_codes
from banditune.comparison.trials import Scoresheet, Trial
from banditune.scheduling.pulls import Pull
from benchmarks.speed.tracks import as_loss


def search_space(branch, seed):
    space, defaults = ConfigurationSpace(seed=seed), default_codes(branch)
    for name, values in branch.dimensions.items():
        kind, number = (Integer, int) if values.integer else (Float, float)
        ends, default = (number(values.low), number(values.high)), number(defaults[name])
        space.add(kind(name, ends, log=values.log, default=default))
    return space


def run_smac(contest):
    sheet, evaluate, (branch,) = Scoresheet(contest), contest.evaluator(), contest.branches
    folds = [str(fold) for fold in range(len(contest.splits))]
    with TemporaryDirectory() as folder:
        scenario = Scenario(
            search_space(branch, contest.seed),
            deterministic=True,
            instances=folds,
            instance_features={fold: [float(fold)] for fold in folds},
            n_trials=10**6,
            seed=contest.seed,
            output_directory=Path(folder),
        )
        facade = AlgorithmConfigurationFacade
        racing = facade.get_intensifier(scenario, max_config_calls=len(folds))
        smac, trials = facade(scenario, None, intensifier=racing, logging_level=False), {}
        while True:
            asked = smac.ask()
            point = tuple(float(asked.config[name]) for name in branch.dimensions)
            trial = trials.setdefault(point, Trial(0, point))
            if not sheet.add(trial, evaluate(Pull(0, point, int(asked.instance)))):
                return sheet.close()
            loss = as_loss(trial.scores[-1], contest.scoring)
            smac.tell(asked, TrialValue(loss if math.isfinite(loss) else math.inf), save=False)
