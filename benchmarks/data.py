"""The public tables that benchmarks and some tests read. They are not part of the project."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from Orange.data import ContinuousVariable, DiscreteVariable, Domain, Table
from Orange.data.pandas_compat import table_from_frame
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

DATA = Path(os.environ.get("FORESTS_DATA", Path(__file__).parents[2] / "shared" / "data"))
FIELD = ("letters", "adult", "california", "diamonds", "covertype_93k", "spambase")


@cache
def load(name: str) -> Table:
    """The last column is the target."""
    frame = pd.read_csv(DATA / "tables" / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    table = table_from_frame(frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category")))
    return table.transform(Domain(table.domain.attributes[:-1], table.domain.attributes[-1]))


def halves(table: Table, seed: int = 0, share: float = 0.8) -> tuple[Table, Table]:
    """Rows to train on, and rows to test on."""
    order = np.random.default_rng(seed).permutation(len(table))
    return table[order[: int(share * len(table))]], table[order[int(share * len(table)) :]]


@dataclass
class Arrays:
    """A table as every peer can take it: categories as numbers, missing values as means."""

    x: np.ndarray
    y: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    classifies: bool

    @classmethod
    def of(cls, name: str, seed: int = 0, share: float = 0.8) -> "Arrays":
        train, test = halves(load(name), seed, share)
        means, classifies = np.nanmean(train.X, axis=0), train.domain.has_discrete_class
        x, x_test = (np.ascontiguousarray(np.where(np.isnan(part.X), means, part.X)) for part in (train, test))
        y, y_test = (part.Y.astype(int if classifies else float) for part in (train, test))
        return cls(x, y, x_test, y_test, classifies)

    @property
    def forest_parameters(self) -> dict[str, int]:
        """Our defaults, spelled out for peers."""
        width = self.x.shape[1]
        if self.classifies:
            return {"n_estimators": 100, "max_features": int(width**0.5), "min_samples_leaf": 1}
        return {"n_estimators": 100, "max_features": max(1, width // 3), "min_samples_leaf": 5}

    def scikit_learn_forest(self, n_jobs: int):
        kind = RandomForestClassifier if self.classifies else RandomForestRegressor
        return kind(**self.forest_parameters, n_jobs=n_jobs, random_state=0)

    def tables(self) -> tuple[Table, Table]:
        """The same rows, to train on and to test on."""
        inputs = [ContinuousVariable(f"v{place}") for place in range(self.x.shape[1])]
        target = (
            DiscreteVariable("y", [*map(str, range(self.y.max() + 1))]) if self.classifies else ContinuousVariable("y")
        )
        domain = Domain(inputs, target)
        return Table.from_numpy(domain, self.x.copy(), self.y * 1.0), Table.from_numpy(
            domain, self.x_test.copy(), self.y_test * 1.0
        )

    def many_rows(self, count: int = 200_000) -> np.ndarray:
        """Test rows drawn at random. A repeating order would be learned by the branch predictor."""
        return self.x_test[np.random.default_rng(0).integers(len(self.x_test), size=count)]

    def score(self, predicted: np.ndarray) -> float:
        return score(self.y_test, predicted, self.classifies)


def score(actual: np.ndarray, predicted: np.ndarray, classifies: bool) -> float:
    """Accuracy or R²."""
    return float(np.mean(predicted == actual) if classifies else 1 - np.mean((predicted - actual) ** 2) / actual.var())
