"""Three numbers that stand in for a sample of rewards."""

import math
from typing import Any

import numpy as np

from banditune.support.arrays import Floats

# The number of rewards, their mean, and their scatter: the root of the sum of squares about that
# mean. Roots are kept because the squares of tiny or huge rewards underflow or overflow.
Summary = tuple[Any, Any, Any]


def length(values: Floats) -> float:
    """Return the root of the sum of squares, even where the squares would overflow."""
    unit = float(abs(values).max()) or 1.0
    return unit * float(np.linalg.norm(values / unit))


def summary(rewards: Any) -> Summary:
    """Summarise rewards, exactly even if they are all equal or share a large offset."""
    if len(rewards) == 1:
        return 1, float(rewards[0]), 0.0
    shifted = rewards - rewards[0]
    mean = shifted.mean()
    return len(rewards), float(rewards[0] + mean), length(shifted - mean)


def pooled(old: Summary, new: Summary) -> tuple[Summary, Any]:
    """Return the summary of both samples, and the scatter that the new one adds (Chan's update)."""
    n, gap = old[0] + new[0], new[1] - old[1]
    share = new[0] / n
    added = math.hypot(new[2], gap * (old[0] * share) ** 0.5)
    return (n, old[1] + gap * share, math.hypot(old[2], added)), added
