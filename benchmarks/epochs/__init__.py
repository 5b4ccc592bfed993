"""`tune` against Optuna, in epochs spent on real training loops."""
