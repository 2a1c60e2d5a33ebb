"""The kernel that grows one tree of a forest, depth first."""

from typing import Any, NamedTuple

import numpy as np

from .coding import Array, Ranks
from .jit import inlined, kernel, signed, unsigned
from .splitting import (
    AMOUNT,
    CONSTANT,
    COUNT,
    NO_SPLIT,
    NONE_MISSING,
    SQUARED_WEIGHT,
    WEIGHT,
    Node,
    Scratch,
    Split,
    best_split,
)
from .trees import IN_SET, LEAF, MISSING_LEFT, MISSING_RIGHT, MORE, NODE, goes_right

SETS_FULL = -1
BIN_BITS = 6  # 64 bins: their occupancy fits one machine word


class Rules(NamedTuple):
    n_classes: int  # 0 for regression
    n_tried: int
    max_depth: int
    min_leaf: int
    min_split: int
    entropy: bool
    majority: bool
    bin_bits: int
    scale: float  # a power of two that keeps the target's squares finite


class Workspace(NamedTuple):
    spare_rows: Array
    features: Array  # those known to be constant in the node come first
    classes: Array  # the classes present in the node
    pending: Array  # a stack of nodes to visit
    random: Array  # the generator's state
    nodes: Array
    leaves: Array
    sets: Array


def make_workspace(n_features: int, n_rows: int, n_classes: int) -> Workspace:
    return Workspace(
        spare_rows=np.empty(n_rows, np.uint32),
        features=np.empty(n_features, np.uint32),
        classes=np.zeros(n_classes + 1, np.uint16),
        pending=np.empty((n_rows + 1, 5), np.int64),
        random=np.zeros(1, np.uint64),
        nodes=np.empty(n_rows, NODE),
        leaves=np.empty(n_rows, LEAF),
        sets=np.empty(2**16, np.uint8),
    )


@kernel
def grow_tree(
    ranks: Ranks,
    target: Array,
    weights: Array,
    all_rows: Array,
    rules: Rules,
    seed: int,
    work: Workspace,
    scratch: Scratch,
    gains: Array,
    stop: Array,
) -> tuple[int, int, int, int]:
    """Grow a tree into `work` and add each variable's gain to `gains`.

    For classes, `all_rows` must be in order of class. Returns the numbers of nodes, leaf entries
    and set bytes, and the depth; or SETS_FULL if `work.sets` is too small.
    """
    work.random[0] = seed
    for feature in range(len(work.features)):
        work.features[feature] = feature
    n_nodes = n_entries = n_set_bytes = deepest = 0
    n_pending = _push(work.pending, 0, 0, len(all_rows), 0, 0, -1)
    while n_pending and not stop[0]:
        n_pending -= 1
        top = work.pending[n_pending]
        start, end, depth, n_constant, branch = top[0], top[1], top[2], top[3], top[4]
        rows = all_rows[start:end]
        node, n_present = _load(rows, target, weights, rules, work, scratch)

        feature, focus, split = -1, 0, Split(NO_SPLIT, 0, 0)
        if node.spread > 0 and depth < rules.max_depth and len(rows) >= rules.min_split:
            if node.n_classes:
                focus = scratch.labels[_draw(work.random, len(rows))]
            feature, split, n_constant = _choose(ranks, rows, node, focus, n_constant, rules, work, scratch)
        if branch >= 0:
            work.nodes[branch >> 1]["child"][branch & 1] = n_nodes if feature >= 0 else ~n_entries
        if feature < 0:
            n_entries = _add_leaf(target[rows[0]], node, n_present, n_entries, rules, work, scratch)
            deepest = max(deepest, depth)
            continue

        if ranks.categorical[feature]:
            n_bytes = (ranks.starts[feature + 1] - ranks.starts[feature] >> 3) + 1
            if n_set_bytes + n_bytes > len(work.sets):
                return SETS_FULL, 0, 0, 0
            _write_set(ranks.codes[feature], rows, split, work.sets[n_set_bytes:][:n_bytes], scratch)
            test = n_set_bytes << 2 | IN_SET
            n_set_bytes += n_bytes
        else:
            test = split.lowest_right - 1 << 2 | (split.missing == MISSING_RIGHT)
        n_left, below, above = _partition(ranks.codes[feature], rows, test, work)
        if not ranks.categorical[feature]:
            values = ranks.values[ranks.starts[feature] : ranks.starts[feature + 1]]
            missing = split.missing
            if missing == NONE_MISSING:  # then a missing value follows most of the rows
                missing = MISSING_RIGHT if 2 * n_left < len(rows) else MISSING_LEFT
            test = _middle_edge(values, below, above) << 2 | missing

        work.nodes[n_nodes]["feature"] = feature
        work.nodes[n_nodes]["test"] = test
        gains[feature] += split.gain
        middle = start + n_left
        n_pending = _push(work.pending, n_pending, middle, end, depth + 1, n_constant, 2 * n_nodes + 1)
        n_pending = _push(work.pending, n_pending, start, middle, depth + 1, n_constant, 2 * n_nodes)
        n_nodes += 1
    return n_nodes, n_entries, n_set_bytes, deepest


