"""Intervals, permutation importance and grid search beside their peers."""

import numpy as np
import xgboost
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV

from orangecontrib.forests.analysis.importance import importance
from orangecontrib.forests.analysis.search_space import GRID, points
from orangecontrib.forests.analysis.splits import FOLDS, Scheme, split
from orangecontrib.forests.analysis.tuning import objectives_for, search
from orangecontrib.forests.engine import ForestRegressor
from orangecontrib.forests.learners import BoostedLearner, ForestLearner

from .data import Arrays
from .harness import THREADS, Report, chosen, timed

TABLES = ("letters", "california", "spambase")
TREES = {"n_estimators": (50, 150, 50)}


def run() -> None:
    parts = {"intervals": intervals, "permutation": shuffling, "grid": grid_search}
    for name in chosen(parts):
        parts[name]()


def intervals() -> None:
    from quantile_forest import RandomForestQuantileRegressor

    columns = (
        "ours, s",
        "quantile-forest, s",
        "speed ×",
        "our coverage",
        "theirs",
        "our width over theirs",
        "peak, MB",
    )
    with Report("90% intervals: fit, and predict the test rows", "table", *columns) as report:
        for name in ("california", "diamonds", "ames"):
            data = Arrays.of(name)
            options = data.forest_parameters | {"n_jobs": THREADS, "random_state": 0}
            ours = timed(
                lambda: ForestRegressor(**options).fit(data.x, data.y).predict_quantiles(data.x_test, [0.05, 0.95])
            )
            theirs = timed(
                lambda: RandomForestQuantileRegressor(**options).fit(data.x, data.y).predict(data.x_test, [0.05, 0.95])
            )
            covered = [
                np.mean((each.result[:, 0] <= data.y_test) & (data.y_test <= each.result[:, 1]))
                for each in (ours, theirs)
            ]
            widths = [np.diff(each.result).mean() for each in (ours, theirs)]
            report.add(
                name,
                ours.seconds,
                theirs.seconds,
                theirs.seconds / ours.seconds,
                *covered,
                widths[0] / widths[1],
                ours.megabytes,
            )


def shuffling() -> None:
    with Report(
        "Permutation importance on the test rows, 5 repeats",
        "table",
        "ours, s",
        "scikit-learn, s",
        "speed ×",
        "correlation",
        "peak, MB",
    ) as report:
        for name in TABLES:
            data = Arrays.of(name)
            train, test = data.tables()
            model, rival = ForestLearner(n_jobs=THREADS)(train), data.scikit_learn_forest(THREADS).fit(data.x, data.y)
            ours = timed(lambda: importance(model, test, n_repeats=5))
            theirs = timed(lambda: permutation_importance(rival, data.x_test, data.y_test, n_repeats=5))
            agreement = np.corrcoef(ours.result.scores, theirs.result.importances_mean)[0, 1]
            report.add(name, ours.seconds, theirs.seconds, theirs.seconds / ours.seconds, agreement, ours.megabytes)


def grid_search() -> None:
    for kind, space in [
        (ForestLearner, TREES | {"min_samples_leaf": (1, 5, 4)}),
        (BoostedLearner, TREES | {"max_depth": (3, 6, 3)}),
    ]:
        title = f"Grid search of {kind.default_name}: 3 numbers of trees × 2 values of {list(space)[1]}, 3 folds"
        with Report(
            title, "table", "ours, s", "GridSearchCV, s", "speed ×", "our best score", "theirs", "peak, MB"
        ) as report:
            for name in TABLES:
                data, learner = Arrays.of(name), kind(n_jobs=THREADS)
                table = data.tables()[0]
                tests, candidates = split(table, Scheme(FOLDS, n_folds=3)).tests, points(learner, space, GRID, 0, 0)
                measure = next(iter(objectives_for(table).values()))
                ours = timed(
                    lambda: max(
                        score for batch in search(table, learner, candidates, tests, measure) for _, score in batch
                    )
                )
                booster = (xgboost.XGBClassifier if data.classifies else xgboost.XGBRegressor)(n_jobs=THREADS)
                folds = [(np.delete(np.arange(len(table)), rows), rows) for rows in tests]
                grid = [{name: [value] for name, value in point.items()} for point in candidates]
                rival = GridSearchCV(
                    data.scikit_learn_forest(THREADS) if kind is ForestLearner else booster, grid, cv=folds, refit=False
                )
                theirs = timed(lambda: rival.fit(data.x, data.y).best_score_)
                report.add(
                    name,
                    ours.seconds,
                    theirs.seconds,
                    theirs.seconds / ours.seconds,
                    ours.result,
                    theirs.result,
                    ours.megabytes,
                )
