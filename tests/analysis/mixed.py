"""A small table with numbers, categories and missing values."""

import numpy as np

from tests.support import table_of


def mixed_table(seed, n_classes, n_rows=90):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=n_rows), random.integers(4, size=n_rows).astype(float)
    soil, side = random.choice(list("pqrst"), n_rows).astype(object), random.choice(["N", "S"], n_rows).astype(object)
    y = a * (side == "N") + b * np.isin(soil, ["p", "s"]) + random.normal(0, 0.3, n_rows)
    a[random.random(n_rows) < 0.15] = np.nan
    soil[random.random(n_rows) < 0.15] = None
    if n_classes:
        y = [f"class {k}" for k in y.argsort().argsort() * n_classes // n_rows]
    return table_of("y", a=a, b=b, soil=soil, side=side, y=y)
