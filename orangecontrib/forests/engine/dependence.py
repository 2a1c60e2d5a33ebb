"""Partial dependence on packed trees.

A tree is walked once for a whole grid. A node that tests a swept variable parts the grid's
points, kept as the bits of a mask, and sends all rows both ways. Any other node parts the rows.
A leaf is added only where a run of points begins and ends; cumulative sums then fill the runs.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import softmax

from .coding import Array, Matrix
from .jit import inlined, kernel, signed, trailing_zeros, unsigned
from .prediction import finish
from .trees import Trees, add_leaf, goes_right
from .work import Progress, blocks, in_parallel, part, per_thread, silent

MAX_POINTS = 64  # the bits of a mask

#: The mean prediction, each row's prediction, or the mean before a boosted model's softmax.
Kind = Literal["mean", "each", "margin"]

_CELLS_PER_BLOCK = 2**18
_WALKS_PER_TASK = 2**21


class Grids(NamedTuple):
    points: Matrix  # points by columns. A column's values past its variable's size are not used.
    variable_of: Array  # of each column
    sizes: Array  # of each variable's grid


class _Sweep(NamedTuple):
    axis_of: Array  # of each column: 1 or 2 if it is swept, else 0
    codes: Array  # columns by points
    n_first: int
    n_second: int
    n_kept: int  # how many rows are kept apart in the sums; 1 pools them


def sweep(
    trees: Trees,
    x: Matrix,
    grids: Grids,
    wanted: Sequence[Sequence[int]],
    kind: Kind = "mean",
    n_jobs: int | None = -1,
    progress: Progress = silent,
) -> list[Array]:
    """For each variable or pair in `wanted`: its grid's axes, then rows if `kind` is "each", then outputs."""
    codes, point_codes = trees.codebook.encode(x, n_jobs, part(progress, 0, 0.02)), trees.codebook.encode(grids.points)
    n_rows = x.shape[0]
    pooled = kind == "margin" or (kind == "mean" and (trees.averaged or trees.n_outputs == 1))
    stack = per_thread(lambda: np.empty((np.diff(trees.node_starts).max() + 1, 5), np.int64))

    def row_blocks(variables: Sequence[int]) -> list[slice]:
        most = n_rows if pooled else _CELLS_PER_BLOCK // (grids.sizes[list(variables)].prod() * trees.n_outputs)
        return blocks(n_rows, max(16, min(int(most), _WALKS_PER_TASK // len(trees))), 1 if len(wanted) > 1 else n_jobs)

    def walk(task: tuple[int, slice]) -> Array:
        variables, rows = list(wanted[task[0]]), task[1]
        axis_of = sum(axis * (grids.variable_of == variable) for axis, variable in enumerate(variables, 1))
        shape, count = grids.sizes[variables].tolist(), rows.stop - rows.start
        plan = _Sweep(np.asarray(axis_of, np.uint8), point_codes, shape[0], [*shape, 1][1], 1 if pooled else count)
        sums = np.zeros((*shape, plan.n_kept, trees.n_outputs))
        _sweep_trees(
            (trees.nodes, trees.node_starts, trees.leaves, trees.leaf_starts, trees.sets),
            np.ascontiguousarray(codes[:, rows]),
            np.arange(count, dtype=np.uint32),
            plan,
            stack(),
            sums.reshape(-1, trees.n_outputs),
        )
        for axis in range(len(shape)):
            for before, after in pairwise(np.moveaxis(sums, axis, 0)):  # several times faster than cumsum
                after += before
        if pooled:
            return sums[..., 0, :] / len(trees) if trees.averaged else sums[..., 0, :] + count * trees.base
        if kind == "each":
            return finish(trees, sums)
        # numpy is slow along a short last axis, so the rows go there.
        margins = np.ascontiguousarray(sums.swapaxes(-1, -2)) + trees.base[:, None]
        return softmax(margins, axis=-2).sum(axis=-1)

    tasks = [(number, rows) for number, variables in enumerate(wanted) for rows in row_blocks(variables)]
    found: list[list[Array]] = [[] for _ in wanted]
    for (number, _), piece in zip(tasks, in_parallel(walk, tasks, n_jobs, part(progress, 0.02, 1)), strict=True):
        found[number] = [*found[number], piece] if kind == "each" else [sum(found[number], piece / n_rows)]
    return [np.concatenate(pieces, axis=-2) for pieces in found]


@kernel
def _sweep_trees(packed: Any, codes: Array, rows: Array, plan: _Sweep, stack: Array, sums: Array) -> None:
    nodes, node_starts, leaves, leaf_starts, sets = packed
    for tree in range(len(node_starts) - 1):
        own_nodes = nodes[node_starts[tree] : node_starts[tree + 1]]
        _sweep_tree(own_nodes, leaves[leaf_starts[tree] :], sets, codes, rows, plan, stack, sums)


@inlined
def _sweep_tree(
    nodes: Array, leaves: Array, sets: Array, codes: Array, rows: Array, plan: _Sweep, stack: Array, sums: Array
) -> None:
    """Rows are parted in place, so a range that goes both ways still holds the same rows on its second turn."""
    node, start, end = 0 if len(nodes) else ~0, 0, len(rows)
    first, second, height = _all_points(plan.n_first), _all_points(plan.n_second), 0
    while True:
        if node < 0:
            _add_runs(leaves, ~node, rows[start:end], first, second, plan, sums)
            if height == 0:
                return
            height -= 1
            later = stack[height]
            node, start, end, first, second = later[0], later[1], later[2], later[3], later[4]
            continue
        record, later = nodes[unsigned(node)], stack[height]
        axis, test = plan.axis_of[record["feature"]], record["test"]
        later[0], later[1], later[2], later[3], later[4] = record["child"][1], start, end, first, second
        if axis == 0:
            middle = start + _part_rows(codes[record["feature"]], test, sets, rows[start:end])
            any_left, any_right = middle > start, middle < end
            later[1], end = middle, middle if any_left else end
        else:
            points = first if axis == 1 else second
            right = points & _points_going_right(
                plan.codes[record["feature"]][: max(plan.n_first, plan.n_second)], test, sets
            )
            any_left, any_right = right != points, right != 0
            later[2 + axis], points = right, points ^ right if any_left else points
            first, second = (points, second) if axis == 1 else (first, points)
        height += any_left & any_right
        node = signed(record["child"][unsigned(not any_left)])


@inlined
def _all_points(count: int) -> int:
    return signed(~unsigned(0) >> unsigned(MAX_POINTS - count))


@inlined
def _part_rows(column: Array, test: int, sets: Array, rows: Array) -> int:
    n_left = unsigned(0)
    for i in range(len(rows)):
        row = rows[unsigned(i)]
        rows[unsigned(i)] = rows[n_left]
        rows[n_left] = row
        n_left += unsigned(1) - goes_right(test, column[row], sets)
    return signed(n_left)


@inlined
def _points_going_right(codes: Array, test: int, sets: Array) -> int:
    mask = unsigned(0)
    for point in range(len(codes)):
        mask |= goes_right(test, codes[unsigned(point)], sets) << unsigned(point)
    return signed(mask)


@inlined
def _add_runs(leaves: Array, leaf: int, rows: Array, first: int, second: int, plan: _Sweep, sums: Array) -> None:
    steps, sign = (first ^ first << 1) & _all_points(plan.n_first), 1.0
    while steps:
        across, factor = (second ^ second << 1) & _all_points(plan.n_second), sign
        while across:
            cell = unsigned((trailing_zeros(steps) * plan.n_second + trailing_zeros(across)) * plan.n_kept)
            if plan.n_kept == 1:
                add_leaf(leaves, leaf, factor * len(rows), sums, cell)
            else:
                for i in range(len(rows)):
                    add_leaf(leaves, leaf, factor, sums, cell + rows[unsigned(i)])
            across, factor = across & (across - 1), -factor
        steps, sign = steps & (steps - 1), -sign
