"""Go from a raw frame to an ensemble in five seconds, and see what it is made of."""

import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

from banditune import BanditAutoRegressor

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X["sex"] = X["sex"].map({1: "first group", 2: "second group"})
X["patient_id"] = range(1000, 1000 + len(X))
X, X_test, y, y_test = train_test_split(X, y, random_state=0)

model = BanditAutoRegressor(time_budget=5, random_state=0).fit(X, y)

print(model.columns_)
print(pd.DataFrame(model.search_.allocation_).T.round(2))
print(pd.DataFrame(model.ensemble_)[["weight", "estimator"]].round(2))
error = root_mean_squared_error(y_test, model.predict(X_test))
print(f"RMSE: {-model.expected_score_:.1f} expected, {error:.1f} on unseen rows")
