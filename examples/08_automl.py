"""Share five seconds among the portfolio's families on a raw frame, and see where they went."""

import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from banditune import BanditSearchCV, portfolio

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X["sex"] = X["sex"].map({1: "first group", 2: "second group"})
X, X_test, y, y_test = train_test_split(X, y, random_state=0)

search = BanditSearchCV(portfolio("regression"), time_budget=5, n_jobs=2, random_state=0).fit(X, y)

print(pd.DataFrame(search.allocation_).T.round(3))
print(search.leaderboard())
print(f"{search.best_name_} wins, with an R² of {search.score(X_test, y_test):.3f} on unseen rows")
