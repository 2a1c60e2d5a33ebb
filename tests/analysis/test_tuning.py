import threading

import numpy as np
import pytest
from Orange.data import Table
from sklearn.model_selection import GridSearchCV

from orangecontrib.forests.analysis.search_space import GRID, QUICK, ROBUST, grid_size, points, tunable
from orangecontrib.forests.analysis.splits import FOLDS, Scheme, split
from orangecontrib.forests.analysis.tuning import FOR_CLASSES, FOR_NUMBERS, search, tune
from orangecontrib.forests.engine import (
    BoostedClassifier,
    BoostedRegressor,
    ForestClassifier,
    ForestRegressor,
    InputError,
)
from orangecontrib.forests.engine.work import Cancelled
from orangecontrib.forests.learners import BoostedLearner, ForestLearner
from tests.support import cancel_after, table_of

HOUSING, IRIS = Table("housing"), Table("iris")
SPACE = {"n_estimators": (3, 9, 3), "max_depth": (1, 5, 4)}


@pytest.mark.parametrize(
    ("learner", "estimator", "objective", "scoring"),
    [
        (ForestLearner(), ForestRegressor(), "R²", "r2"),
        (BoostedLearner(), BoostedRegressor(), "RMSE", "neg_root_mean_squared_error"),
        (BoostedLearner(early_stopping_rounds=2), BoostedClassifier(early_stopping_rounds=2), "AUC", "roc_auc_ovr"),
        (ForestLearner(), ForestClassifier(), "Accuracy", "accuracy"),
        (ForestLearner(), ForestClassifier(), "MCC", "matthews_corrcoef"),
        (BoostedLearner(), BoostedClassifier(), "F1", "f1_macro"),
    ],
)
def test_shared_fits_score_as_separate_ones_do(learner, estimator, objective, scoring):
    table = HOUSING if objective in FOR_NUMBERS else IRIS
    tests = split(table, Scheme(FOLDS, n_folds=3)).tests
    batches = search(table, learner, points(learner, SPACE, GRID, 0, 0), tests, (FOR_NUMBERS | FOR_CLASSES)[objective])
    found = {(point["max_depth"], point["n_estimators"]): score for batch in batches for point, score in batch}
    folds = [(np.delete(np.arange(len(table)), rows), rows) for rows in tests]
    grid = GridSearchCV(estimator, {"max_depth": [1, 5], "n_estimators": [3, 6, 9]}, scoring=scoring, cv=folds).fit(
        table.X, table.Y
    )
    assert [found[key] for key in sorted(found)] == pytest.approx(np.abs(grid.cv_results_["mean_test_score"]))


def test_a_robust_trial_is_the_median_of_ten_seeds():
    tests, point = split(HOUSING, Scheme(FOLDS, n_folds=2)).tests, [{"n_estimators": 2}]
    singles = [
        next(search(HOUSING, ForestLearner(random_state=seed), point, tests, FOR_NUMBERS["R²"]))[0][1]
        for seed in range(10)
    ]
    assert next(search(HOUSING, ForestLearner(), point, tests, FOR_NUMBERS["R²"], range(10)))[0][1] == pytest.approx(
        np.median(singles)
    )
    assert len(tune(HOUSING, ForestLearner(2), {"max_depth": (1, 9, 1)}, ROBUST, 3).trials) == 3


def test_random_search_is_stratified():
    found = points(BoostedLearner(), {"n_estimators": (1, 100, 1), "learning_rate": (0.05, 0.5, 0.05)}, QUICK, 10, 0)
    assert sorted((point["n_estimators"] - 1) // 10 for point in found) == list(range(10))
    assert sorted(point["learning_rate"] for point in found) == [round(0.05 * step, 2) for step in range(1, 11)]


@pytest.mark.parametrize("learner", [ForestLearner(), BoostedLearner()])
@pytest.mark.parametrize("n_columns", [1, 13, 3051])
def test_the_offered_ranges_are_valid(learner, n_columns):
    space = tunable(learner, n_columns)
    assert grid_size(learner, space) > 100
    assert space.get("max_features", (1, 1))[1] <= n_columns


@pytest.mark.parametrize("objective", ["R²", "RMSE"])
def test_the_winner_is_best_and_is_refitted(objective):
    found = tune(HOUSING, ForestLearner(), SPACE, GRID, objective=objective)
    assert found.best["max_depth"] == found.learner.max_depth == 5
    assert found.trials.loc[found.trials["Best"], objective].item() == found.trials[objective].agg(
        "max" if objective == "R²" else "min"
    )
    np.testing.assert_array_equal(found.model(HOUSING), ForestLearner(**found.best)(HOUSING)(HOUSING))


def test_the_reported_score_is_not_flattered_by_the_choice():
    """On noise the best trial looks better than chance, and the test rows must not."""
    trials, tests = [], []
    for seed in range(12):
        random = np.random.default_rng(seed)
        table = table_of("y", a=random.random(100), b=random.random(100), y=random.permutation(["u", "v"] * 50))
        found = tune(table, ForestLearner(1), {"n_estimators": (1, 8, 1), "max_depth": (1, 8, 1)}, GRID)
        trials.append(found.trials["Accuracy"].max())
        tests.append(found.score)
    assert np.mean(trials) > 0.57 > np.mean(tests)


@pytest.mark.parametrize("learner", [ForestLearner(5), BoostedLearner(5)])
def test_stopping_keeps_the_best_so_far_and_cancelling_does_not(learner):
    stop, space = threading.Event(), {"max_depth": (1, 30, 1)}
    found = tune(HOUSING, learner, space, GRID, on_trials=lambda trials: len(trials) == 3 and stop.set(), stop=stop)
    assert len(found.trials) == 3 and found.best == {"max_depth": 3}
    with pytest.raises(Cancelled):
        tune(HOUSING, learner, space, GRID, progress=cancel_after(3))


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "at least one"),
        ({"max_depth": (5, 1, 1)}, "lower bound"),
        ({"max_depth": (0, 5, 1)}, "Maximum depth"),
        ({"max_features": (1, 20, 1)}, "only 13 variables"),
        ({"gamma": (0, 1, 1)}, "'gamma' cannot be tuned"),
        ({"min_samples_leaf": (1, 10**9, 1)}, "the limit is 10,000"),
    ],
)
def test_bad_ranges(space, message):
    with pytest.raises(InputError, match=message):
        tune(HOUSING, ForestLearner(), space, GRID)
