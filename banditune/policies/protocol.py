"""What a policy must provide."""

from typing import Protocol

import numpy as np

from banditune.beliefs.protocol import Belief, Index


class Policy(Protocol):
    """A rule that reads a belief and picks an arm.

    Only `choose` is required. A policy may also have:

    - ``learn(belief, index, reward)``, called after each reward, if it keeps state. Key that state
      by ``belief.arms``. Callers work on a deep copy, so the object a user passes never changes.
    - ``exhaustive = True``, if it ignores the rewards. A search then gives every arm every fold.

    Examples
    --------
    >>> from banditune import Bandit
    >>> class OneSigma:
    ...     def choose(self, belief, rng):
    ...         return (belief.mean + belief.spread).argmax(axis=-1)
    >>> Bandit(["a", "b"], policy=OneSigma(), random_state=0).ask()
    'a'
    """

    def choose(self, belief: Belief, rng: np.random.Generator) -> Index:
        """Return a position on the last axis of the belief's arrays, one for each run."""
