"""The search inside an automatic estimator, and the refits that follow it."""

import math
import pickle
from contextlib import closing
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from banditune.automl.blending import Blend
from banditune.automl.decided import Decided
from banditune.automl.planning import EnsemblePlanner
from banditune.automl.training import MODEL, Member, Refit, Training
from banditune.estimators.adapter import copy_with
from banditune.objectives.cv.keeping import kept_by
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.loop import Loop
from banditune.scheduling.pulls import Outcome
from banditune.search import BanditSearchCV
from banditune.search.notices import require_winner, warn_of_failures
from banditune.search.options import Options
from banditune.search.predictions import Bound, restore
from banditune.search.session import hire, open_session
from banditune.support.arrays import Ints
from banditune.support.warning import warn
from banditune.tables.reading import TableReader

# A worker may take this long to start.
START_SECONDS = 2
# What is left to do after the refits takes this long.
LAST_SECONDS = 0.15
# A refit may take this much longer than its folds suggest.
SLACK = 1.2


class EnsembleSearch(BanditSearchCV):
    """A search that finishes the arms that add to an ensemble, and not only the best one."""

    def _run(
        self,
        objective: Training,
        options: Options,
        began: float,
        rows: Ints,
        n_rows: int,
        *,
        single: bool,
    ) -> tuple[Blend, dict[int, Member], float]:
        """Return the ensemble and its fitted members, by row of results, and its expected score.

        `rows` says where each of the objective's rows stood among the user's `n_rows`.
        """
        problem, planners = objective.problem, list[EnsemblePlanner]()

        def plan(*arguments: Any) -> EnsemblePlanner:
            planners.append(EnsemblePlanner(*arguments, objective=objective, single=single))
            return planners[0]

        with open_session(
            objective, options, self._settings, began, picks=False, planning=plan
        ) as loop:
            [planner], ledger = planners, loop.budget.ledger
            loop.on_pull.append(Bound(ledger, partial(_member_arms, planner, ledger)))
            loop.on_wait.append(_Lookout(loop, options.time_budget))
            self.stop_reason_ = "interrupted"
            try:
                self.stop_reason_ = loop.run()
            finally:
                loop.salvage()
                table = self._publish(problem, ledger)
                if ledger.finished and self.stop_reason_ != "interrupted":
                    # Scores are of models without their rule, so they cannot pick the only one.
                    if single and objective.metric.has_rule and planner.pool.weights:
                        [arm] = planner.pool.weights
                        self._crown(problem, ledger.rows[arm])
                    restore(objective, ledger, int(table.arms[self.best_index_]))
                tests = [rows[test] for _, test in problem.folds.splits]
                self._publish_predictions(ledger, tests, n_rows, are_labels=False)
        require_winner(table, self.stop_reason_)
        warn_of_failures(table)
        winner = int(table.arms[self.best_index_])
        pool = planner.pool
        weights = {winner: 1.0} if single or not pool.weights else pool.weights
        expected = pool.expected_score({int(c) for c in ledger.curves if planner.is_opener(c)})
        self._best_blend = pool.blend({winner: 1.0})
        deadline = (
            began + (options.time_budget or math.inf) - planner.loading_seconds - LAST_SECONDS
        )
        arms = [*sorted(weights, key=lambda arm: -weights[arm]), *{winner} - set(weights)]
        members = _Refits(objective, planner, ledger).run(arms, options, deadline)
        weights = {arm: weights[arm] for arm in members if arm in weights}
        blend = self._best_blend if list(weights) == [winner] else pool.blend(weights)
        by_row = {ledger.rows[arm]: weight for arm, weight in blend.weights.items()}
        self.predictions_.saved = {self.best_index_, *by_row}
        return (
            replace(blend, weights=by_row),
            {ledger.rows[a]: m for a, m in members.items()},
            expected,
        )

    def _as_estimator(self, member: Member, reader: TableReader, objective: Training) -> Any:
        """Return the winner's member as a model that takes the raw table, with its own rule."""
        model, target = member.model, objective.target
        if objective.is_built_in:
            model = copy_with(model, classes_=target.classes)
            model = Pipeline([("read", reader), ("encode", member.encoder), ("model", model)])
        if target.classes is None and not objective.metric.has_rule:
            return model
        return Decided(model, self._best_blend, target, is_built_in=objective.is_built_in)


