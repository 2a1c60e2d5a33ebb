"""Permutation importance on packed trees.

Shuffling a variable changes a row's leaf only from the first node where the borrowed value turns
the other way. So each row is walked once, and only those detours are walked again. With few variables
and small trees it is quicker still to predict every shuffled version on bit masks.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from . import masking
from .coding import Array
from .jit import inlined, kernel, signed, unsigned
from .out_of_bag import left_out_rows
from .prediction import finish, masked_sums
from .training import Fit, Training
from .trees import MORE, Tree, Trees, add_leaf, goes_right
from .walking import warm
from .work import Progress, blocks, in_parallel, part, per_thread, silent

_CELLS_PER_BLOCK = 2**19
_DETOURS_OVER_WALKING = 10  # in time, as measured

#: For rows above their lenders: the sums of leaves with each group shuffled, and last with none.
_Sums = Callable[[Array], Array]


class _Detours(NamedTuple):
    """For a block of rows in one tree: where each ends, and where it ends with a group shuffled."""

    leaves: Array  # of each row as it is
    places: Array  # of each detour: its row's place in the block
    groups: Array
    nodes: Array  # where it has got to; in the end `~leaf`
    taken: Array  # rows by groups: whether a detour has begun
    walking: Array
    walking_nodes: Array
    detouring: Array


def _make_detours(n_rows: int, n_groups: int) -> _Detours:
    most = n_rows * n_groups + 1
    return _Detours(
        leaves=np.empty(n_rows, np.uint32),
        places=np.empty(most, np.uint32),
        groups=np.empty(most, np.uint32),
        nodes=np.empty(most, np.int32),
        taken=np.zeros((n_rows, n_groups), np.uint8),
        walking=np.empty(n_rows, np.uint32),
        walking_nodes=np.empty(n_rows, np.uint32),
        detouring=np.empty(most, np.uint32),
    )


def shuffles(n_rows: int, n_repeats: int, seed: int) -> Array:
    random = np.random.default_rng(seed)
    return np.array([random.permutation(n_rows) for _ in range(n_repeats)], np.uint32)


def losses_on_data(
    trees: Trees,
    data: Training,
    group_of: Array,
    donors: Array,
    n_jobs: int | None = -1,
    progress: Progress = silent,
) -> Array:
    """Repeats by groups: how much the ensemble's mean loss rises when a group is shuffled.

    `group_of` numbers each variable's group; each row of `donors` is one shuffle.
    """
    codes = trees.codebook.encode(data.x, n_jobs, part(progress, 0, 0.02))
    group_of, n_groups = group_of.astype(np.uint32), group_of.max() + 1
    n_rows, n_versions = len(data.y), n_groups + 1
    size = max(16, min(4096, _CELLS_PER_BLOCK // (n_groups * trees.n_outputs), 2**19 // len(trees)))
    if n_versions * masking.time_over_walking(trees, n_rows * n_versions) < _DETOURS_OVER_WALKING:
        size = max(1, min(8 * masking.BLOCK, size * n_versions) // n_versions)
        sums_of = _by_masks(trees, codes, group_of)
    else:
        sums_of = _by_detours(trees, codes, group_of, size)

    def rise(task: tuple[int, slice]) -> Array:
        repeat, rows = task
        pairs = np.stack([np.arange(rows.start, rows.stop, dtype=np.uint32), donors[repeat, rows]])
        losses = data.losses(finish(trees, sums_of(pairs)), rows).sum(axis=1)
        return losses[:-1] - losses[-1]

    tasks = [(repeat, rows) for repeat in range(len(donors)) for rows in blocks(n_rows, size)]
    rises = np.zeros((len(donors), n_groups))
    for (repeat, _), found in zip(tasks, in_parallel(rise, tasks, n_jobs, part(progress, 0.02, 1)), strict=True):
        rises[repeat] += found
    return rises / n_rows


def _by_detours(trees: Trees, codes: Array, group_of: Array, size: int) -> _Sums:
    n_groups = group_of.max() + 1
    scratch, each_tree = per_thread(lambda: _make_detours(size, n_groups)), list(trees)

    def sums_of(pairs: Array) -> Array:
        sums = np.zeros((pairs.shape[1], trees.n_outputs))
        changes = np.zeros(((n_groups + 1) * len(sums), trees.n_outputs))
        for tree in each_tree:
            count = _find_detours(tree.nodes, tree.sets, codes, pairs, group_of, scratch())
            _add_changes(tree.leaves, scratch(), count, sums, changes)
        return sums + changes.reshape(-1, *sums.shape)

    return sums_of


def _by_masks(trees: Trees, codes: Array, group_of: Array) -> _Sums:
    is_lent, predicting = (group_of[:, None] == np.arange(group_of.max() + 2))[..., None], masked_sums(trees)

    def sums_of(pairs: Array) -> Array:
        own, lent = (codes.take(rows, axis=1)[:, None] for rows in pairs)
        return predicting(np.where(is_lent, lent, own).reshape(len(codes), -1)).reshape(
            -1, pairs.shape[1], trees.n_outputs
        )

    return sums_of


def losses_out_of_bag(
    training: Training, fit: Fit, group_of: Array, n_jobs: int | None = -1, progress: Progress = silent
) -> Array:
    """Trees by groups: how much each tree's mean loss on its out-of-bag rows rises (Breiman's measure).

    Trees that left out fewer than two rows are skipped.
    """
    trees, bags = fit.trees, fit.bags
    codes = trees.codebook.encode(training.x, n_jobs, part(progress, 0, 0.02))
    group_of, n_groups, y = group_of.astype(np.uint32), group_of.max() + 1, training.y_columns
    size = max(16, min(4096, _CELLS_PER_BLOCK // n_groups))
    scratch = per_thread(lambda: _make_detours(size, n_groups))

    def rise(number: int) -> Array | None:
        tree: Tree = trees[number]
        rows, rises = left_out_rows(bags, number), np.zeros(n_groups)
        factors = training.class_costs(rows) if training.n_classes else training.scales
        donors = rows[shuffles(len(rows), 1, bags.seed + number)[0]]
        for block in blocks(len(rows), size):
            pairs = np.stack([rows[block], donors[block]])
            count = _find_detours(tree.nodes, tree.sets, codes, pairs, group_of, scratch())
            _add_rises(tree.leaves, scratch(), count, y[rows[block]], factors, bool(training.n_classes), rises)
        return rises / len(rows) if len(rows) > 1 else None

    found = in_parallel(rise, range(len(trees)), n_jobs, part(progress, 0.02, 1))
    return np.array([rises for rises in found if rises is not None]).reshape(-1, n_groups)


@kernel
def _find_detours(nodes: Array, sets: Array, codes: Array, pairs: Array, group_of: Array, detours: _Detours) -> int:
    """`pairs` holds the block's rows and, below them, the rows that lend them shuffled values."""
    n_walking = pairs.shape[1]
    warm(nodes, n_walking)
    for place in range(n_walking):
        detours.walking[place], detours.walking_nodes[place], detours.leaves[place] = place, 0, 0
    count = unsigned(0)
    while n_walking and len(nodes):
        kept = unsigned(0)
        for i in range(n_walking):
            place, node = detours.walking[i], nodes[detours.walking_nodes[i]]
            column, group = codes[node["feature"]], group_of[node["feature"]]
            side = goes_right(node["test"], column[pairs[0, place]], sets)
            borrowed_side = goes_right(node["test"], column[pairs[1, place]], sets)
            # Written every time and kept only if it counts, which spares a branch.
            detours.places[count], detours.groups[count] = place, group
            detours.nodes[count] = node["child"][borrowed_side]
            count += (side ^ borrowed_side) & ~unsigned(detours.taken[place, group])
            detours.taken[place, group] |= side ^ borrowed_side
            child = node["child"][side]
            detours.leaves[place] = ~child
            detours.walking[kept], detours.walking_nodes[kept] = place, child
            kept += unsigned(child >= 0)
        n_walking = signed(kept)
    _follow_detours(nodes, sets, codes, pairs, group_of, signed(count), detours)
    return signed(count)


