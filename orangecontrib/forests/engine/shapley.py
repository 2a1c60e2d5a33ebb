"""Exact SHAP values of packed trees, with absent variables averaged by the leaves' training weight.

For one leaf, let z be the share of weight that its path's tests on a variable let through, and s
whether the row passes them. With f(t) = z (1 - t) + s t, the variable's Shapley value is

    the leaf's value × the integral over t from 0 to 1 of (s - z) / f(t) × the product of all f(t).

That is a polynomial, which Gauss-Legendre quadrature integrates exactly. The products are built on
the way down a tree and summed on the way up, for a block of rows at once, in loops that vectorise.
"""

from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .coding import Array, Matrix
from .errors import require_memory
from .jit import inlined, kernel, signed, unsigned
from .trees import MORE, Trees, goes_right
from .work import Progress, blocks, in_parallel, part, per_thread, silent

_ROWS_PER_BLOCK = 256
_STEPS_PER_TASK = 2**26
_NOTHING_BELOW = -1.0


class _Path(NamedTuple):
    """The way from the root to the current node. Each array has a place for every level."""

    nodes: Array
    sides_done: Array
    variables: Array  # tested on the way into the level
    earlier: Array  # the last level before it with the same variable, or 0
    shares: Array  # z
    inverses: Array  # 1 / f of a row that passes, by points
    passed: Array  # s, by rows
    products: Array  # by points by rows
    sums: Array  # the same, times the values of the leaves below
    latest: Array  # for each variable instead: its last level, or 0


def _make_path(depth: int, n_points: int, n_rows: int, n_variables: int) -> _Path:
    nodes, sides_done, variables, earlier = np.zeros((4, depth + 1), np.int64)
    products, sums = np.ones((2, depth + 1, n_points, n_rows))
    shares, passed, latest = np.ones(depth + 1), np.ones((depth + 1, n_rows)), np.zeros(n_variables, np.int64)
    inverses = np.ones((depth + 1, n_points))
    return _Path(nodes, sides_done, variables, earlier, shares, inverses, passed, products, sums, latest)


