"""The search inside an automatic estimator, and the refits that follow it."""

import math
import pickle
from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.pipeline import Pipeline

from banditune.automl.blending import Blend
from banditune.automl.decided import Decided
from banditune.automl.ensemble import BestEnsemble
from banditune.automl.pool import Pool
from banditune.automl.settings import EnsembleSettings
from banditune.automl.training import MODEL, Member, Refit, Training
from banditune.estimators.adapter import copy_with
from banditune.objectives.cv.keeping import kept_by
from banditune.scheduling.budget import Budget
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.session import Session
from banditune.search import BanditSearchCV
from banditune.search.notices import require_winner, warn_of_failures
from banditune.search.options import Options
from banditune.search.predictions import Bound, restore
from banditune.search.session import open_session
from banditune.support.arrays import Ints
from banditune.support.warning import warn
from banditune.tables.reading import TableReader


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
        finishes_all = getattr(options.policy, "exhaustive", False)
        aim = partial(BestEnsemble, objective=objective, single=single, finishes_all=finishes_all)
        with open_session(objective, options, self._settings, began, goal=aim) as session:
            goal: Any = session.planner.goal
            ledger, pool = session.ledger, goal.pool
            self._search(session, objective, pool, rows, n_rows, single=single)
            winner = ledger.by_row[self.best_index_]
            weights = {winner: 1.0} if single or not pool.weights else pool.weights
            expected = pool.expected_score(goal.openers())
            self._best_blend = pool.blend({winner: 1.0})
            arms = [*sorted(weights, key=lambda arm: -weights[arm]), *{winner} - set(weights)]
            members = _fit_members(session, goal, objective, arms)
        weights = {arm: weights[arm] for arm in members if arm in weights}
        blend = self._best_blend if list(weights) == [winner] else pool.blend(weights)
        by_row = {ledger.rows[arm]: weight for arm, weight in blend.weights.items()}
        self.predictions_.saved = {self.best_index_, *by_row}
        members = {ledger.rows[arm]: member for arm, member in members.items()}
        return replace(blend, weights=by_row), members, expected

    def _search(
        self,
        session: Session,
        objective: Training,
        pool: Pool,
        rows: Ints,
        n_rows: int,
        *,
        single: bool,
    ) -> None:
        """Run the session, and publish its results however it ends."""
        problem, ledger = objective.problem, session.ledger
        session.on_pull.append(Bound(ledger, partial(_member_arms, pool, ledger)))
        session.on_wait.append(_Lookout(session.budget))
        try:
            session.run()
        finally:
            self.stop_reason_ = session.stop_reason
            results = self._publish(problem, ledger)
            if ledger.finished and self.stop_reason_ != "interrupted":
                # Scores are of models without their rule, so they cannot pick the only one.
                if single and objective.metric.has_rule and pool.weights:
                    self._crown(problem, ledger.rows[next(iter(pool.weights))])
                restore(objective, ledger, ledger.by_row[self.best_index_])
            tests = [rows[test] for _, test in problem.folds.splits]
            self._publish_predictions(ledger, tests, n_rows, are_labels=False)
        require_winner(results, self.stop_reason_)
        warn_of_failures(results)

    def _as_estimator(self, member: Member, reader: TableReader, objective: Training) -> Any:
        """Return the winner's member as a model that takes the raw table, with its own rule."""
        model, target = member.model, objective.target
        if objective.is_built_in:
            model = copy_with(model, classes_=target.classes)
            model = Pipeline([("read", reader), ("encode", member.encoder), ("model", model)])
        if target.classes is None and not objective.metric.has_rule:
            return model
        return Decided(model, self._best_blend, target, is_built_in=objective.is_built_in)


def _member_arms(pool: Pool, ledger: Ledger) -> list[int]:
    return [a for arm in pool.weights for a in ledger.curves[ledger.curve.values[arm]]]


class _Lookout:
    """Warns once, as soon as it shows that no arm can be finished in the time."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._seconds = budget, budget.seconds

    def __call__(self) -> None:
        budget, ledger = self._budget, self._budget.ledger
        is_rescuing = bool(ledger.history) and ledger.history[-1]["reason"] == "rescue"
        has_untried = not (ledger.spent_seconds + ledger.in_flight).all()
        if ledger.finished or (has_untried and budget.seconds_left > 0 and not is_rescuing):
            return
        turns = budget.turns(ledger.n_folds - ledger.played.values)
        # A first fit that is still running takes at least as long as it has so far.
        end = (budget.clock() - 2 * budget.settings.restart_seconds) * budget.turns(ledger.n_folds)
        if (scored := (ledger.played.values > 0) & ~ledger.failed.values).any():
            end = budget.clock() + (turns * ledger.cost.values)[scored].min()
        if end > self._seconds + max(1, 0.05 * self._seconds):
            warn(
                f"time_budget={self._seconds:g} is too short: validating one model looks set to "
                f"take over {end:.0f} s. The fit goes on until one is done. Allow more time, or "
                "use fewer splits or quicker families."
            )
            self._seconds = math.inf


def _fit_members(
    session: Session, goal: BestEnsemble, objective: Training, arms: list[int]
) -> dict[int, Member]:
    """Return a model for the first arm, and for all others for which one can be had.

    Each is fitted on all the rows. Where time runs out, its model from the first fold serves.
    """
    ledger, stand_ins = session.ledger, {}
    for arm in arms:
        scores = (
            s for a in ledger.curves[ledger.curve.values[arm]] for s in ledger.scores[a].values()
        )
        stand_ins[arm] = next(filter(None, (kept_by(score).get(MODEL) for score in scores)), None)
    deadline = session.budget.seconds - EnsembleSettings.closing_seconds / 2
    waiting = [arm for arm in arms if goal.refits or not stand_ins[arm]]
    members = {}
    for pull, outcome in session.refit(goal.refit_pulls(waiting, deadline), deadline):
        if isinstance(member := outcome.scores[0].kept, Member) and isinstance(pull, Refit):
            members[pull.arm] = member
    for arm, pickled in stand_ins.items():
        if pickled and arm not in members:
            members[arm] = pickle.loads(pickled)
    if arms[0] not in members:
        [score] = objective(goal.refit_pull(arms[0])).scores
        if not isinstance(score.kept, Member):
            raise ValueError(f"The best model failed on all the rows:\n{score.error}")
        members[arms[0]] = score.kept
    return {arm: members[arm] for arm in arms if arm in members}
