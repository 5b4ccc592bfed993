"""Cross-validation of scikit-learn estimators, with all the work that its fits can share."""