@inlined
def _push(pending: Array, count: int, start: int, end: int, depth: int, n_constant: int, branch: int) -> int:
    top = pending[count]
    top[0], top[1], top[2], top[3], top[4] = start, end, depth, n_constant, branch
    return count + 1


@inlined
def _draw(state: Array, bound: int) -> int:
    """A number below `bound`, by the SplitMix64 generator."""
    state[0] += unsigned(0x9E3779B97F4A7C15)
    z = (state[0] ^ state[0] >> unsigned(30)) * unsigned(0xBF58476D1CE4E5B9)
    z = (z ^ z >> unsigned(27)) * unsigned(0x94D049BB133111EB)
    return signed((z >> unsigned(32)) * unsigned(bound) >> unsigned(32))


@inlined
def _load(
    rows: Array, target: Array, weights: Array, rules: Rules, work: Workspace, scratch: Scratch
) -> tuple[Node, int]:
    """Copy the rows' targets and weights side by side, and total them."""
    if rules.n_classes:
        total, amount, squares, n_present = _load_classes(rows, target, weights, work.classes, scratch)
    else:
        total, amount, squares = _load_numbers(rows, target, weights, rules.scale, scratch)
        n_present = 1
    counted = n_present if n_present > 2 or rules.entropy else 0
    spread = squares - amount * amount / total
    node = Node(total, float(len(rows)), amount, spread, counted, rules.entropy, float(rules.min_leaf), rules.bin_bits)
    return node, n_present


@inlined
def _load_classes(
    rows: Array, target: Array, weights: Array, classes: Array, scratch: Scratch
) -> tuple[float, float, float, int]:
    """Partitions keep rows in order of class, so each class is one run."""
    total = amount = squares = 0.0
    i, label = unsigned(0), 0
    while i < unsigned(len(rows)):
        y, run = target[rows[i]], 0.0
        while i < unsigned(len(rows)) and target[rows[i]] == y:
            weight = weights[rows[i]]
            _write_tally(scratch.tallies, i, weight, label)
            scratch.labels[i] = label
            run += weight
            i += unsigned(1)
        classes[label], scratch.class_weights[label] = signed(y), run
        total, amount, squares = total + run, amount + run * label, squares + run * label * label
        label += 1
    return total, amount, squares, label


@inlined
def _load_numbers(
    rows: Array, target: Array, weights: Array, scale: float, scratch: Scratch
) -> tuple[float, float, float]:
    """Targets are measured from the node's first, which keeps their resolution at any offset."""
    first = target[rows[0]] * scale
    total = amount = squares = 0.0
    for i in range(len(rows)):
        weight, value = weights[rows[i]], target[rows[i]] * scale - first
        _write_tally(scratch.tallies, i, weight, value)
        total, amount, squares = total + weight, amount + weight * value, squares + weight * value * value
    return total, amount, squares


@inlined
def _write_tally(tallies: Array, i: int, weight: float, value: float) -> None:
    tallies[i, WEIGHT] = weight
    tallies[i, COUNT] = 1.0
    tallies[i, AMOUNT] = weight * value
    tallies[i, SQUARED_WEIGHT] = weight * weight


