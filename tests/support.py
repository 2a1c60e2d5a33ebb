"""Data for tests."""

import os
from pathlib import Path

import numpy as np
import pytest
from Orange.data import ContinuousVariable, DiscreteVariable, Domain, Table

from benchmarks.data import DATA


def real(name: str) -> Path:
    """A file of the public data, which is not part of the project."""
    if not (DATA / name).exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{DATA / name} is absent")
    return DATA / name


def table_of(target=None, **columns) -> Table:
    """Columns of strings become categories, in the order in which they first appear; None is missing."""
    variables, values = {}, {}
    for name, column in columns.items():
        if labels := list(dict.fromkeys(str(value) for value in column if isinstance(value, str))):
            variables[name] = DiscreteVariable(name, labels)
            values[name] = np.array(
                [labels.index(value) if isinstance(value, str) else np.nan for value in column], float
            )
        else:
            variables[name], values[name] = ContinuousVariable(name), np.array(column, float)
    inputs = [name for name in columns if name != target]
    domain = Domain([variables[name] for name in inputs], variables.get(target))
    n_rows = len(next(iter(values.values())))
    x = np.array([values[name] for name in inputs]).T.reshape(n_rows, len(inputs))
    return Table.from_numpy(domain, x, values.get(target))


def cancel_after(n_calls: int):
    """A progress callback that cancels the work."""
    from orangecontrib.forests.engine.work import Cancelled

    calls = iter(range(n_calls))

    def progress(_share):
        if next(calls, None) is None:
            raise Cancelled

    return progress
