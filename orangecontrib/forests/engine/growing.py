"""The kernel that grows one tree of a forest, depth first."""

from typing import Any, NamedTuple

import numpy as np

from .bins import gather
from .coding import Array, Ranks
from .jit import inlined, kernel, signed, unsigned
from .loading import Rules, Sample, load_flags, load_node, take_sample
from .scanning import NO_SPLIT
from .scratch import Node, Scratch
from .splitting import CONSTANT, NONE_MISSING, Split, best_split
from .trees import IN_SET, LEAF, MISSING_LEFT, MISSING_RIGHT, MORE, NODE, goes_right

SETS_FULL = -1
BIN_BITS = 6  # 64 bins: their occupancy fits one machine word


class Workspace(NamedTuple):
    spare_rows: Array
    features: Array  # those known to be constant in the node come first
    classes: Array  # the classes present in the node
    pending: Array  # a stack of nodes to visit
    random: Array  # the generator's state
    nodes: Array
    leaves: Array
    sets: Array


def make_workspace(n_features: int, n_rows: int, rules: Rules) -> Workspace:
    return Workspace(
        spare_rows=np.empty(n_rows, np.uint32),
        features=np.empty(n_features, np.uint32),
        classes=np.zeros(rules.n_classes + 1, np.uint16),
        pending=np.empty((n_rows + 1, 5), np.int64),
        random=np.zeros(1, np.uint64),
        nodes=np.empty(n_rows, NODE),
        leaves=np.empty(n_rows * max(rules.n_columns, 1), LEAF),
        sets=np.empty(2**16, np.uint8),
    )


@kernel
def grow_tree(
    ranks: Ranks,
    sample: Sample,
    counts: Array,
    rules: Rules,
    seed: int,
    work: Workspace,
    scratch: Scratch,
    gains: Array,
    stop: Array,
) -> tuple[int, int, int, int, int]:
    """Grow a tree into `work` from rows drawn `counts` times, and add each variable's gain to `gains`.

    Returns the numbers of nodes, leaf entries, set bytes and rows, and the depth; or SETS_FULL if
    `work.sets` is too small.
    """
    n_rows, total_weight, unit = take_sample(counts, rules.n_classes > 0, sample)
    work.random[0] = seed
    for feature in range(len(work.features)):
        work.features[feature] = feature
    n_nodes = n_entries = n_set_bytes = deepest = 0
    n_pending = _push(work.pending, 0, 0, n_rows, 0, 0, -1)
    while n_pending and not stop[0]:
        n_pending -= 1
        top = work.pending[n_pending]
        start, end, depth, n_constant, branch = top[0], top[1], top[2], top[3], top[4]
        rows = sample.rows[start:end]
        node = load_node(rows, sample, rules, work.classes, scratch)

        feature, focus, split = -1, 0, Split(NO_SPLIT, 0, 0)
        if node.spread > 0 and depth < rules.max_depth and len(rows) >= rules.min_split:
            if node.n_columns:
                focus = _draw(work.random, node.n_columns)
            elif node.n_classes:
                focus = scratch.labels[_draw(work.random, len(rows))]
            load_flags(ranks.flags, rows, node, scratch)
            feature, split, n_constant = _choose(ranks, rows, node, focus, n_constant, rules, work, scratch)
        if branch >= 0:
            work.nodes[branch >> 1]["child"][branch & 1] = n_nodes if feature >= 0 else ~n_entries
        if feature < 0:
            n_entries = _add_leaf(sample.target, rows[0], node, unit, n_entries, rules, work, scratch)
            deepest = max(deepest, depth)
            continue

        gather(ranks.codes[feature], rows, scratch.codes)
        if ranks.categorical[feature]:
            n_bytes = (ranks.starts[feature + 1] - ranks.starts[feature] >> 3) + 1
            if n_set_bytes + n_bytes > len(work.sets):
                return SETS_FULL, 0, 0, 0, 0
            _write_set(scratch.codes[: len(rows)], split, work.sets[n_set_bytes:][:n_bytes], scratch)
            test = n_set_bytes << 2 | IN_SET
            n_set_bytes += n_bytes
        else:
            test = split.lowest_right - 1 << 2 | (split.missing == MISSING_RIGHT)
        n_left, below, above = _partition(scratch.codes, rows, test, work)
        if not ranks.categorical[feature]:
            values = ranks.values[ranks.starts[feature] : ranks.starts[feature + 1]]
            missing = split.missing
            if missing == NONE_MISSING:  # then a missing value follows most of the rows
                missing = MISSING_RIGHT if 2 * n_left < len(rows) else MISSING_LEFT
            test = _middle_edge(values, below, above) << 2 | missing

        work.nodes[n_nodes]["feature"] = feature
        work.nodes[n_nodes]["test"] = test
        gains[feature] += split.gain * unit / total_weight
        middle = start + n_left
        n_pending = _push(work.pending, n_pending, middle, end, depth + 1, n_constant, 2 * n_nodes + 1)
        n_pending = _push(work.pending, n_pending, start, middle, depth + 1, n_constant, 2 * n_nodes)
        n_nodes += 1
    return n_nodes, n_entries, n_set_bytes, n_rows, deepest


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
def _choose(
    ranks: Ranks, rows: Array, node: Node, focus: int, n_constant: int, rules: Rules, work: Workspace, scratch: Scratch
) -> tuple[int, Split, int]:
    """Try variables at random. Those that cannot split this node do not count as tried."""
    features, undrawn_end, n_tried = work.features, len(work.features), 0
    chosen, best = -1, Split(NO_SPLIT, 0, 0)
    # No variable can beat one that parts two classes cleanly, as happens in most small nodes.
    is_pair = node.n_classes == 2 and not node.entropy
    perfect = (1 - 1e-10) * node.amount * (1 - node.amount / node.weight) if is_pair else np.inf
    while n_tried < rules.n_tried and n_constant < undrawn_end and best.gain < perfect:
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
def _write_set(codes: Array, split: Split, bits: Array, scratch: Scratch) -> None:
    """Categories that are not in the node, missing included, go with most of its rows."""
    n_right = 0
    for i in range(len(codes)):
        n_right += scratch.best_grades[i] >= split.lowest_right
    most_go_right = 2 * n_right > len(codes)
    for i in range(len(bits)):
        bits[i] = 255 if most_go_right else 0
    for i in range(len(codes)):
        code, right = codes[i], scratch.best_grades[i] >= split.lowest_right
        bits[code >> 3] = bits[code >> 3] & ~(1 << (code & 7)) | right << (code & 7)


