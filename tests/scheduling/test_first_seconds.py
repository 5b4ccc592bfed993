"""Against the clock, cheap families go first and the best arm so far is finished at once."""

import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from banditune.estimators import Shape
from banditune.estimators.hints import find_hints
from banditune.scheduling.pulls import Outcome, Score, Start
from banditune.space.dimensions import Range
from banditune.space.families import read_branches
from banditune.space.region import Hints, Region
from benchmarks.simulated import simulate

STARTS, CONFIGURED = [(0.4,), (0.5,), (0.6,)], (0.99,)


def pulls_of(costs, scores, **options):
    def job(pull):
        score = scores[pull.branch] - pull.point[0] / 100 + pull.fold / 1000
        return Outcome((Score(score),), costs[pull.branch])

    hints = [Hints(STARTS, trusted=True, first_cost=cost) for cost in costs]
    regions = [Region([Range(0.0, 1.0)], lambda hint=hint: hint) for hint in hints]
    return simulate(job, regions, **options)[1].pulls


def test_each_new_leader_is_finished_before_a_slower_family_is_opened():
    pulls = pulls_of([3, 0.01, 0.1, 1], [0.9, 0.5, 0.4, 0.8], seconds=300)
    assert [pull.branch for pull in pulls[:12]] == [1] * 5 + [2] + [3] * 5 + [0]


def test_without_a_deadline_families_open_in_the_users_order():
    pulls = pulls_of([3, 0.01, 1], [0.9, 0.5, 0.8], fits=60)
    assert [pull.branch for pull in pulls[:3]] == [0, 1, 2]


def test_each_estimator_as_configured_is_tried_early_but_not_first():
    starts = [Start(branch, CONFIGURED, is_asked_for=False) for branch in range(2)]
    pulls = pulls_of([1, 1], [0.9, -100], seconds=100, starts=starts)
    turns = {pull.branch: turn for turn, pull in enumerate(pulls) if pull.point == CONFIGURED}
    assert 5 <= min(turns.values()) < max(turns[0], turns[1]) <= 30


@pytest.mark.parametrize(("classes", "order"), [(2, [2, 1, 0]), (10, [2, 0, 1])])
def test_boosting_goes_before_a_forest_unless_classes_are_many(classes, order):
    linear = make_pipeline(StandardScaler(), LogisticRegression())
    branches = read_branches([RandomForestClassifier(), HistGradientBoostingClassifier(), linear])
    costs = [find_hints(branch, Shape(2000, 10, classes)).first_cost for branch in branches]
    assert sorted(range(3), key=costs.__getitem__) == order
