"""Swap GridSearchCV for BanditSearchCV on handwritten digits, and count the fits saved."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from banditune import BanditSearchCV

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
grid = {"C": np.logspace(-1, 3, 8).tolist(), "gamma": np.logspace(-5, -2, 8).tolist()}

search = BanditSearchCV(SVC(), grid, n_jobs=2, random_state=0, verbose=1).fit(X, y)

print(f"{search.n_fits_} fits, where a grid search takes {8 * 8 * search.n_splits_}")
print(f"cross-validated {search.best_score_:.3f}, held out {search.score(X_test, y_test):.3f}")
print(search.best_estimator_)
