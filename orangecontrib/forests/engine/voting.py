"""A forest's winning classes alone, which takes less work than their probabilities do."""

from typing import NamedTuple

import numpy as np

from .coding import Array, Matrix
from .jit import inlined, kernel, unsigned
from .prediction import block_size, encode_block, row_blocks
from .trees import IN_SET, MORE, Trees, goes_right
from .walking import Walker
from .work import Progress, blocks, per_thread, run_all, silent

#: Shares of the trees after which rows are checked. On maps most rows are settled at the first.
_STAGES = (0.54, 0.72)
_TREES_PER_CALL = 4
#: In trees this small on average, testing every row at every node, in vectors, is quicker than following rows.
_SMALL_TREE = 40
_CHUNK = 512  # rows whose masks stay in cache


class _Tally(NamedTuple):
    masks: Array  # nodes by rows: all ones where a row reaches the node. The last two are for leaves.
    votes: Array  # classes by rows, in whole units


def winners(trees: Trees, x: Matrix, n_jobs: int | None = -1, progress: Progress = silent) -> Array:
    """Equals `predict(...).argmax(axis=1)` for a forest with one class target."""
    result = np.full(x.shape[0], -1, np.intp)
    size = min(block_size(trees), x.shape[0])
    x, tasks = row_blocks(x, size, n_jobs)
    walker = per_thread(lambda: Walker(size))
    are_small = (
        len(trees.leaves) <= _SMALL_TREE * len(trees) and len(trees) <= 2000 and trees.codebook.code_type == np.uint16
    )

    def decide(block: slice) -> None:
        codes, found = encode_block(trees, x[block]), result[block]
        if not are_small:
            found[:] = _by_walking(trees, codes, walker())
            return
        shapes = np.diff(trees.node_starts).max() + 2, trees.n_outputs + 3
        tally = _Tally(*(np.empty((count, _CHUNK), np.uint16) for count in shapes))
        _clear_winners(trees.nodes, trees.node_starts, trees.leaves, trees.leaf_starts, trees.sets, codes, tally, found)
        if len(close := np.flatnonzero(found < 0)):
            found[close] = _by_walking(trees, codes.take(close, axis=1), walker())

    run_all(decide, tasks, n_jobs, progress)
    return result


def _by_walking(trees: Trees, codes: Array, walker: Walker) -> Array:
    """Each tree gives out one vote, so a class that has over half of all votes cannot be overtaken."""
    result, rows = np.empty(codes.shape[1], np.intp), np.arange(codes.shape[1])
    sums, start = np.zeros((len(rows), trees.n_outputs)), 0
    for end in (*(int(share * len(trees)) + 1 for share in _STAGES), len(trees)):
        for some in blocks(end - start, _TREES_PER_CALL * block_size(trees) // len(rows)):
            walker.add_leaves(trees, slice(start + some.start, start + some.stop), codes, sums)
        result[rows] = leading = (sums / len(trees) if end == len(trees) else sums).argmax(axis=1)
        votes = sums.ravel().take(leading + np.arange(0, sums.size, trees.n_outputs))
        is_open = np.flatnonzero(votes <= len(trees) * 0.5001)
        if end == len(trees) or not len(is_open):
            break
        rows, codes, sums, start = rows[is_open], codes.take(is_open, axis=1), sums[is_open], end
    return result


@kernel
def _clear_winners(
    nodes: Array,
    node_starts: Array,
    leaves: Array,
    leaf_starts: Array,
    sets: Array,
    codes: Array,
    tally: _Tally,
    found: Array,
) -> None:
    """Votes are rounded down to fit 16 bits. Rows whose winner that could change are left as they are."""
    n_trees, votes = len(node_starts) - 1, tally.votes
    unit = 65_535 // n_trees
    for start in range(0, len(found), _CHUNK):
        count = min(_CHUNK, len(found) - start)
        for output in range(len(votes)):
            for i in range(count):
                votes[output, i] = 0
        for tree in range(n_trees):
            own_nodes, own_leaves = nodes[node_starts[tree] : node_starts[tree + 1]], leaves[leaf_starts[tree] :]
            for i in range(count):
                tally.masks[0, i] = 0xFFFF
            if not len(own_nodes):
                _add_votes(own_leaves, 0, unit, tally.masks[0], votes, count)
            for number in range(len(own_nodes)):
                node = own_nodes[number]
                low, high = node["child"][0], node["child"][1]
                left, right = tally.masks[low if low >= 0 else -2], tally.masks[high if high >= 0 else -1]
                _part(
                    node["test"], sets, codes[node["feature"]][start : start + count], tally.masks[number], left, right
                )
                if low < 0:
                    _add_votes(own_leaves, ~low, unit, left, votes, count)
                if high < 0:
                    _add_votes(own_leaves, ~high, unit, right, votes, count)

        most, next_most, leading = votes[-1], votes[-2], votes[-3]
        for output in range(len(votes) - 3):
            own = votes[output]
            for i in range(count):
                leading[i] = np.uint16(output) if own[i] > most[i] else leading[i]
                next_most[i] = max(next_most[i], min(own[i], most[i]))
                most[i] = max(most[i], own[i])
        for i in range(count):
            if most[i] - next_most[i] > n_trees:
                found[start + i] = leading[i]


@inlined
def _part(test: int, sets: Array, column: Array, mask: Array, left: Array, right: Array) -> None:
    if test & 3 == IN_SET:
        for i in range(len(column)):
            right[i] = mask[i] if goes_right(test, column[i], sets) else 0
    else:  # `goes_right` in 16 bits, which fill a vector four times as well
        kind = np.uint16(test & 3)
        edge = np.uint16((test >> 2) + 1 - kind)
        for i in range(len(column)):
            right[i] = mask[i] & (np.uint16(0xFFFF) if np.uint16(column[i] - kind) >= edge else np.uint16(0))
    for i in range(len(column)):
        left[i] = mask[i] ^ right[i]


@inlined
def _add_votes(leaves: Array, leaf: int, unit: int, mask: Array, votes: Array, count: int) -> None:
    entry = unsigned(leaf)
    while True:
        output = leaves[entry]["output"]
        share, own = np.uint16(leaves[entry]["value"] * unit), votes[output & (MORE - 1)]
        for i in range(count):
            own[i] += mask[i] & share
        if output < MORE:
            return
        entry += unsigned(1)
