"""Search, look, widen a range and go on. Then retune on new data from what was learnt."""

from scipy.stats import loguniform
from sklearn.datasets import load_diabetes
from sklearn.svm import SVR

from banditune import BanditSearchCV

X, y = load_diabetes(return_X_y=True)
space = {"C": loguniform(0.1, 3), "gamma": loguniform(0.1, 100)}

search = BanditSearchCV(SVR(), space, max_fits=30, warm_start=True, random_state=0)
search.fit(X[:300], y[:300])
print(search.leaderboard(top=3))

# The winner lies at the top of its range. The first 30 fits are kept, and count towards the cap.
space = space | {"C": loguniform(0.1, 1000)}
search.set_params(param_distributions=space, max_fits=70).fit(X[:300], y[:300])
print(search.best_params_, search.best_score_)

later = BanditSearchCV(SVR(), space, start_from=search, patience=5, random_state=0).fit(X, y)
print(later.best_params_, later.stop_reason_, later.n_fits_)
