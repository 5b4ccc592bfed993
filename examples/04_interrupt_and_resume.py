"""A search is interrupted by Ctrl-C, and the same call again picks it up from its journal."""

import signal
import tempfile

from scipy.stats import loguniform
from sklearn.datasets import load_breast_cancer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from banditune import BanditSearchCV

X, y = load_breast_cancer(return_X_y=True)


def make_search(**options):
    model = make_pipeline(StandardScaler(), SVC())
    space = {"svc__C": loguniform(1e-2, 1e3), "svc__gamma": loguniform(1e-4, 1)}
    return BanditSearchCV(model, space, max_fits=50, n_jobs=2, random_state=0, **options)


def press_ctrl_c(row):
    if row["fit"] == 20:
        signal.raise_signal(signal.SIGINT)


# Python ignores Ctrl-C when it is started in the background.
signal.signal(signal.SIGINT, signal.default_int_handler)

with tempfile.TemporaryDirectory() as folder:
    first = make_search(journal=folder, callback=press_ctrl_c)
    try:
        first.fit(X, y)
    except KeyboardInterrupt:
        print(f"Interrupted after {first.n_fits_} fits, which the journal has kept.")

    new_rows = []
    resumed = make_search(journal=folder, callback=new_rows.append).fit(X, y)
    print(f"Resumed: {len(new_rows)} more fits make {resumed.n_fits_}.")

unbroken = make_search().fit(X, y)
print(f"Resumed search:  {resumed.best_score_:.4f} with {resumed.best_params_}")
print(f"Unbroken search: {unbroken.best_score_:.4f} with {unbroken.best_params_}")
