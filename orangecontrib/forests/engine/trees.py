"""The one tree format, in which both forests and boosted models end."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .coding import Array, Codebook
from .errors import InputError
from .jit import inlined, kernel, unsigned

# An inner node. Leaves take no node: a negative child is `~leaf`. Children count from the
# start of their own tree and come after their parent.
NODE = np.dtype([("feature", "<u4"), ("test", "<u4"), ("child", "<i4", 2)])

# A test is `index << 2 | kind`. A numeric one sends a row right if its value is at least the
# variable's edge number `index`, and missing values to the side that its kind names. A category
# test sends it right if its code's bit is set in the bytes of `sets` that begin at `index`.
MISSING_LEFT, MISSING_RIGHT, IN_SET = 0, 1, 2

# A leaf is a run of entries, named by its first. Each adds `value` to one output; all but the
# last have MORE set. So a pure leaf is one entry however many classes there are. Values are
# float64 so that targets keep their resolution; `weight` is the leaf's training weight.
LEAF = np.dtype([("value", "<f8"), ("weight", "<f4"), ("output", "<u2")])
MORE = 0x8000


class Tree(NamedTuple):
    """One tree. With no nodes, it is its first leaf."""

    nodes: Array
    leaves: Array
    sets: Array


@dataclass(frozen=True)
class Trees:
    """An ensemble. If `averaged`, it predicts the mean of its leaves. Otherwise it adds them to
    `base`, and turns several outputs into probabilities by softmax."""

    nodes: Array
    node_starts: Array
    leaves: Array
    leaf_starts: Array
    sets: Array
    codebook: Codebook
    base: Array  # one for each output
    averaged: bool

    @classmethod
    def pack(
        cls, trees: Sequence[Tree], codebook: Codebook, base: Array, averaged: bool, midway: bool = False
    ) -> "Trees":
        """Edges that no node tests are dropped. With `midway`, the codebook holds the training values."""
        node_starts = _starts(len(tree.nodes) for tree in trees)
        set_starts = _starts(len(tree.sets) for tree in trees)
        if set_starts[-1] >= 2**30:
            raise InputError("The category splits take over 1 GB. Use fewer trees or larger leaves.")
        nodes = _join([tree.nodes for tree in trees], NODE)
        for tree in np.flatnonzero(np.diff(set_starts)):
            tests = nodes["test"][node_starts[tree] : node_starts[tree + 1]]
            tests[(tests & 3) == IN_SET] += np.uint32(set_starts[tree] << 2)
        return cls(
            nodes=nodes,
            node_starts=node_starts,
            leaves=_join([tree.leaves for tree in trees], LEAF),
            leaf_starts=_starts(len(tree.leaves) for tree in trees),
            sets=np.concatenate([tree.sets for tree in trees]),
            codebook=codebook.subset(_renumber_edges(nodes, codebook), midway),
            base=base,
            averaged=averaged,
        )

    def __len__(self) -> int:
        return len(self.node_starts) - 1

    def __getitem__(self, index: int) -> Tree:
        return Tree(
            self.nodes[self.node_starts[index] : self.node_starts[index + 1]],
            self.leaves[self.leaf_starts[index] : self.leaf_starts[index + 1]],
            self.sets,
        )

    def __iter__(self) -> Iterator[Tree]:
        return map(self.__getitem__, range(len(self)))

    def between(self, start: int, stop: int) -> "Trees":
        """Some of the trees, without copying them."""
        nodes, leaves = self.node_starts[start : stop + 1], self.leaf_starts[start : stop + 1]
        return replace(
            self,
            nodes=self.nodes[nodes[0] : nodes[-1]],
            node_starts=nodes - nodes[0],
            leaves=self.leaves[leaves[0] : leaves[-1]],
            leaf_starts=leaves - leaves[0],
        )

    @property
    def n_outputs(self) -> int:
        return len(self.base)


def _starts(lengths: Iterable[int]) -> Array:
    return np.cumsum([0, *lengths], dtype=np.int64)


def _join(records: list[Array], record: np.dtype) -> Array:
    # numpy copies records field by field, ten times slower than bytes.
    return np.concatenate([array.view(np.uint8) for array in records]).view(record)


@inlined
def goes_right(test: int, code: int, sets: Array) -> Any:
    index, kind = unsigned(test >> 2), unsigned(test & 3)
    if kind == IN_SET:
        return unsigned(sets[index + unsigned(code >> 3)] >> (code & 7) & 1)
    # With MISSING_RIGHT, code 0 wraps around to the largest number.
    return unsigned(unsigned(code) - kind >= index + unsigned(1) - kind)


@inlined
def add_leaf(leaves: Array, leaf: int, factor: float, sums: Array, row: int) -> None:
    entry = unsigned(leaf)
    while True:
        output = leaves[entry]["output"]
        sums[row, unsigned(output & (MORE - 1))] += factor * leaves[entry]["value"]
        if output < MORE:
            return
        entry += unsigned(1)


def _renumber_edges(nodes: Array, book: Codebook) -> Array:
    """Make the tests count only the edges that are in use, and return the places of those."""
    used, tested = np.zeros(len(book.edges), np.bool_), np.zeros(book.n_features, np.bool_)
    _mark_edges(nodes, book.starts, used, tested)
    for feature in np.flatnonzero(tested & book.categorical):
        used[book.starts[feature] : book.starts[feature + 1]] = True
    kept, tests = np.flatnonzero(used), np.empty((len(used), 1), np.uint32)
    firsts = np.searchsorted(kept, book.starts)
    tests[kept, 0] = np.arange(len(kept)) - np.repeat(firsts[:-1], np.diff(firsts)) << 2
    rewrite_nodes(nodes, book.starts, tests, np.arange(book.n_features))
    return kept


@kernel
def _mark_edges(nodes: Array, starts: Array, used: Array, tested: Array) -> None:
    for i in range(len(nodes)):
        feature, test = nodes[i]["feature"], nodes[i]["test"]
        tested[feature] = True
        if test & 3 != IN_SET:
            used[starts[feature]] = used[starts[feature] + (test >> 2)] = True


@kernel
def rewrite_nodes(nodes: Array, starts: Array, tests: Array, features: Array) -> None:
    """In place. `features` has each variable's new number, and `tests` the new test for each edge and
    numeric kind; or in one column, for each edge without its kind."""
    for i in range(len(nodes)):
        feature, test = nodes[i]["feature"], nodes[i]["test"]
        if test & 3 != IN_SET:
            new = tests[starts[feature] + (test >> 2)]
            nodes[i]["test"] = new[test & 3] if len(new) > 1 else new[0] | test & 3
        nodes[i]["feature"] = features[feature]
