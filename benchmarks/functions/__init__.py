"""`tune` against Optuna, in calls of a plain function."""
