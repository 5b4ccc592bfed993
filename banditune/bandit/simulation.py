"""Play a policy against simulated arms, with all the runs as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from banditune.beliefs.checks import Seed, as_generator, check_count
from banditune.beliefs.learner import Learner
from banditune.policies import Policy, as_policy
from banditune.policies.pairing import belief_for, checked_choice
from banditune.policies.picking import largest
from banditune.support.arrays import Floats
from banditune.testbeds import Distributions, Environment, gaussian_testbed

__all__ = ["SimulationResult", "gaussian_testbed", "simulate"]


@dataclass(frozen=True, eq=False, repr=False)
class SimulationResult:
    """Curves of shape (n_steps,), each a mean over the runs.

    Each curve has a standard error under its name plus ``_se``, which is NaN for a single run.

    Attributes
    ----------
    mean_reward : ndarray
        The reward at each step.
    optimal_share : ndarray
        The share of runs that pulled an arm with the highest true mean.
    regret_per_pull : ndarray
        The highest true mean minus that of the arm pulled.
    regret : ndarray
        The running total of `regret_per_pull`.
    label : str
        The policy, and the belief if one was given.
    n_runs : int
    """

    mean_reward: Floats
    optimal_share: Floats
    regret_per_pull: Floats
    regret: Floats
    mean_reward_se: Floats
    optimal_share_se: Floats
    regret_per_pull_se: Floats
    regret_se: Floats
    label: str
    n_runs: int

    def __repr__(self) -> str:
        return (
            f"<SimulationResult: {self.label}, regret {self.regret[-1]:.4g} ± "
            f"{self.regret_se[-1]:.2g} after {len(self.regret)} steps, {self.n_runs} runs>"
        )


def simulate(
    policy: str | Policy,
    arms: Environment | Sequence[Any] | Mapping[Any, Any],
    n_steps: int = 1000,
    n_runs: int = 2000,
    random_state: Seed = None,
    *,
    belief: Learner | None = None,
) -> SimulationResult:
    """Measure a policy over many independent runs.

    Parameters
    ----------
    policy : str or policy
        One of ``banditune.policies.NAMES``, or a policy object, which is copied.
    arms : list or dict of SciPy frozen distributions, or testbed
        See `gaussian_testbed`, and `banditune.testbeds.Environment` for arms of your own.
    n_steps : int, default=1000
        Pulls in each run.
    n_runs : int, default=2000
    random_state : int, Generator or RandomState, optional
        With the same seed, every policy meets the same true values and contexts.
    belief : object from `banditune.beliefs`, optional
        The default is `RunningMean`, or `Linear` if the arms give contexts. A belief that is not
        contextual ignores them.

    Returns
    -------
    SimulationResult

    Examples
    --------
    >>> from scipy.stats import bernoulli
    >>> result = simulate("thompson", [bernoulli(0.1), bernoulli(0.4)], 300, 100, random_state=0)
    >>> bool(result.optimal_share[-1] > 0.9)
    True
    """
    check_count("n_steps", n_steps)
    check_count("n_runs", n_runs)
    policy = as_policy(policy)
    label = repr(policy) if belief is None else f"{policy!r} with {belief!r}"
    testbed = arms if isinstance(arms, Environment) else Distributions(arms)
    rng = as_generator(random_state)
    # The arms get a stream of their own, which the policy's use of chance cannot shift.
    turns = testbed.turns(n_runs, np.random.default_rng(rng.integers(2**63)))
    first = next(turns)
    belief = belief_for(policy, belief, has_context=first.context is not None)
    if belief.contextual and first.context is None:
        raise ValueError(
            f"{belief!r} needs contexts, which these arms do not give. Use another belief, or "
            "gaussian_testbed(n_features=...)."
        )
    names = testbed.names if isinstance(testbed, Distributions) else range(first.means.shape[-1])
    belief = belief.start(names, n_runs)

    runs, regret = np.arange(n_runs), np.zeros(n_runs)
    curves, variances = np.full((2, 4, n_steps), np.nan)
    for step, turn in enumerate(islice(chain([first], turns), n_steps)):
        if turn.context is not None:
            belief.observe(turn.context)
        index = checked_choice(policy, belief, rng)
        reward = turn.pull(index)
        belief.check(index, reward)
        belief.update(index, reward)
        if hasattr(policy, "learn"):
            policy.learn(belief, index, reward)

        gap = largest(turn.means)[:, 0] - turn.means[runs, index]
        regret += gap
        outcomes = np.array([reward, gap == 0, gap, regret])
        curves[:, step] = outcomes.mean(axis=1)
        if n_runs > 1:
            variances[:, step] = outcomes.var(axis=1, ddof=1)
    columns: list[Any] = [*curves, *np.sqrt(variances / n_runs), label, n_runs]
    return SimulationResult(*columns)
