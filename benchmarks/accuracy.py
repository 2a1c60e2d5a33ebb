"""Test errors beside Breiman's (2001) and scikit-learn's, and the mean gap on the larger tables."""

import numpy as np
from Orange.classification import RandomForestLearner
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from orangecontrib.forests.engine import ForestClassifier, ForestRegressor
from orangecontrib.forests.learners import ForestLearner

from .data import FIELD, Arrays, halves, load
from .harness import THREADS, Report, chosen

#: His error in percent, the share trained on, and the number of random splits.
BREIMAN = {
    "glass": (20.6, 0.9, 100),
    "diabetes": (24.2, 0.9, 100),
    "sonar": (15.9, 0.9, 100),
    "votes": (4.1, 0.9, 100),
    "letters": (3.5, 0.75, 3),
}


def run() -> None:
    with Report("Test error, %", "table", "ours", "scikit-learn", "Breiman") as report:
        for name in chosen(BREIMAN):
            his, share, n_splits = BREIMAN[name]
            errors = []
            for seed in range(n_splits):
                train, test = halves(load(name), seed, share)
                learners = ForestLearner(random_state=seed), RandomForestLearner(100, random_state=seed)
                errors.append([100 * np.mean(learner(train)(test) != test.Y) for learner in learners])
            report.add(name, *np.mean(errors, axis=0), his)

    gaps = []
    with Report("Accuracy or R², mean of 3 splits and seeds", "table", "ours", "scikit-learn", "gap") as report:
        for name in chosen([*FIELD, "ames", "shuttle"]):
            scores = []
            for seed in range(3):
                data = Arrays.of(name, seed)
                kinds = (
                    (ForestClassifier, RandomForestClassifier)
                    if data.classifies
                    else (ForestRegressor, RandomForestRegressor)
                )
                models = [kind(**data.forest_parameters, n_jobs=THREADS, random_state=seed) for kind in kinds]
                scores.append([data.score(model.fit(data.x, data.y).predict(data.x_test)) for model in models])
            ours, theirs = np.mean(scores, axis=0)
            gaps.append(ours - theirs)
            report.add(name, f"{ours:.4f}", f"{theirs:.4f}", f"{ours - theirs:+.4f}")
        report.add("mean", "", "", f"{np.mean(gaps or [0]):+.4f}")
