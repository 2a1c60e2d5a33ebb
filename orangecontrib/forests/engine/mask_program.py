"""Trees as a straight run of steps on bit masks of rows, which `masking` carries out.

Number a tree's leaves from left to right. A node stands between two of them, and its step finds the
rows that end in any leaf after that *gap*. Its ancestors have done so for the gaps on both sides of
its subtree, and its test tells which of those two answers holds for each row.

A leaf's rows are those after the gap before it, less those after the gap behind it. So a *tally* of
some leaves is the exclusive or of the gaps at which one enters or leaves them. There is a tally for
each class if leaves are plain votes, and else one for each binary digit of the leaves' numbers.
Those are a Gray code, in which one digit changes at each gap.
"""

from typing import Any, NamedTuple

import numpy as np

from .coding import Array
from .jit import inlined, kernel, signed, trailing_zeros, unsigned
from .trees import IN_SET, MISSING_RIGHT, MORE, Trees

#: `tests` are two masks, either of which sends a row right. The others are places in the workspace.
STEP = np.dtype(
    [("tests", "<u4", 2), ("before", "<u2"), ("behind", "<u2"), ("own", "<u2"), ("tallies", "<u2", 2)], True
)

#: The workspace begins with these. A mask for each tally follows, and then one for each depth.
NO_ROW, EVERY_ROW, SPARE, FIRST_TALLY = range(4)
DIGITS = 16

_MOST_MIXED = 0.01  # of the weight. Rows in such leaves are walked again.


class Program(NamedTuple):
    #: For each tree a step for each leaf, since the gap before the first has one too.
    steps: Array
    starts: Array
    #: Whether tallies are classes. The last is then for the leaves that are no plain vote.
    counts_votes: bool
    n_tallies: int
    #: Otherwise each tree adds to `width` outputs, from tables that have a value for each leaf number.
    width: int
    first_outputs: Array
    tables: Array
    table_starts: Array
    #: Variable and test, for the tests on sets of categories. Their masks follow those of the codes.
    set_tests: Array


def table_width(trees: Trees) -> int:
    """How many outputs a tree adds to; 0 if nearly all rows end in leaves that just add one to a class."""
    some = trees.leaves[:: len(trees.leaves) // 4096 + 1]
    if some["weight"][some["value"] != 1].sum() < _MOST_MIXED * some["weight"].sum():
        return 0
    if trees.n_outputs == 1 or (some["output"] >= MORE).any():
        return trees.n_outputs
    firsts = np.repeat(_first_outputs(trees) & (MORE - 1), np.diff(trees.leaf_starts))
    return 1 if (trees.leaves["output"] == firsts).all() else trees.n_outputs


def _first_outputs(trees: Trees) -> Array:
    return trees.leaves["output"][trees.leaf_starts[:-1]].astype(np.int64)


def write_program(trees: Trees) -> Program:
    book, sizes, width = trees.codebook, np.diff(trees.node_starts) + 1, table_width(trees)
    table_starts = np.append(0, np.cumsum(width << np.frexp(sizes - 1)[1].astype(np.int64)))

    in_set = np.flatnonzero(trees.nodes["test"] & 3 == IN_SET if book.categorical.any() else [])
    keys = trees.nodes["feature"][in_set].astype(np.int64) << 32 | trees.nodes["test"][in_set]
    set_masks, (keys, places) = np.empty(len(trees.nodes), np.int64), np.unique(keys, return_inverse=True)
    set_masks[in_set] = len(book.edges) + book.n_features + places

    program = Program(
        steps=np.empty(sizes.sum(), STEP),
        starts=np.append(0, np.cumsum(sizes)),
        counts_votes=not width,
        n_tallies=DIGITS if width else trees.n_outputs + 1,
        width=width,
        first_outputs=_first_outputs(trees) * (width < trees.n_outputs),
        tables=np.zeros(table_starts[-1]),
        table_starts=table_starts,
        set_tests=np.column_stack([keys >> 32, keys & 0xFFFFFFFF]),
    )
    packed = trees.nodes, trees.node_starts, trees.leaves, trees.leaf_starts
    _write_steps(packed, book.starts, set_masks, np.empty((sizes.max(), 2), np.int64), program)
    return program


@kernel
def _write_steps(packed: Any, edge_starts: Array, set_masks: Array, waiting: Array, program: Program) -> None:
    all_nodes, node_starts, all_leaves, leaf_starts = packed
    for tree in range(len(node_starts) - 1):
        nodes, leaves = all_nodes[node_starts[tree] : node_starts[tree + 1]], all_leaves[leaf_starts[tree] :]
        steps = program.steps[program.starts[tree] :]
        _set_step(steps[0], 0, 0, EVERY_ROW, EVERY_ROW, SPARE)
        node, before, behind, own = 0 if len(nodes) else ~0, EVERY_ROW, NO_ROW, FIRST_TALLY + program.n_tallies
        n_steps, n_leaves, height, gap, last_tally = 1, 0, 0, 0, SPARE
        while True:
            if node >= 0:
                one, other = _masks_of(nodes[node], edge_starts, set_masks[node_starts[tree] + node])
                _set_step(steps[n_steps], one, other, before, behind, own)
                waiting[height, 0], waiting[height, 1] = nodes[node]["child"][1], n_steps
                node, behind, own = signed(nodes[node]["child"][0]), own, own + 1
                n_steps, height = n_steps + 1, height + 1
                continue
            if program.counts_votes:
                is_vote = leaves[~node]["value"] == 1 and leaves[~node]["output"] < MORE
                tally = FIRST_TALLY + (signed(leaves[~node]["output"]) if is_vote else program.n_tallies - 1)
                steps[gap]["tallies"][0], steps[gap]["tallies"][1] = last_tally, tally
                last_tally = tally
            else:
                steps[gap]["tallies"][0] = FIRST_TALLY + trailing_zeros(n_leaves) if n_leaves else SPARE
                _note_values(leaves, ~node, tree, n_leaves ^ n_leaves >> 1, program)
            if not height:
                break
            n_leaves, height = n_leaves + 1, height - 1
            node, gap = waiting[height, 0], waiting[height, 1]
            before, behind, own = signed(steps[gap]["own"]), signed(steps[gap]["behind"]), steps[gap]["own"] + 1


@inlined
def _set_step(step: Any, one: int, other: int, before: int, behind: int, own: int) -> None:
    step["tests"][0], step["tests"][1] = one, other
    step["before"], step["behind"], step["own"] = before, behind, own


@inlined
def _masks_of(node: Any, edge_starts: Array, set_mask: int) -> tuple[int, int]:
    """A variable has a mask for missing values, and then one for each edge."""
    missing, test = edge_starts[node["feature"]] + node["feature"], signed(node["test"])
    if test & 3 == IN_SET:
        return set_mask, set_mask
    above = missing + 1 + (test >> 2)
    return above, missing if test & 3 == MISSING_RIGHT else above


@inlined
def _note_values(leaves: Array, leaf: int, tree: int, number: int, program: Program) -> None:
    start, entry = program.table_starts[tree], unsigned(leaf)
    size = (program.table_starts[tree + 1] - start) // program.width
    while True:
        output = (leaves[entry]["output"] & (MORE - 1)) - program.first_outputs[tree]
        program.tables[start + output * size + number] += leaves[entry]["value"]
        if leaves[entry]["output"] < MORE:
            return
        entry += unsigned(1)
