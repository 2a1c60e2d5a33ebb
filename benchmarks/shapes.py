"""The forest on shapes that it was not tuned to, beside scikit-learn; and how it scales."""

import numpy as np
import scipy.sparse as sp
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from orangecontrib.forests.engine import ForestClassifier, ForestRegressor

from .data import load, score
from .harness import THREADS, Report, chosen, timed


def generated(n_rows: int, n_columns: int, n_classes: int = 0) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    x = random.normal(size=(n_rows, n_columns))
    y = x[:, 0] + x[:, 1] * x[:, 2] + np.sin(2 * x[:, 3]) + random.normal(scale=0.3, size=n_rows)
    return x, np.argsort(np.argsort(y)) * n_classes // n_rows if n_classes else y


def real(name: str, n_rows: int | None = None) -> tuple[np.ndarray, np.ndarray, dict]:
    table = load(name)
    table = table[np.random.default_rng(0).permutation(len(table))[:n_rows]]
    categories = {"categorical_features": [variable.is_discrete for variable in table.domain.attributes]}
    return table.X, table.Y.astype(int) if table.domain.has_discrete_class else table.Y, categories


def mostly_missing() -> tuple[np.ndarray, np.ndarray]:
    x, y = generated(20_000, 20)
    return np.where(np.random.default_rng(1).random(x.shape) < 0.7, np.nan, x), y


def sparse() -> tuple[sp.csr_matrix, np.ndarray]:
    x = sp.random(5000, 5000, density=0.01, format="csr", random_state=0)
    return x, (np.asarray(x[:, :200].sum(axis=1)).ravel() > 1).astype(int)


#: The data, with any options of ours; the number of trees; whether rows are weighted.
SHAPES = {
    "150 rows": (lambda: generated(150, 4, 3), 100, False),
    "38 x 3,051": (lambda: real("golub"), 100, False),
    "1 million x 20": (lambda: generated(1_250_000, 20, 2), 2, False),
    "100 classes": (lambda: generated(20_000, 10, 100), 20, False),
    "mostly categorical": (lambda: real("ames"), 100, False),
    "mostly missing": (mostly_missing, 20, False),
    "sparse": (sparse, 20, False),
    "4,037 levels": (lambda: real("flights", 100_000), 20, False),
    "weighted": (lambda: generated(20_000, 10), 20, True),
    "2,000 trees": (lambda: generated(1000, 10, 2), 2000, False),
}


def run() -> None:
    columns = (
        "fit, s",
        "fit speed ×",
        "predict speed ×",
        "one row, ms",
        "one-row speed ×",
        "our score",
        "scikit-learn's",
    )
    with Report("Other shapes, against scikit-learn", "shape", *columns) as report:
        for name in chosen(SHAPES):
            make, n_trees, weighted = SHAPES[name]
            x, y, *own = make()
            cut, classifies = int(0.8 * len(y)), y.dtype.kind == "i"
            options = {"n_estimators": n_trees, "n_jobs": THREADS, "random_state": 0}
            options |= {} if classifies else {"max_features": 1 / 3, "min_samples_leaf": 5}
            kinds = (
                (ForestClassifier, RandomForestClassifier) if classifies else (ForestRegressor, RandomForestRegressor)
            )
            models = kinds[0](**options, **(own[0] if own else {})), kinds[1](**options)
            weights = np.random.default_rng(2).uniform(0.2, 5, cut) if weighted else None
            fits = [
                timed(lambda: model.fit(x[:cut], y[:cut], weights), warm_up=model is models[0]).seconds
                for model in models
            ]
            walks, ones = ([timed(lambda: model.predict(rows)) for model in models] for rows in (x[cut:], x[-1:]))
            scores = [score(y[cut:], walk.result, classifies) for walk in walks]
            speeds = [times[1].seconds / times[0].seconds for times in (walks, ones)]
            report.add(name, fits[0], fits[1] / fits[0], speeds[0], 1000 * ones[0].seconds, speeds[1], *scores)

    with Report(
        "Scaling, from 20,000 rows × 20 variables and 20 trees", "change", "fit time", "prediction time"
    ) as report:

        def times(n_rows: int = 20_000, n_columns: int = 20, n_trees: int = 20, n_jobs: int = THREADS) -> np.ndarray:
            (x, y), model = generated(n_rows, n_columns, 2), ForestClassifier(n_trees, n_jobs=n_jobs)
            return np.array([timed(lambda: model.fit(x, y)).seconds, timed(lambda: model.predict(x)).seconds])

        changes = {
            "10 × rows": {"n_rows": 200_000},
            "10 × variables": {"n_columns": 200},
            "10 × trees": {"n_trees": 200},
            "one thread": {"n_jobs": 1},
        }
        for name in chosen(changes):
            report.add(name, *(times(**changes[name]) / times()))