@cache
def _quadrature(n_points: int) -> Array:
    """The points t, and their weights over 1 - t, a factor that every change in (s - z) / f has."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return np.stack([(points + 1) / 2, weights / (1 - points)])


def shapley_values(
    trees: Trees, x: Matrix, variable_of: Array, worth: Array, n_jobs: int | None = -1, progress: Progress = silent
) -> tuple[float, Array]:
    """The base value, and rows by variables. They explain the outputs before any softmax, times `worth`.

    Columns with the same number in `variable_of` are one player.
    """
    n_rows, n_variables = x.shape[0], int(variable_of.max()) + 1
    require_memory(8 * n_rows * n_variables + 16 * len(trees.nodes), f"explaining {n_rows:,} rows")
    codes = trees.codebook.encode(x, n_jobs, part(progress, 0, 0.02))
    factors = np.array(worth, np.float64) / (len(trees) if trees.averaged else 1)
    packed = trees.nodes, trees.node_starts, trees.leaves, trees.leaf_starts, trees.sets
    shares, below = np.empty((len(trees.nodes), 2)), np.empty((np.diff(trees.node_starts).max(), 4))
    mean, depth = _weigh_trees(packed, factors, shares, below)

    n_points = max(1, (min(depth, n_variables) + 1) // 2)
    rule = _quadrature(n_points)
    size = min(n_rows, max(8, min(_ROWS_PER_BLOCK, 2**22 // ((depth + 1) * n_points))))
    path, players = per_thread(lambda: _make_path(depth, n_points, size, n_variables)), variable_of.astype(np.int64)

    def explain(task: tuple[slice, slice]) -> Array:
        block, which = np.ascontiguousarray(codes[:, task[0]]), task[1]
        found = np.zeros((n_variables, block.shape[1]))
        _explain_trees(packed, which.start, which.stop, shares, factors, block, players, rule, path(), found)
        return found.T

    steps = (len(trees.nodes) // len(trees) + 1) * n_points * (size + 32)
    tasks = list(product(blocks(n_rows, size), blocks(len(trees), _STEPS_PER_TASK // steps, n_jobs)))
    values = np.zeros((n_rows, n_variables))
    for (rows, _), found in zip(tasks, in_parallel(explain, tasks, n_jobs, part(progress, 0.02, 1)), strict=True):
        values[rows] += found
    return mean + float(trees.base[worth != 0] @ worth[worth != 0]), values


@inlined
def _leaf_value(leaves: Array, leaf: int, factors: Array) -> float:
    entry, total = unsigned(leaf), 0.0
    while True:
        total += factors[leaves[entry]["output"] & (MORE - 1)] * leaves[entry]["value"]
        if leaves[entry]["output"] < MORE:
            return total
        entry += unsigned(1)


@kernel
def _weigh_trees(packed: Any, factors: Array, shares: Array, below: Array) -> tuple[float, int]:
    """Fill in each child's share of its parent's weight. Returns the mean output and the greatest depth."""
    nodes, node_starts, all_leaves, leaf_starts, _ = packed
    mean, depth = 0.0, 0.0
    for tree in range(len(node_starts) - 1):
        start, leaves = node_starts[tree], all_leaves[leaf_starts[tree] :]
        n_nodes = node_starts[tree + 1] - start
        for node in range(n_nodes - 1, -1, -1):
            left = _subtree(nodes[start + node]["child"][0], leaves, factors, below)
            right = _subtree(nodes[start + node]["child"][1], leaves, factors, below)
            weight = left[0] + right[0]
            shares[start + node, 0] = left[0] / weight if left[2] else _NOTHING_BELOW
            shares[start + node, 1] = right[0] / weight if right[2] else _NOTHING_BELOW
            below[node, 0], below[node, 1] = weight, left[0] / weight * left[1] + right[0] / weight * right[1]
            below[node, 2], below[node, 3] = max(left[2], right[2]), max(left[3], right[3]) + 1
        root = _subtree(0 if n_nodes else ~0, leaves, factors, below)
        mean, depth = mean + root[1], max(depth, root[3])
    return mean, int(depth)


@inlined
def _subtree(node: int, leaves: Array, factors: Array, below: Array) -> tuple[float, float, float, float]:
    """Its weight, its mean value, its largest absolute value, and its depth."""
    if node >= 0:
        return below[node, 0], below[node, 1], below[node, 2], below[node, 3]
    value = _leaf_value(leaves, ~node, factors)
    return max(np.float64(leaves[~node]["weight"]), 1e-300), value, abs(value), 0.0


@kernel
def _explain_trees(
    packed: Any,
    first: int,
    stop: int,
    all_shares: Array,
    factors: Array,
    codes: Array,
    players: Array,
    rule: Array,
    path: _Path,
    found: Array,
) -> None:
    all_nodes, node_starts, all_leaves, leaf_starts, sets = packed
    n_rows = codes.shape[1]
    for tree in range(first, stop):
        nodes, shares = all_nodes[node_starts[tree] : node_starts[tree + 1]], all_shares[node_starts[tree] :]
        leaves, level = all_leaves[leaf_starts[tree] :], 0 if len(nodes) else -1
        path.sides_done[0] = 0
        # A single row gets calls of its own, which compile without the loops over rows.
        while level >= 0:
            node, side = path.nodes[level], path.sides_done[level]
            if node >= 0 and side < 2:
                path.sides_done[level] += 1
                if shares[node, side] != _NOTHING_BELOW:  # in a forest of many classes, most branches
                    level += 1
                    _enter(nodes[node], side, shares[node, side], sets, codes, players, unsigned(level), path)
                    if n_rows == 1:
                        _multiply(shares[node, side], rule, unsigned(level), 1, path)
                    else:
                        _multiply(shares[node, side], rule, unsigned(level), n_rows, path)
                continue
            if level:
                value = _leaf_value(leaves, ~node, factors) if node < 0 else 1.0
                totals = path.products[level] if node < 0 else path.sums[level]
                if n_rows == 1:
                    _leave(totals, value, rule, unsigned(level), 1, path, found)
                else:
                    _leave(totals, value, rule, unsigned(level), n_rows, path, found)
            level -= 1


@inlined
def _enter(
    node: Any, side: int, share: float, sets: Array, codes: Array, players: Array, level: int, path: _Path
) -> None:
    variable, column, test = players[node["feature"]], codes[node["feature"]], node["test"]
    earlier = path.latest[variable]
    path.nodes[level], path.sides_done[level] = node["child"][side], 0
    path.variables[level], path.earlier[level], path.latest[variable] = variable, earlier, level
    path.shares[level] = path.shares[earlier] * share
    before, after = path.passed[earlier], path.passed[level]
    for row in range(len(column)):
        after[row] = before[row] * (signed(goes_right(test, column[row], sets)) == side)


@inlined
def _multiply(share: float, rule: Array, level: Any, n_rows: int, path: _Path) -> None:
    """Replace the variable's old f by its new one. A row failed before, fails here, or still passes."""
    earlier, z = unsigned(path.earlier[level]), path.shares[level]
    before, after, inverses = path.passed[earlier], path.passed[level], path.inverses
    for point in range(unsigned(rule.shape[1])):
        t = rule[0, point]
        inverses[level, point] = 1 / (z * (1 - t) + t)
        if_before, if_after = z * (1 - t) * inverses[earlier, point] - share, t * inverses[earlier, point]
        above, products, sums = (
            path.products[level - unsigned(1), point],
            path.products[level, point],
            path.sums[level, point],
        )
        for row in range(n_rows):
            products[row] = above[row] * (share + if_before * before[row] + if_after * after[row])
            sums[row] = 0.0


@inlined
def _leave(totals: Array, value: float, rule: Array, level: Any, n_rows: int, path: _Path, found: Array) -> None:
    """Credit the change in (s - z) / f. Along a path these add up to that of the variable's last test."""
    earlier, credit = unsigned(path.earlier[level]), found[unsigned(path.variables[level])]
    before, after = path.passed[earlier], path.passed[level]
    for point in range(unsigned(rule.shape[1])):
        if_before, if_after = (
            -rule[1, point] * path.inverses[earlier, point],
            rule[1, point] * path.inverses[level, point],
        )
        own, above = totals[point], path.sums[level - unsigned(1), point]
        for row in range(n_rows):
            amount = value * own[row]
            credit[row] += amount * (if_before * before[row] + if_after * after[row])
            above[row] += amount
    path.latest[path.variables[level]] = earlier
