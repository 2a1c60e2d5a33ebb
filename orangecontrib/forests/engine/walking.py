"""Finding the leaf that each row reaches, in trees of any depth.

Sets of rows are pushed down a tree by partitioning, which reads each node once. When a set gets
too small to pay for that, its rows join a queue, and all of those step down in lockstep.
"""

from typing import NamedTuple

import numpy as np

from .coding import Array
from .jit import inlined, kernel, prefetch, signed, unsigned
from .trees import Trees, add_leaf, goes_right

_SMALL_SET = 32


class _Scratch(NamedTuple):
    rows: Array  # two buffers, which alternate with depth
    pending: Array  # a stack of sets: node, buffer, start, end
    queued_rows: Array
    queued_nodes: Array


class Walker:
    """Walks up to `n_rows` rows at a time. One thread's own."""

    def __init__(self, n_rows: int) -> None:
        self._every_row = np.arange(n_rows, dtype=np.uint32)
        self._scratch = _Scratch(
            rows=np.empty((2, n_rows), np.uint32),
            pending=np.empty((n_rows // _SMALL_SET + 2, 4), np.int64),
            queued_rows=np.empty(n_rows, np.uint32),
            queued_nodes=np.empty(n_rows, np.uint32),
        )

    def leaves(self, trees: Trees, which: slice, codes: Array, rows: Array | None = None) -> Array:
        """Leaves as trees by rows, numbered within each tree. Only those of `rows` are filled in."""
        starts = trees.node_starts[which.start : which.stop + 1]
        found = np.empty((len(starts) - 1, codes.shape[1]), np.uint32)
        rows = self._every_row[: codes.shape[1]] if rows is None else rows
        _find_leaves(trees.nodes, starts, trees.sets, codes, rows, self._scratch, found)
        return found

    def add_leaves(self, trees: Trees, which: slice, codes: Array, sums: Array) -> None:
        found = self.leaves(trees, which, codes)
        _add_leaves(trees.leaves, trees.leaf_starts[which.start :], found, sums)


@kernel
def _find_leaves(
    all_nodes: Array, starts: Array, sets: Array, codes: Array, rows: Array, scratch: _Scratch, found: Array
) -> None:
    for tree in range(len(found)):
        nodes = all_nodes[starts[tree] : starts[tree + 1]]
        warm(nodes, len(rows))
        n_queued = _push_sets(nodes, sets, codes, rows, scratch, found[tree])
        while n_queued:
            n_queued = _step_queue(nodes, sets, codes, n_queued, scratch, found[tree])


@inlined
def _push_sets(nodes: Array, sets: Array, codes: Array, all_rows: Array, scratch: _Scratch, found: Array) -> int:
    node, buffer, start, end = 0 if len(nodes) else ~0, 0, 0, len(all_rows)
    rows = all_rows
    n_pending = n_queued = 0
    while True:
        if node >= 0 and len(rows) >= _SMALL_SET:
            buffer = 1 - buffer
            sides = scratch.rows[buffer, start:end]
            n_left = _partition(codes[nodes[node]["feature"]], nodes[node]["test"], sets, rows, sides)
            # The larger side waits, which bounds the stack.
            side = signed(2 * n_left > len(rows))
            middle, later = start + n_left, scratch.pending[n_pending]
            later[0], later[1] = nodes[node]["child"][1 - side], buffer
            later[2], later[3] = (start, middle) if side else (middle, end)
            n_pending += 1
            node = nodes[node]["child"][side]
            start, end = (middle, end) if side else (start, middle)
        else:
            if node < 0:
                for i in range(len(rows)):
                    found[rows[i]] = ~node
            else:
                for i in range(len(rows)):
                    scratch.queued_rows[unsigned(n_queued + i)] = rows[i]
                    scratch.queued_nodes[unsigned(n_queued + i)] = node
                n_queued += len(rows)
            if n_pending == 0:
                return n_queued
            n_pending -= 1
            later = scratch.pending[n_pending]
            node, buffer, start, end = later[0], later[1], later[2], later[3]
        rows = scratch.rows[buffer, start:end]


@inlined
def _partition(column: Array, test: int, sets: Array, rows: Array, sides: Array) -> int:
    """Fill `sides` from both ends. Writing each row to both spares a branch."""
    left, right = unsigned(0), unsigned(len(rows) - 1)
    for i in range(len(rows)):
        row = rows[i]
        went_right = goes_right(test, column[row], sets)
        sides[left] = sides[right] = row
        left += unsigned(1) - went_right
        right -= went_right
    return signed(left)


@inlined
def _step_queue(nodes: Array, sets: Array, codes: Array, n_queued: int, scratch: _Scratch, found: Array) -> int:
    """Move each queued row one level down, and keep those that are not yet in a leaf."""
    kept = unsigned(0)
    for i in range(n_queued):
        row, node = scratch.queued_rows[i], nodes[scratch.queued_nodes[i]]
        child = node["child"][goes_right(node["test"], codes[node["feature"], row], sets)]
        found[row] = ~child
        scratch.queued_rows[kept], scratch.queued_nodes[kept] = row, child
        kept += unsigned(child >= 0)
    return signed(kept)


@kernel
def _add_leaves(all_leaves: Array, starts: Array, found: Array, sums: Array) -> None:
    for tree in range(len(found)):
        leaves = all_leaves[starts[tree] : starts[tree + 1]]
        warm(leaves, found.shape[1])
        for row in range(found.shape[1]):
            add_leaf(leaves, found[tree, row], 1.0, sums, row)


@inlined
def warm(records: Array, n_rows: int) -> None:
    """Read ahead in order what `n_rows` rows are about to read at random."""
    if 4 * n_rows > len(records):
        for i in range(0, len(records), 4):
            prefetch(records, i)
