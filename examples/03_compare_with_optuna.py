"""Does a bandit beat what you use now? Give each strategy the same seconds, and see.

The data is 569 breast tumours, to be told apart as benign or malignant. The budget is tiny so that
this runs in seconds; on your own data, use the one that you would really spend.
"""

from scipy.stats import loguniform, randint
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

from banditune import compare

X, y = load_breast_cancer(return_X_y=True)
families = {
    "boosting": (
        HistGradientBoostingClassifier(max_bins=32, random_state=0),
        {
            "max_iter": randint(10, 81),
            "learning_rate": loguniform(0.02, 0.5),
            "max_leaf_nodes": randint(2, 17),
            "min_samples_leaf": randint(5, 60),
        },
    ),
    "trees": (
        ExtraTreesClassifier(random_state=0),
        {"n_estimators": randint(10, 61), "min_samples_leaf": randint(1, 20)},
    ),
}

result = compare(
    families,
    X,
    y,
    strategies=["thompson", "optuna", "optuna_pruned"],
    time_budget=1.2,
    n_repeats=3,
    scoring="neg_log_loss",
    cv=4,
    random_state=0,
)
print(result)
for name, runs in result.runs.items():
    print(f"{name} chose:", ", ".join(run.winner.family for run in runs if run.winner))

result.plot().figure.savefig("compare_with_optuna.png", dpi=120)
print("Saved compare_with_optuna.png")
