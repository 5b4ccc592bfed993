"""`BanditSearchCV`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from numbers import Integral
from os import PathLike
from time import monotonic
from typing import Any, Self

import numpy as np
from sklearn.callback import CallbackSupportMixin, with_callbacks

from banditune.estimators import auto_space
from banditune.objectives.cv.evaluation import CrossValidation
from banditune.objectives.cv.problem import Problem, fit_model, prepare
from banditune.objectives.cv.scorer_check import ScorerCheck
from banditune.objectives.cv.scoring import SINGLE, is_multimetric, named_scorers, steering_metric
from banditune.policies import Policy, as_policy
from banditune.reports import Reporting
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.session import Session
from banditune.scheduling.settings import Settings
from banditune.search.callbacks import Tasks
from banditune.search.delegation import Delegating
from banditune.search.few_rows import for_few_rows
from banditune.search.notices import (
    require_winner,
    warn_of_budget,
    warn_of_failures,
    warn_of_unfinished,
)
from banditune.search.options import Options
from banditune.search.predictions import KeepsPredictions
from banditune.search.results import Results
from banditune.search.session import open_session
from banditune.search.warm import Memory
from banditune.space.families import read_branches
from banditune.support.warning import warn


class BanditSearchCV(Reporting, KeepsPredictions, CallbackSupportMixin, Delegating):
    """Choose among models and hyperparameters, spending cross-validation fits where they count.

    Each candidate is an arm, and one pull fits it on one fold. Arms that cannot catch the leader
    are paused; new arms are proposed from the scores so far. The winner is scored on every fold.

    With no cap, each listed estimator and each point of grids of up to 10,000 arms in all gets a
    pull, and the search ends when more fits are unlikely to change the winner. A continuous space
    or a larger grid gets 200 fits, or 10 for each split if that is more.

    Parameters
    ----------
    estimators : estimator, list or dict
        One estimator; a list of estimators and ``(estimator, space)`` pairs; or a dict that names
        them. A space is a dict, or a list of dicts, from parameter names to lists, SciPy frozen
        distributions or Optuna distributions.
    param_distributions : dict, list of dicts or "auto", default=None
        The space of a single estimator. ``"auto"`` gives a built-in space to each estimator that
        has one and brings none of its own.
    estimator, param_grid
        scikit-learn's spellings of those two. Nested names take either, as in ``estimator__C``.
    policy : str or Policy, default="thompson"
        Picks the family, a new arm or an old one, and which: ``"thompson"``, ``"ucb"``,
        ``"successive_epsilon_greedy"``, ``"epsilon_greedy"``, ``"greedy"``, ``"softmax"``, or an
        object. ``"uniform"`` gives every arm every fold, as grid search does.
    n_iter : int, default=None
        The most arms to try. They then race to the end.
    max_fits : int, default=None
        The most fits to spend, the winner's folds included and the refit aside.
    time_budget : float, default=None
        The most seconds to search for; the refit comes on top. Overrun only to finish a first arm.
    patience : int, default=None
        No arm is proposed after this many in a row have gained no more than the noise.
    start_from : dict, list of dicts, fitted search or optuna.Study, default=None
        Settings to try first; with several families, ``{"name": settings}``. Of a search or a
        study, these are the best three that lie in the space. Their old scores are not used.
    constraint : callable, default=None
        Gets an arm's parameters. If it returns false, the arm is never fitted or listed.
    warm_start : bool, default=False
        Whether `fit` keeps the pulls of the last one that still hold. The caps are then totals.
    scoring : str, callable, list or dict, default=None
        As in scikit-learn. Of several metrics, the one that `refit` names steers, else the first.
    cv : int, splitter, iterable or "auto", default=None
        As in scikit-learn. The splits are drawn once, for all arms. ``"auto"`` shuffles, and takes
        repeated folds on few rows and one hold-out on very many, respecting classes and ``groups``.
        Under `time_budget` on fewer than 1,000 rows, it also sets a `patience` if you gave none.
    refit : bool, str or callable, default=True
        Whether to fit the winner on all the data. A callable gets `cv_results_` and returns the
        winner's row; if that arm is unfinished, it is finished.
    n_jobs : int, default=None
        The number of workers, as in joblib; ``joblib.parallel_config`` is honoured.
    pre_dispatch : int or str, default="2*n_jobs"
        As in scikit-learn, the most fits sent to the workers. None gets more than one at a time.
    random_state : int, RandomState or Generator, default=None
        Seeds the search, not the estimators or the splitter. Without `time_budget` and
        `fit_timeout`, the same seed gives the same result at any `n_jobs`. With no seed and no
        `journal`, results are used as they arrive, and quick arms are preferred.
    error_score : float or "raise", default=np.nan
        The score shown for a failed fit. An arm that fails or scores NaN never wins.
    return_train_score : bool, default=False
        Whether `cv_results_` includes scores on the training rows.
    keep_predictions : bool, default=False
        Whether to keep what the scorer saw, for `oof_predictions` and `corrected_score_`.
    early_stopping_rounds : int, default=None
        Stops LightGBM, XGBoost, CatBoost and histogram boosting, also in a pipeline, once this many
        rounds have not lowered their own loss on a tenth of the training fold: its tail for time
        splits, whole groups for group splits. More rounds are kept if `scoring` gains from them, up
        to their own number. The refit uses all rows, and the winner's ``mean_rounds``.
    fit_timeout : float, default=None
        The seconds after which a fit is ended, which fails its arm.
    journal : path, default=None
        A folder in which each pull is saved at once. The same call again resumes from it;
        to that end, a splitter that shuffles without a seed is given a fixed one.
    callback : callable, default=None
        Gets each new row of `history_`. Returning True stops the search, once one arm is finished.
    verbose : int, default=0
        1 shows a progress bar, or in a log a few lines. 2 adds each pull, with its parameters.

    Attributes
    ----------
    best_estimator_, best_params_, best_index_, scorer_, multimetric_, refit_time_
        As in scikit-learn.
    best_score_ : float
        The winner's mean over all folds. As the best of many, it is optimistic.
    corrected_score_ : float
        With `keep_predictions`, an estimate of the winner's score on new data, with the luck of
        selection taken out.
    best_name_ : str
        The winner's family. An unnamed pipeline is called after the winner's own last step.
    cv_results_ : dict of arrays of shape (n_arms,)
        scikit-learn's columns, plus ``estimator`` (the family) and ``n_folds`` (folds scored). An
        unfinished arm's mean is an estimate, corrected for the difficulty of its folds. Finished
        arms rank first, then unfinished, then failed.
    history_ : list of dict
        One row a pull: ``arm``, ``fold``, ``score``, ``fit_time``, ``elapsed``, ``error``,
        ``fit`` (the number of the fit that gave it) and ``reason`` (the rule that ordered it).
    n_fits_, n_splits_ : int
        Fits spent, and folds. One fit may score several arms. Fits that idle workers ran ahead in
        vain are not counted.
    cv_ : splitter
        What drew the splits.
    allocation_ : dict of str to dict
        For each family, its ``arms``, ``fits``, ``seconds`` and ``best_score``.
    stop_reason_ : str
        ``"settled"``, ``"exhausted"``, ``"n_iter"``, ``"max_fits"``, ``"time_budget"``,
        ``"patience"``, ``"callback"`` or ``"interrupted"``.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.svm import SVC
    >>> grid = {"C": [0.01, 0.1, 1, 10], "gamma": [1e-5, 1e-4, 1e-3, 1e-2]}
    >>> search = BanditSearchCV(SVC(), grid, random_state=0).fit(*load_digits(return_X_y=True))
    >>> search.best_params_["gamma"], search.n_fits_ < 16 * 5
    (0.001, True)
    """

    # A benchmark's subclass may replace these.
    _settings = Settings()
    _memory = Memory()
    # The callback mixin has a router of its own, which would hide this one.
    get_metadata_routing = Delegating.get_metadata_routing

    def __init__(
        self,
        estimators: Any = None,
        param_distributions: Any = None,
        *,
        estimator: Any = None,
        param_grid: Any = None,
        policy: str | Policy = "thompson",
        n_iter: int | None = None,
        max_fits: int | None = None,
        time_budget: float | None = None,
        patience: int | None = None,
        start_from: Any = None,
        constraint: Callable[[dict[str, Any]], Any] | None = None,
        warm_start: bool = False,
        scoring: Any = None,
        cv: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        n_jobs: int | None = None,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        keep_predictions: bool = False,
        early_stopping_rounds: int | None = None,
        fit_timeout: float | None = None,
        journal: str | PathLike[str] | None = None,
        callback: Callable[[dict[str, Any]], Any] | None = None,
        verbose: int = 0,
    ) -> None:
        # Setting one spelling as an attribute would replace the other.
        self.__dict__.update(estimators=estimators, param_distributions=param_distributions)
        self.__dict__.update(estimator=estimator, param_grid=param_grid)
        self.policy = policy
        self.n_iter = n_iter
        self.max_fits = max_fits
        self.time_budget = time_budget
        self.patience = patience
        self.start_from = start_from
        self.constraint = constraint
        self.warm_start = warm_start
        self.scoring = scoring
        self.cv = cv
        self.refit = refit
        self.n_jobs = n_jobs
        self.pre_dispatch = pre_dispatch
        self.random_state = random_state
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.keep_predictions = keep_predictions
        self.early_stopping_rounds = early_stopping_rounds
        self.fit_timeout = fit_timeout
        self.journal = journal
        self.callback = callback
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, then fit the winner on all the data.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Anything that the estimators take; it reaches them unconverted.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        **params
            ``groups`` goes to the splitter, ``sample_weight`` to each family's final step and the
            scorer, and the rest to the estimators' ``fit``; or as routed, if routing is on.
        """
        began = monotonic()
        options = self._checked_options()
        branches = read_branches(self.estimators, self.param_distributions, auto_space)
        memory = (self._memory if self.warm_start else Memory()).on(X, y, sorted(params.items()))
        problem = prepare(
            branches,
            X,
            y,
            params,
            cv=options.repeatable(self.cv),
            scoring=self.scoring,
            refit=self.refit,
            patience=self.early_stopping_rounds,
            caps=options.caps_for_splits(),
            drawn=memory.splits_of(self.cv),
        )
        strict, picks = self.error_score == "raise", callable(self.refit)
        objective = CrossValidation(
            problem,
            strict=strict,
            train_scores=self.return_train_score,
            keeps_predictions=self.keep_predictions,
        )
        settings = self._settings
        if isinstance(self.cv, str):
            options, settings = for_few_rows(objective, options, settings)
        past = memory.recall(problem, bool(self.return_train_score))
        with (
            open_session(objective, options, settings, began, past=past, picks=picks) as session,
            self._remembering(memory, problem, session),
            self._keeping(objective, session),
        ):
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
            tasks = Tasks(self, X, y, params, refit=bool(self.refit))
            session.on_pull.append(ScorerCheck(problem))
            try:
                with tasks.searching(session, problem.folds):
                    session.run()
            finally:
                self.stop_reason_ = session.stop_reason
                table = self._publish(problem, session.ledger)
            require_winner(table, self.stop_reason_)
            if callable(self.refit):
                table = self._let_refit_choose(self.refit, problem, session, table)
        warn_of_failures(table)
        warn_of_unfinished(session.ledger, self.stop_reason_)
        warn_of_budget(table.untried(), self.stop_reason_, self.time_budget, session.overrun)
        if self.refit:
            self._refit(problem, tasks)
        tasks.end()
        return self

    def _checked_options(self) -> Options:
        self._check_spellings()
        if not (isinstance(self.refit, bool | np.bool_ | str) or callable(self.refit)):
            raise ValueError(f"refit must be a bool, a metric or a callable, got {self.refit!r}.")
        for name in ("warm_start", "keep_predictions", "return_train_score"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be a bool, got {value!r}.")
        given = {field.name: getattr(self, field.name) for field in fields(Options)}
        given["policy"] = as_policy(self.policy)
        return Options(**given)

    @contextmanager
    def _remembering(self, memory: Memory, problem: Problem, session: Session) -> Iterator[None]:
        """Keep a fit's pulls however it ends, and even if `warm_start` is only set afterwards."""
        try:
            yield
        finally:
            memory.note(problem, self.cv, session.entered[session.n_carried :], self)
            self._memory = memory

    def _publish(self, problem: Problem, ledger: Ledger) -> Results:
        """Set every result attribute that the ledger can give so far."""
        table = Results(
            ledger,
            problem.branches,
            np.nan if self.error_score == "raise" else float(self.error_score),
        )
        # A callable scorer reveals its metrics only by being called.
        metrics = next((list(s.test) for s in table.sound_scores()), list(problem.scoring.scorers))
        self._metric = steering_metric(metrics, self.refit)
        self.multimetric_ = is_multimetric(self.scoring) or metrics != [SINGLE]
        self.history_, self.n_fits_, self.n_splits_ = ledger.history, ledger.n_fits, ledger.n_folds
        self.cv_ = problem.splitter
        self.cv_results_ = table.cv_results(
            metrics,
            self._metric,
            train_scores=self.return_train_score,
            rounds=problem.patience is not None,
        )
        self._arms, self._test_ratio = table.points, problem.folds.test_ratio
        rank = self.cv_results_[f"rank_test_{self._metric}"]
        self.allocation_ = table.allocation(self.cv_results_[f"mean_test_{self._metric}"], rank)
        if table.finished.any():
            self._crown(problem, int(rank.argmin()))
        return table

    def _crown(self, problem: Problem, row: int) -> None:
        self.best_index_ = row
        self.best_params_ = self.cv_results_["params"][row]
        self.best_score_ = self.cv_results_[f"mean_test_{self._metric}"][row]
        self.best_name_ = self.cv_results_["estimator"][row]
        branch, families = self._arms[row][0], dict.fromkeys(b.family for b in problem.branches)
        self._family_index = list(families).index(branch.family)
        scorers = named_scorers(branch.typical, self.scoring)
        self.scorer_ = scorers if is_multimetric(self.scoring) else scorers[SINGLE]

    def _let_refit_choose(
        self, choose: Callable[..., Any], problem: Problem, session: Session, table: Results
    ) -> Results:
        """Finish the arm that the user's function picks, asking again if it then fails."""
        while True:
            row = choose(self.cv_results_)
            if not isinstance(row, Integral):
                raise TypeError(
                    f"refit must return a row of cv_results_ as an integer, got {row!r}."
                )
            if not 0 <= (row := int(row)) < len(table.arms):
                raise IndexError(f"refit returned {row}, out of range for {len(table.arms)} rows.")
            owed = self.n_splits_ - self.cv_results_["n_folds"][row]
            if table.failed[row] or (owed and self.n_fits_ + owed > (self.max_fits or np.inf)):
                why = "failed" if table.failed[row] else "max_fits leaves no room to finish"
                warn(f"refit picked row {row}, an arm that {why}, so the best-ranked arm wins.")
                return table
            if not table.finished[row]:
                session.finish(table.arms[row])
                table = self._publish(problem, session.ledger)
            if table.finished[row]:
                self._crown(problem, row)
                return table

    def _refit(self, problem: Problem, tasks: Tasks) -> None:
        branch, point = self._arms[self.best_index_]
        model, folds = branch.build(point), problem.folds
        if problem.patience and (rounds := self.cv_results_["mean_rounds"][self.best_index_]) > 0:
            problem.fix_rounds(branch.family, model, round(rounds))
        with tasks.refitting(model):
            start = monotonic()
            fit_model(model, folds.X, folds.y, problem.params_for(branch.family, model))
            self.refit_time_ = monotonic() - start
        self.best_estimator_ = model
