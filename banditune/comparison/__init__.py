"""Search strategies side by side, on the same space, folds, cores and budget."""

from banditune.comparison.repeats import compare
from banditune.comparison.result import Comparison

__all__ = ["Comparison", "compare"]
