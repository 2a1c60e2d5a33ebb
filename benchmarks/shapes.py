"""The forest on shapes that it was not tuned to, beside scikit-learn and oneDAL."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from Orange.data import Table
from sklearn.metrics import r2_score

from orangecontrib.forests.learners import ForestLearner

from .data import load
from .harness import THREADS, Report, Timing, chosen, timed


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


def several_responses() -> tuple[np.ndarray, np.ndarray]:
    x, y = generated(20_000, 10)
    return x, np.column_stack([y, x[:, 4] - x[:, 0], np.abs(x[:, 5]) * 2, np.cos(x[:, 1]) + x[:, 6]])


def rare_class() -> tuple[np.ndarray, np.ndarray]:
    """Long-tailed amounts, and one row in a hundred in the class of interest, as in fraud."""
    x, grades = generated(200_000, 12, 100)
    return np.exp(2 * x).round(2), (grades == 99).astype(int)


class Shape(NamedTuple):
    make: Callable[[], tuple]  # the data, and any options of ours
    n_trees: int
    weighted: bool = False


SHAPES = {
    "150 rows": Shape(lambda: generated(150, 4, 3), 100),
    "38 × 3,051": Shape(lambda: real("golub"), 100),
    "2 million × 20": Shape(lambda: generated(2_500_000, 20, 2), 4),
    "100 classes": Shape(lambda: generated(20_000, 10, 100), 40),
    "mostly categorical": Shape(lambda: real("ames"), 100),
    "mostly missing": Shape(mostly_missing, 100),
    "sparse": Shape(sparse, 100),
    "4,037 levels": Shape(lambda: real("flights", 100_000), 40),
    "weighted": Shape(lambda: generated(20_000, 10), 100, weighted=True),
    "four responses": Shape(several_responses, 100),
    "2,000 trees": Shape(lambda: generated(1000, 10, 2), 2000),
    "one rare class, long tails": Shape(rare_class, 20),
}


class SeveralResponses:
    """The learner as an estimator, since the engine's own take one response."""

    def __init__(self, **options: Any) -> None:
        self._learner = ForestLearner(**options)

    def fit(self, x: np.ndarray, y: np.ndarray, _weights: None) -> None:
        self.predict = self._learner(Table.from_numpy(None, x, y)).outputs


class Measured(NamedTuple):
    fit: Timing
    walk: Timing
    one_row: Timing
    score: float


def measure(module: str, prefix: str, shape: Shape, x: Any, y: np.ndarray, options: dict) -> Measured:
    cut, classifies = int(0.8 * len(y)), y.dtype.kind == "i"
    options = options | ({} if classifies else {"max_features": 1 / 3, "min_samples_leaf": 5})
    kind = getattr(import_module(module), prefix + ("Classifier" if classifies else "Regressor"))
    kind = SeveralResponses if y.ndim > 1 and prefix == "Forest" else kind
    model = kind(n_estimators=shape.n_trees, n_jobs=THREADS, random_state=0, **options)
    weights = np.random.default_rng(2).uniform(0.2, 5, cut) if shape.weighted else None
    fit = timed(lambda: model.fit(x[:cut], y[:cut], weights))
    walk, one_row = (timed(lambda: model.predict(rows)) for rows in (x[cut:], x[-1:]))
    return Measured(
        fit, walk, one_row, np.mean(walk.result == y[cut:]) if classifies else r2_score(y[cut:], walk.result)
    )


def run() -> None:
    columns = "trees", "fit, s", "fit speed ×", "predict speed ×", "one row, ms", "one-row speed ×"
    others = "our score", "scikit-learn's", "fit peak, MB", "scikit-learn's"
    with Report("Other shapes, against the faster of scikit-learn and oneDAL", "shape", *columns, *others) as report:
        for name in chosen(SHAPES):
            shape = SHAPES[name]
            x, y, *own = shape.make()
            ours = measure("orangecontrib.forests.engine", "Forest", shape, x, y, own[0] if own else {})
            # oneDAL hands the rest back to scikit-learn.
            suits_one_dal = find_spec("sklearnex") and y.ndim == 1 and not sp.issparse(x) and not np.isnan(x).any()
            modules = ["sklearn.ensemble", *["sklearnex.ensemble"] * bool(suits_one_dal)]
            theirs = [measure(module, "RandomForest", shape, x, y, {}) for module in modules]
            fit, walk, one_row = (min(each[n].seconds for each in theirs) / ours[n].seconds for n in range(3))
            times = ours.fit.seconds, fit, walk, 1000 * ours.one_row.seconds, one_row
            report.add(
                name, shape.n_trees, *times, ours.score, theirs[0].score, ours.fit.megabytes, theirs[0].fit.megabytes
            )
