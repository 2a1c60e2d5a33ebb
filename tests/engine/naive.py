"""Slow, obvious versions of the kernels, and data to compare them on."""

import numpy as np
from hypothesis import strategies as st

from orangecontrib.forests.engine.trees import IN_SET, MISSING_RIGHT, MORE

seeds = st.integers(0, 2**31 - 1)


def messy_data(seed, n_rows=200, n_classes=0):
    """Continuous, tied, mostly zero, incomplete and categorical columns; the last is categorical."""
    random = np.random.default_rng(seed)
    x = np.column_stack(
        [
            random.normal(size=n_rows),
            random.integers(5, size=n_rows),
            random.exponential(size=n_rows) * (random.random(n_rows) < 0.2),
            np.where(random.random(n_rows) < 0.3, np.nan, random.normal(size=n_rows)),
            np.where(random.random(n_rows) < 0.1, np.nan, random.integers(11, size=n_rows)),
        ]
    )
    y = (
        np.nan_to_num(x[:, :4], nan=1.5) @ random.normal(size=4)
        + np.nan_to_num(x[:, 4]) % 3
        + random.normal(size=n_rows)
    )
    return x, np.argsort(np.argsort(y)) * n_classes // n_rows if n_classes else y


def goes_right(trees, node, row):
    """On the values themselves, as the file format describes."""
    feature, test, _ = node
    value, edges = row[feature], list(trees.codebook.edges_of(feature))
    if test & 3 == IN_SET:
        bit = edges.index(value) + 1 if value in edges else 0
        return bool(np.unpackbits(trees.sets[test >> 2 :][: bit // 8 + 1], bitorder="little")[bit])
    return bool(test & 3 == MISSING_RIGHT if np.isnan(value) else value >= edges[test >> 2])


def leaf_of(trees, number, row):
    nodes = trees[number].nodes
    node = 0 if len(nodes) else ~0
    while node >= 0:
        node = nodes[node]["child"][int(goes_right(trees, nodes[node], row))]
    return ~node


def splits(trees, number, x):
    """For each inner node, the rows that reach it and which of them go right."""
    pending = [(0, np.arange(len(x)))]
    while pending:
        node, rows = pending.pop()
        right = np.array([goes_right(trees, trees[number].nodes[node], x[row]) for row in rows])
        yield rows, right
        children = zip(trees[number].nodes[node]["child"], (rows[~right], rows[right]), strict=True)
        pending += [(child, reached) for child, reached in children if child >= 0]


def tree_outputs(trees, number, x):
    outputs, leaves = np.zeros((len(x), trees.n_outputs)), trees[number].leaves
    for row, values in zip(outputs, x, strict=True):
        for value, _, output in leaves[leaf_of(trees, number, values) :]:
            row[output % MORE] += value
            if output < MORE:
                break
    return outputs


def impurity(y, weights, criterion):
    """Times the weight."""
    if criterion == "variance":
        return (weights * (y - np.average(y, weights=weights)) ** 2).sum()
    shares = np.array([weights[y == label].sum() for label in np.unique(y)]) / weights.sum()
    return weights.sum() * (1 - (shares**2).sum() if criterion == "gini" else -(shares * np.log2(shares)).sum())


def gain(y, weights, right, criterion):
    return impurity(y, weights, criterion) - sum(
        impurity(y[side], weights[side], criterion) for side in (right, ~right)
    )


def best_gain(x, y, weights, criterion, min_leaf=1):
    """Over every threshold, with missing values on either side."""
    sides = [
        (column >= value) | (np.isnan(column) & missing_right)
        for column in x.T
        for value in np.unique(column[~np.isnan(column)])
        for missing_right in (False, True)
    ]
    return max(gain(y, weights, right, criterion) for right in sides if min_leaf <= right.sum() <= len(y) - min_leaf)