@inlined
def _choose(
    ranks: Ranks, rows: Array, node: Node, focus: int, n_constant: int, rules: Rules, work: Workspace, scratch: Scratch
) -> tuple[int, Split, int]:
    """Try variables at random. Those that cannot split this node do not count as tried."""
    features, undrawn_end, n_tried = work.features, len(work.features), 0
    chosen, best = -1, Split(NO_SPLIT, 0, 0)
    while n_tried < rules.n_tried and n_constant < undrawn_end:
        drawn = unsigned(n_constant + _draw(work.random, undrawn_end - n_constant))
        feature = features[drawn]
        split = best_split(ranks, feature, rows, node, focus, scratch)
        if split.gain == CONSTANT:
            place = unsigned(n_constant)
            n_constant += 1
        else:
            undrawn_end -= 1
            place = unsigned(undrawn_end)
            n_tried += split.gain >= NO_SPLIT
        features[drawn], features[place] = features[place], feature
        if split.gain > best.gain:
            chosen, best = signed(feature), split
            if ranks.categorical[feature]:
                _copy(scratch.codes[: len(rows)], scratch.best_grades)
    return chosen, best, n_constant


@inlined
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inlined
def _write_set(column: Array, rows: Array, split: Split, bits: Array, scratch: Scratch) -> None:
    """Categories that are not in the node, missing included, go with most of its rows."""
    n_right = 0
    for i in range(len(rows)):
        n_right += scratch.best_grades[i] >= split.lowest_right
    most_go_right = 2 * n_right > len(rows)
    for i in range(len(bits)):
        bits[i] = 255 if most_go_right else 0
    for i in range(len(rows)):
        code = column[rows[i]]
        right = scratch.best_grades[i] >= split.lowest_right
        bits[code >> 3] = bits[code >> 3] & ~(1 << (code & 7)) | right << (code & 7)


@inlined
def _partition(column: Array, rows: Array, test: int, work: Workspace) -> tuple[int, int, int]:
    """Move the rows that go left to the front, keeping their order, without branches.

    Also returns the nearest codes on each side; 0 if a side has only missing values.
    """
    n_left = n_right = below = unsigned(0)
    above = ~unsigned(0)
    for i in range(len(rows)):
        row = rows[i]
        code = unsigned(column[row])
        right = goes_right(test, code, work.sets)
        rows[n_left] = work.spare_rows[n_right] = row
        n_right += right
        n_left += unsigned(1) - right
        below = max(below, code & right - unsigned(1))
        above = min(above, code - unsigned(1) | right - unsigned(1))
    _copy(work.spare_rows[:n_right], rows[n_left:])
    return signed(n_left), signed(below), signed(above + unsigned(1))


@inlined
def _middle_edge(values: Array, below: int, above: int) -> int:
    """The gap between training values that holds the midpoint of the two sides."""
    if below == 0:  # missing against present
        return 0
    middle = values[below - 1] / 2 + values[above - 1] / 2
    while above - below > 1:
        probe = (below + above) >> 1
        below, above = (probe, above) if values[unsigned(probe - 1)] <= middle else (below, probe)
    return below


@inlined
def _add_leaf(
    first: float, node: Node, n_present: int, n_entries: int, rules: Rules, work: Workspace, scratch: Scratch
) -> int:
    if not rules.n_classes:
        _write_entry(work.leaves[n_entries], first + node.amount / node.weight / rules.scale, node.weight, 0)
        return n_entries + 1
    shares = scratch.class_weights[:n_present]
    total = node.weight
    if rules.majority:
        largest = total = 0.0
        for k in range(n_present):
            largest = max(largest, shares[k])
        for k in range(n_present):
            shares[k] = shares[k] == largest
            total += shares[k]
    for k in range(n_present):
        if shares[k] > 0:
            _write_entry(work.leaves[n_entries], shares[k] / total, node.weight, work.classes[k] | MORE)
            n_entries += 1
    work.leaves[n_entries - 1]["output"] &= MORE - 1
    return n_entries


@inlined
def _write_entry(entry: Any, value: float, weight: float, output: int) -> None:
    entry["value"] = value
    entry["weight"] = weight
    entry["output"] = output
