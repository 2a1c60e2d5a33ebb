"""Copying a node's targets and weights side by side, where every search for a split reads them."""

import numpy as np

from .coding import Array
from .jit import inlined, signed, unsigned
from .lanes import LANES, convert, first_lanes, largest, load, repeat, store, take, total, view, where
from .sample import Sample
from .scratch import COUNT_BITS, COUNT_MASK, Node, Rows, Rules, Scratch, as_float, as_whole

_ALIKE = 1e-140  # targets this close, on a scale where the largest is 1, have no gain to measure


@inlined
def load_node(numbers: Array, sample: Sample, rules: Rules, scratch: Scratch) -> Node:
    n_rows, rows = len(numbers), scratch.rows
    for i in range(0, n_rows, LANES):
        store(rows.numbers, i, where(first_lanes(n_rows - i), load(numbers, i), numbers[unsigned(n_rows - 1)]))
    n_padded = n_rows + LANES - 1 & -LANES
    if rules.n_classes:
        n_classes, weight, squares = _load_classes(n_rows, sample.marks, scratch)
        return Node(n_rows, n_padded, n_classes, n_classes, weight, squares, 1.0 * (n_classes > 1))
    weight, gain_unit = _load_numbers(n_rows, sample, rows, scratch.totals)
    return Node(n_rows, n_padded, 0, len(rows.values), weight, 0.0, gain_unit)


@inlined
def _load_classes(n_rows: int, marks: Array, scratch: Scratch) -> tuple[int, float, float]:
    """Partitions keep rows in order of class, so each class is one run."""
    tallies, running = scratch.rows.values[0], 0
    for i in range(0, n_rows, LANES):
        own = take(marks, scratch.rows.numbers, i)
        labels = convert(own & COUNT_MASK, np.int32)
        store(tallies, i, where(first_lanes(n_rows - i), own & ~COUNT_MASK | 1, 0))
        store(scratch.labels, i, labels)
        store(scratch.rows.channel_starts, i, labels * scratch.sums.shape[1])
    for start in range(0, n_rows, LANES):
        for lane in range(LANES):
            running += tallies[unsigned(start + lane)]
            scratch.run_ends[np.uint32(scratch.labels[unsigned(start + lane)])] = running
    n_classes, before, squares = unsigned(0), 0, 0.0
    while before != running:
        scratch.channels[n_classes] = label = np.uint32(scratch.labels[unsigned(before & COUNT_MASK)])
        scratch.totals[n_classes] = weight = float(scratch.run_ends[label] - before >> COUNT_BITS)
        n_classes, before, squares = n_classes + unsigned(1), scratch.run_ends[label], squares + weight * weight
        scratch.class_starts[n_classes] = before & COUNT_MASK
    return signed(n_classes), float(running >> COUNT_BITS), squares


@inlined
def _load_numbers(n_rows: int, sample: Sample, rows: Rows, means: Array) -> tuple[float, float]:
    """Amounts are scaled to each node, which keeps their resolution at any offset and beside any outlier."""
    tallies, sum_of_tallies = rows.values[0], repeat(np.int64(0))
    for i in range(0, n_rows, LANES):
        own = where(first_lanes(n_rows - i), take(sample.marks, rows.numbers, i), 0)
        store(tallies, i, own)
        sum_of_tallies += own
    weight, reach = float(total(sum_of_tallies) >> COUNT_BITS), repeat(0.0)
    for response in range(len(sample.target)):
        target, moment = sample.target[response], repeat(0.0)
        first = target[rows.numbers[0]]
        for i in range(0, n_rows, LANES):
            distance = take(target, rows.numbers, i) - first
            store(rows.values[response + 1], i, view(distance, np.int64))
            moment += distance * as_float(load(tallies, i) >> COUNT_BITS)
            reach = max(reach, abs(distance))
        means[response] = total(moment) / weight
    if largest(reach) < _ALIKE:
        return weight, 0.0
    unit = largest(reach) * weight / 2.0**49
    for response in range(len(sample.target)):
        amounts = rows.values[response + 1]
        for i in range(0, n_rows, LANES):
            distance = (view(load(amounts, i), np.float64) - means[response]) * (1 / unit)
            store(amounts, i, as_whole(distance * as_float(load(tallies, i) >> COUNT_BITS)))
    return weight, unit * unit
