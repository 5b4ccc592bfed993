"""Pruned TPE with what banditune has besides its scheduler: its starts, and a cached pipeline."""

from dataclasses import fields, replace
from itertools import zip_longest

from optuna.trial import TrialState

from banditune.comparison.tpe import TPE
from banditune.comparison.trials import run_trials
from banditune.space.optuna import OptunaSpace


class StartedTPE(TPE):
    """Tries each family's first start, then each one's second, and so on."""

    def __init__(self, contest):
        super().__init__(contest, pruned=True)
        # These take the place of the defaults, which `TPE` has queued.
        for _ in contest.branches:
            self.study.tell(self.study.ask(), state=TrialState.FAIL)
        space = OptunaSpace(contest.branches)
        starts = [region.hints.starts for region in contest.evaluator().regions()]
        for turn in zip_longest(*starts):
            for index, point in enumerate(turn):
                if point is not None:
                    codes = dict(zip(contest.branches[index].dimensions, point, strict=True))
                    self.study.enqueue_trial(space.params(index, codes))


def run_control(contest):
    class Cached(type(contest)):
        def evaluator(self):
            return replace(super().evaluator(), share=True)

    cached = Cached(**{field.name: getattr(contest, field.name) for field in fields(contest)})
    return run_trials(StartedTPE, cached, killable=False)