@inlined
def _follow_detours(
    nodes: Array, sets: Array, codes: Array, pairs: Array, group_of: Array, count: int, detours: _Detours
) -> None:
    kept = unsigned(0)
    for detour in range(count):
        detours.taken[detours.places[detour], detours.groups[detour]] = 0
        detours.detouring[kept] = detour
        kept += unsigned(detours.nodes[detour] >= 0)
    while kept:
        n_detouring, kept = signed(kept), unsigned(0)
        for i in range(n_detouring):
            detour = detours.detouring[i]
            node = nodes[unsigned(detours.nodes[detour])]
            lender = pairs[unsigned(group_of[node["feature"]] == detours.groups[detour]), detours.places[detour]]
            child = node["child"][goes_right(node["test"], codes[node["feature"], lender], sets)]
            detours.nodes[detour] = child
            detours.detouring[kept] = detour
            kept += unsigned(child >= 0)


@kernel
def _add_changes(leaves: Array, detours: _Detours, count: int, sums: Array, changes: Array) -> None:
    warm(leaves, count)
    for place in range(len(sums)):
        add_leaf(leaves, detours.leaves[place], 1.0, sums, place)
    for detour in range(count):
        place = detours.places[detour]
        row = detours.groups[detour] * unsigned(len(sums)) + place
        add_leaf(leaves, ~detours.nodes[detour], 1.0, changes, row)
        add_leaf(leaves, detours.leaves[place], -1.0, changes, row)


@kernel
def _add_rises(
    leaves: Array, detours: _Detours, count: int, y: Array, scales: Array, classifies: bool, rises: Array
) -> None:
    for detour in range(count):
        place = detours.places[detour]
        before = _leaf_loss(leaves, detours.leaves[place], y[place], scales, classifies)
        rises[detours.groups[detour]] += (
            _leaf_loss(leaves, ~detours.nodes[detour], y[place], scales, classifies) - before
        )


@inlined
def _leaf_loss(leaves: Array, leaf: int, y: Array, scales: Array, classifies: bool) -> float:
    """`scales` has a factor for each column of numbers, or the cost of missing each class."""
    best = entry = unsigned(leaf)
    if not classifies:
        loss = 0.0
        for k in range(len(scales)):
            loss += ((leaves[entry + unsigned(k)]["value"] - y[k]) * scales[k]) ** 2
        return loss
    while leaves[entry]["output"] >= MORE:
        entry += unsigned(1)
        best = entry if leaves[entry]["value"] > leaves[best]["value"] else best
    return scales[signed(y[0])] * (leaves[best]["output"] & (MORE - 1) != y[0])
