"""The forest learner on a Table beside Orange's own, and the size of the model."""

import pickle
import tempfile
from pathlib import Path

from Orange.classification import RandomForestLearner
from Orange.regression import RandomForestRegressionLearner

from orangecontrib.forests.learners import ForestLearner

from .data import FIELD, halves, load, score
from .harness import THREADS, Report, chosen, timed


def run() -> None:
    sizes = []
    with Report(
        "ForestLearner against Orange's forest",
        "table",
        "ours, s",
        "Orange, s",
        "our score",
        "Orange's score",
        "speed ×",
        "our peak, MB",
        "Orange's",
    ) as report:
        for name in chosen(FIELD):
            train, test = halves(load(name))
            classifies, shared = (
                train.domain.has_discrete_class,
                {"n_estimators": 100, "n_jobs": THREADS, "random_state": 0},
            )
            rival = (
                RandomForestLearner(**shared)
                if classifies
                else RandomForestRegressionLearner(**shared, max_features=1 / 3, min_samples_leaf=5)
            )
            ours, theirs = (timed(lambda: learner(train)) for learner in (ForestLearner(**shared), rival))
            scores = [score(test.Y, each.result(test), classifies) for each in (ours, theirs)]
            report.add(
                name,
                ours.seconds,
                theirs.seconds,
                *scores,
                theirs.seconds / ours.seconds,
                ours.megabytes,
                theirs.megabytes,
            )
            with tempfile.TemporaryDirectory() as folder:
                ours.result.save(path := Path(folder, "model.forest"))
                sizes.append(
                    (
                        name,
                        len(pickle.dumps(ours.result)),
                        path.stat().st_size,
                        len(pickle.dumps(theirs.result.skl_model)),
                    )
                )

    with Report(
        "Model size", "table", "pickle, MB", ".forest, MB", "scikit-learn, MB", "smaller in memory ×", "on disk ×"
    ) as report:
        for name, pickled, on_disk, theirs in sizes:
            report.add(name, pickled / 1e6, on_disk / 1e6, theirs / 1e6, theirs / pickled, theirs / on_disk)
