"""Decides which fit to pay for next. Knows nothing of scikit-learn."""