def _member_arms(planner: EnsemblePlanner, ledger: Ledger) -> list[int]:
    return [a for arm in planner.pool.weights for a in ledger.curves[ledger.curve.values[arm]]]


class _Lookout:
    """Warns once, as soon as it shows that no arm can be finished in the time."""

    def __init__(self, loop: Loop, seconds: float | None) -> None:
        self._budget, self._seconds = loop.budget, seconds or math.inf

    def __call__(self) -> None:
        budget, ledger = self._budget, self._budget.ledger
        is_rescuing = bool(ledger.history) and ledger.history[-1]["reason"] == "rescue"
        has_untried = not (ledger.spent_seconds + ledger.in_flight).all()
        if ledger.finished or (has_untried and budget.seconds_left > 0 and not is_rescuing):
            return
        turns = np.ceil((ledger.n_folds - ledger.played.values) / budget.workers)
        # A first fit that is still running takes at least as long as it has so far.
        end = (budget.clock() - START_SECONDS) * math.ceil(ledger.n_folds / budget.workers)
        if (scored := (ledger.played.values > 0) & ~ledger.failed.values).any():
            end = budget.clock() + (turns * ledger.cost.values)[scored].min()
        if end > self._seconds + max(1, 0.05 * self._seconds):
            warn(
                f"time_budget={self._seconds:g} is too short: validating one model looks set to "
                f"take over {end:.0f} s. The fit goes on until one is done. Allow more time, or "
                "use fewer splits or quicker families."
            )
            self._seconds = math.inf


class _Refits:
    """Fits arms on all the rows. Where time runs out, an arm's model from its first fold serves."""

    def __init__(self, objective: Training, planner: EnsemblePlanner, ledger: Ledger) -> None:
        self._objective, self._planner, self._ledger = objective, planner, ledger

    def run(self, arms: list[int], options: Options, deadline: float) -> dict[int, Member]:
        """Return a model for the first arm, and for all others for which one can be had."""
        members: dict[int, Member] = {}
        waiting = [arm for arm in arms if self._planner.refits or not self._stand_in(arm)]
        if waiting:
            with closing(hire(self._objective, options)) as workers:
                self._refit(workers, waiting, members, deadline)
        for arm in set(arms) - set(members):
            if pickled := self._stand_in(arm):
                members[arm] = pickle.loads(pickled)
        if arms[0] not in members:
            score = self._objective(self._pull(arms[0])).scores[0]
            if not isinstance(score.kept, Member):
                raise ValueError(f"The best model failed on all the rows:\n{score.error}")
            members[arms[0]] = score.kept
        return {arm: members[arm] for arm in arms if arm in members}

    def _refit(
        self, workers: Any, waiting: list[int], members: dict[int, Member], deadline: float
    ) -> None:
        running = 0
        while (waiting or running) and (left := deadline - monotonic()) > 0:
            if waiting and running < workers.size:
                effort = self._effort(waiting, left, workers.size)
                if self._planner.refit_cost(arm := waiting.pop(0)) < 1.2 * left:
                    workers.submit(arm, self._pull(arm, effort))
                    running += 1
                continue
            for arm, outcome in workers.collect(min(left, Loop.TICK)):
                running -= 1
                if isinstance(outcome, Outcome) and isinstance(outcome.scores[0].kept, Member):
                    members[arm] = outcome.scores[0].kept

    def _effort(self, arms: list[int], seconds: float, workers: int) -> float:
        """Return the first arm's effort, if all that can use more are to get the same."""
        costs = np.array([SLACK * self._planner.refit_cost(arm) for arm in arms])
        most = np.array([self._planner.most_effort(arm) for arm in arms])
        efforts = np.linspace(1, most[0], 30)
        needed = np.minimum(efforts[:, None], most) * costs
        fits = (needed.sum(axis=1) <= seconds * workers) & (needed[:, 0] <= seconds)
        return float(efforts[fits].max(initial=1))

    def _pull(self, arm: int, effort: float = 1.0) -> Refit:
        return Refit(int(self._ledger.branch.values[arm]), self._ledger.points[arm], effort=effort)

    def _stand_in(self, arm: int) -> bytes | None:
        ledger = self._ledger
        scores = (
            s for a in ledger.curves[ledger.curve.values[arm]] for s in ledger.scores[a].values()
        )
        return next(filter(None, (kept_by(score).get(MODEL) for score in scores)), None)
