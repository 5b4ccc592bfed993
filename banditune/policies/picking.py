"""Steps that several policies share, for one bandit or for many runs at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from banditune.beliefs.protocol import Belief, Index
from banditune.support.arrays import Floats, Mask

# Values this close, in units of the noise, are tied. Rounding differs when the rewards are
# rescaled, and it must not settle a choice.
TIE_WIDTH = 1e-9


def pick_among(allowed: Mask, rng: np.random.Generator) -> Index:
    """Return the position of a random true entry in each row."""
    if allowed.ndim == 1:
        options = allowed.nonzero()[0]
        return int(options[0 if len(options) == 1 else int(rng.random() * len(options))])
    index = allowed.argmax(axis=-1)
    # Most rows have one option, and random numbers are the costly part.
    if np.count_nonzero(allowed) > index.size:
        tied = allowed.sum(axis=-1) > 1
        rows = allowed[tied]
        index[tied] = np.where(rows, rng.random(rows.shape), -1.0).argmax(axis=-1)
    return index


def largest(values: NDArray[Any]) -> Any:
    """Return each row's largest value, shaped to broadcast against the rows."""
    if values.ndim == 1:
        return values[values.argmax()]
    # On short rows this is faster than `max`.
    return np.take_along_axis(values, values.argmax(axis=-1)[..., None], axis=-1)


def leaders(values: Floats, belief: Belief) -> Mask:
    """Mark the largest values in each row, which are in the units of the rewards."""
    return values >= largest(values) - TIE_WIDTH * belief.scale


def pick_leader(values: Floats, belief: Belief, rng: np.random.Generator) -> Index:
    """Return the position of a random one of the `leaders` in each row."""
    if values.ndim == 1 and isinstance(scale := belief.scale, float):
        # Ties are rare, and a look at the runner-up is the quickest way to rule one out.
        best, rest = int(values.argmax()), values.astype(float)
        rest[best] = -np.inf
        if rest.item(rest.argmax()) < values.item(best) - TIE_WIDTH * scale:
            return best
    return pick_among(leaders(values, belief), rng)
