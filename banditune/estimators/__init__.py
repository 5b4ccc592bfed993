"""What is known of each library's estimators, and the registry to which users add their own."""

from banditune.estimators.adapter import Adapter, Sample, Shape
from banditune.estimators.boosting import Booster
from banditune.estimators.registry import auto_space, register

__all__ = ["Adapter", "Booster", "Sample", "Shape", "auto_space", "register"]
