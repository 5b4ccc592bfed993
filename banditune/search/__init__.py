"""`BanditSearchCV`, its wiring and its results."""

from banditune.search.estimator import BanditSearchCV

__all__ = ["BanditSearchCV"]