@inlined
def _partition(codes: Array, rows: Array, test: int, work: Workspace) -> tuple[int, int, int]:
    """Move the rows that go left to the front, keeping their order, without branches.

    Also returns the nearest codes on each side; 0 if a side has only missing values.
    """
    n_left = n_right = below = unsigned(0)
    above = ~unsigned(0)
    for i in range(len(rows)):
        row = rows[i]
        code = unsigned(codes[i])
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
    target: Array,
    first_row: int,
    node: Node,
    unit: float,
    n_entries: int,
    rules: Rules,
    work: Workspace,
    scratch: Scratch,
) -> int:
    if node.n_columns:
        for k in range(node.n_columns):
            mean = target[first_row * node.n_columns + k] + scratch.totals[k] / node.weight
            _write_entry(work.leaves[n_entries + k], mean, node.weight, k | MORE * (k + 1 < node.n_columns))
        return n_entries + node.n_columns
    if not rules.n_classes:
        _write_entry(work.leaves[n_entries], target[first_row] + node.amount / node.weight, node.weight, 0)
        return n_entries + 1
    shares = scratch.totals
    total = node.weight
    if rules.majority:
        largest = total = 0.0
        for k in range(node.n_classes):
            largest = max(largest, shares[k])
        for k in range(node.n_classes):
            shares[k] = shares[k] == largest
            total += shares[k]
    for k in range(node.n_classes):
        if shares[k] > 0:
            _write_entry(work.leaves[n_entries], shares[k] / total, node.weight * unit, work.classes[k] | MORE)
            n_entries += 1
    work.leaves[n_entries - 1]["output"] &= MORE - 1
    return n_entries


@inlined
def _write_entry(entry: Any, value: float, weight: float, output: int) -> None:
    entry["value"] = value
    entry["weight"] = weight
    entry["output"] = output
