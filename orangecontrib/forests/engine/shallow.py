"""Summing shallow trees, such as boosted ones, on bit masks of rows.

Each test becomes a mask of the rows that go right, shared by all trees. A node then costs a few
vector instructions for a whole block of rows, and the turns that a row took index its leaf.
"""

from typing import NamedTuple

import numpy as np

from .coding import Array
from .jit import inlined, kernel, unsigned
from .trees import MISSING_LEFT, MISSING_RIGHT, MORE, Trees

_BYTES = 256  # of a mask. Row `i` is bit `i // _BYTES` of byte `i % _BYTES`.
BLOCK = 8 * _BYTES
_DEEPEST = 8  # a row's turns fill one byte


class _Scratch(NamedTuple):
    masks: Array  # for each variable and code, and a spare one
    reaching: Array  # for each node, the rows that reach it
    places: Array  # for each node, its depth and the turns that lead to it
    turns: Array  # for each depth, the rows that turn right there
    paths: Array  # each row's turns
    values: Array  # the leaf value of each path
    sums: Array  # outputs by rows


def suits(trees: Trees) -> bool:
    """Whether the trees are shallow, each adds to one output, and their masks stay in cache."""
    book = trees.codebook
    if len(trees.nodes) >= len(trees) * 2**_DEEPEST or len(book.edges) + book.n_features > 2**15:
        return False
    outputs = trees.leaves["output"]
    first_outputs = np.repeat(outputs[trees.leaf_starts[:-1]], np.diff(trees.leaf_starts))
    if (outputs >= MORE).any() or (outputs != first_outputs).any() or (book.sizes[book.categorical] > 256).any():
        return False
    roots = level = trees.node_starts[:-1][np.diff(trees.node_starts) > 0]
    for _ in range(_DEEPEST):
        children = trees.nodes["child"][level]
        roots = np.repeat(roots, (children >= 0).sum(axis=1))
        level = roots + children[children >= 0]
    return len(level) == 0


class ShallowWalker:
    """Walks up to BLOCK rows at a time. One thread's own."""

    def __init__(self, trees: Trees) -> None:
        book = trees.codebook
        self._scratch = _Scratch(
            masks=np.empty((len(book.edges) + book.n_features + 1, _BYTES), np.uint8),
            reaching=np.full((2**_DEEPEST, _BYTES), 255, np.uint8),
            places=np.zeros((2**_DEEPEST, 2), np.int64),
            turns=np.empty((_DEEPEST, _BYTES), np.uint8),
            paths=np.empty((8, _BYTES), np.uint8),
            values=np.zeros(2**_DEEPEST),
            sums=np.empty((trees.n_outputs, BLOCK)),
        )

    def sums(self, trees: Trees, codes: Array) -> Array:
        """The sum of leaves, as rows by outputs. Valid until the next call."""
        book, scratch = trees.codebook, self._scratch
        scratch.masks.fill(0)
        scratch.sums.fill(0)
        _sum_trees(
            trees.nodes,
            trees.node_starts,
            trees.leaves,
            trees.leaf_starts,
            trees.sets,
            book.starts,
            book.categorical,
            codes,
            scratch,
        )
        return scratch.sums[:, : codes.shape[1]].T


@kernel
def _sum_trees(
    nodes: Array,
    node_starts: Array,
    leaves: Array,
    leaf_starts: Array,
    sets: Array,
    edge_starts: Array,
    categorical: Array,
    codes: Array,
    scratch: _Scratch,
) -> None:
    for feature in range(len(categorical)):
        masks = scratch.masks[edge_starts[feature] + feature : edge_starts[feature + 1] + feature + 1]
        if len(masks) > 1:
            _fill_masks(codes[feature], categorical[feature], masks)
    for tree in range(len(node_starts) - 1):
        own_leaves = leaves[leaf_starts[tree] :]
        _follow_tree(nodes[node_starts[tree] : node_starts[tree + 1]], own_leaves, sets, edge_starts, scratch)
        for bit in range(8):
            _gather_turns(scratch.turns, bit, scratch.paths[bit])
            sums, paths = scratch.sums[own_leaves[0]["output"], bit * _BYTES :], scratch.paths[bit]
            for i in range(_BYTES):
                sums[i] += scratch.values[paths[i]]


@inlined
def _fill_masks(codes: Array, categorical: bool, masks: Array) -> None:
    """Mask `c` holds the rows with code `c`; for numbers and `c` above 0, with at least `c`."""
    for bit in range(8):
        some = codes[bit * _BYTES : (bit + 1) * _BYTES]
        for i in range(len(some)):
            masks[some[i], i] |= 1 << bit
    if not categorical:
        for code in range(len(masks) - 2, 0, -1):
            _unite(masks[code], masks[code + 1])


@inlined
def _unite(target: Array, source: Array) -> None:
    for i in range(_BYTES):
        target[i] |= source[i]


@inlined
def _clear(mask: Array) -> None:
    for i in range(_BYTES):
        mask[i] = 0


@inlined
def _going_right(feature: int, test: int, sets: Array, edge_starts: Array, masks: Array) -> int:
    """Which mask holds the rows that go right. If none does yet, the spare one is made to."""
    first, index, kind = edge_starts[feature] + feature, test >> 2, test & 3
    if kind == MISSING_LEFT:
        return first + index + 1
    spare = len(masks) - 1
    _clear(masks[spare])
    if kind == MISSING_RIGHT:
        _unite(masks[spare], masks[first + index + 1])
        _unite(masks[spare], masks[first])
    else:
        for code in range(edge_starts[feature + 1] - edge_starts[feature] + 1):
            if sets[index + (code >> 3)] >> (code & 7) & 1:
                _unite(masks[spare], masks[first + code])
    return spare


@inlined
def _follow_tree(nodes: Array, leaves: Array, sets: Array, edge_starts: Array, scratch: _Scratch) -> None:
    """Fill `scratch.turns` and `scratch.values`."""
    for depth in range(_DEEPEST):
        _clear(scratch.turns[depth])
    scratch.values[0] = leaves[0]["value"]
    for number in range(len(nodes)):
        node = nodes[number]
        right = scratch.masks[_going_right(node["feature"], node["test"], sets, edge_starts, scratch.masks)]
        depth, path = scratch.places[number, 0], scratch.places[number, 1]
        here, turns = scratch.reaching[number], scratch.turns[unsigned(depth)]
        for i in range(_BYTES):
            turns[i] |= here[i] & right[i]
        for side in range(2):
            child = node["child"][side]
            if child < 0:
                scratch.values[unsigned(path | side << depth)] = leaves[unsigned(~child)]["value"]
                continue
            scratch.places[unsigned(child), 0] = depth + 1
            scratch.places[unsigned(child), 1] = path | side << depth
            there, flip = scratch.reaching[unsigned(child)], np.uint8(side - 1)
            for i in range(_BYTES):
                there[i] = here[i] & (right[i] ^ flip)


@inlined
def _gather_turns(turns: Array, bit: int, paths: Array) -> None:
    selected = np.uint8(1 << bit)
    for i in range(_BYTES):
        path = np.uint8(0)
        for depth in range(_DEEPEST):
            path = np.uint8(path | np.uint8(np.uint8(turns[depth, i] & selected) != 0) << depth)
        paths[i] = path
