"""Race three families on the digits, then see who won, by how much, and where the fits went.

Needs the plot extra. Saves five pictures in the current directory.
"""

from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from banditune import BanditSearchCV
from banditune.plots import plot_allocation, plot_beliefs, plot_parameters, plot_progress, plot_race

X, y = load_digits(return_X_y=True)
families = {
    "SVM": (SVC(), {"C": [0.1, 0.3, 1, 10], "gamma": [3e-5, 1e-4, 3e-4, 1e-3]}),
    "neighbours": (KNeighborsClassifier(), {"n_neighbors": [1, 3, 5, 8, 12, 20, 30, 45, 70, 100]}),
    "ridge": (RidgeClassifier(), {"alpha": [1, 1e3, 1e4, 1e5]}),
}
cv = StratifiedKFold(8, shuffle=True, random_state=0)
search = BanditSearchCV(families, scoring="accuracy", cv=cv, random_state=0).fit(X, y)

print("Is the winner really better than the runners-up?")
print(search.leaderboard(top=5))
print("\nAnd than the best of each other family, if half a point does not matter?")
print(search.leaderboard(tolerance=0.005, per_family=True))

for plot in (plot_race, plot_progress, plot_allocation, plot_beliefs, plot_parameters):
    plot(search).figure.savefig(f"{plot.__name__.removeprefix('plot_')}.png")

study = search.to_optuna()
print(f"\nAs an Optuna study: {len(study.trials)} trials, the best being {study.best_params}.")
