"""One fit of a network scores every smaller number of epochs."""

import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from banditune import BanditSearchCV


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("options", "n_fits"),
    [
        ({"batch_size": 32}, 2),
        ({"solver": "sgd", "learning_rate": "adaptive", "tol": 0.1, "n_iter_no_change": 1}, 2),
        ({"tol": 1, "n_iter_no_change": 1}, 2),
        ({"early_stopping": True}, 6),
        ({"solver": "lbfgs"}, 6),
    ],
)
def test_each_size_scores_as_a_fit_of_its_own(options, n_fits):
    model = make_pipeline(StandardScaler(), MLPClassifier(4, random_state=0, **options))
    given = {
        "param_grid": {"mlpclassifier__max_iter": [2, 5, 9]},
        "scoring": "neg_log_loss",
        "cv": 2,
    }
    ours, theirs = BanditSearchCV(model, policy="uniform", **given), GridSearchCV(model, **given)
    means = [
        s.fit(*load_iris(return_X_y=True)).cv_results_["mean_test_score"] for s in (ours, theirs)
    ]
    assert_array_equal(means[0].round(12), means[1].round(12))
    assert ours.n_fits_ == n_fits
