"""Copying a node's targets and weights side by side, where every search for a split reads them."""

import math
from typing import NamedTuple

from .coding import Array
from .jit import inlined, signed, unsigned
from .scratch import AMOUNT, COUNT, COUNT_BITS, COUNT_MASK, SQUARED_WEIGHT, WEIGHT, Node, Scratch


class Rules(NamedTuple):
    n_classes: int  # 0 for regression
    n_columns: int  # of the target, if there are several responses; otherwise 0
    n_tried: int
    max_depth: int
    min_leaf: int
    min_split: int
    entropy: bool
    majority: bool
    bin_bits: int


class Sample(NamedTuple):
    target: Array
    weight_per_draw: Array
    order: Array  # of the rows, by class
    rows: Array  # those of the tree in hand
    weights: Array  # by row
    marks: Array  # by row, for classes: its whole weight, above its class


@inlined
def take_sample(counts: Array, classifies: bool, sample: Sample) -> tuple[int, float, float]:
    """Returns the number of rows drawn, their weight, and the unit in which nodes will count it."""
    n_rows, total = unsigned(0), 0.0
    for i in range(len(counts)):
        sample.weights[i] = counts[i] * sample.weight_per_draw[i]
        total += sample.weights[i]
        sample.rows[n_rows] = row = sample.order[i]
        n_rows += unsigned(counts[row] > 0)
    if not classifies:
        return signed(n_rows), total, 1.0
    scale = 2.0 ** (61 - COUNT_BITS - math.ceil(math.log2(total)))
    for i in range(len(counts)):
        sample.marks[i] = max(signed(sample.weights[i] * scale + 0.5), 1) << COUNT_BITS | signed(sample.target[i])
    return signed(n_rows), total, 1 / scale


@inlined
def load_node(rows: Array, sample: Sample, rules: Rules, classes: Array, scratch: Scratch) -> Node:
    """Also lists the classes that are present in `classes`."""
    n_present, amount = 0, 0.0
    if rules.n_classes:
        total, spread, n_present = _load_classes(rows, sample.marks, classes, scratch)
        amount = scratch.totals[1]
    elif rules.n_columns:
        total, spread = _load_several(rows, sample.target, sample.weights, rules.n_columns, scratch)
    else:
        total, amount, spread = _load_numbers(rows, sample.target, sample.weights, scratch)
    return Node(
        total,
        float(len(rows)),
        amount,
        spread,
        n_present,
        rules.n_columns,
        rules.entropy,
        float(rules.min_leaf),
        rules.bin_bits,
    )


@inlined
def _load_classes(rows: Array, marks: Array, classes: Array, scratch: Scratch) -> tuple[float, float, int]:
    """Partitions keep rows in order of class, so each class is one run."""
    total = squares = 0.0
    i, label = unsigned(0), unsigned(0)
    while i < unsigned(len(rows)):
        y, run = marks[rows[i]] & COUNT_MASK, 0
        while i < unsigned(len(rows)) and marks[rows[i]] & COUNT_MASK == y:
            scratch.packed[i] = packed = marks[rows[i]] - y + 1
            scratch.labels[i] = label
            run += packed
            i += unsigned(1)
        weight = float(run >> COUNT_BITS)
        classes[label], scratch.totals[label], scratch.class_ends[label] = y, weight, i
        total, squares, label = total + weight, squares + weight * weight, label + unsigned(1)
    return total, squares if label > 1 else 0.0, signed(label)


@inlined
def _load_numbers(rows: Array, target: Array, weights: Array, scratch: Scratch) -> tuple[float, float, float]:
    """Targets are measured from the node's first, which keeps their resolution at any offset."""
    first = target[rows[0]]
    total = amount = squares = 0.0
    for i in range(len(rows)):
        weight, value = weights[rows[i]], target[rows[i]] - first
        write_tally(scratch.tallies, i, weight, weight * value)
        total, amount, squares = total + weight, amount + weight * value, squares + weight * value * value
    return total, amount, squares - amount * amount / total


@inlined
def _load_several(rows: Array, target: Array, weights: Array, n_columns: int, scratch: Scratch) -> tuple[float, float]:
    first, totals = target[rows[0] * n_columns :], scratch.totals
    for k in range(n_columns):
        totals[k] = 0.0
    total = squares = 0.0
    for i in range(len(rows)):
        weight, values = weights[rows[i]], target[rows[i] * n_columns :]
        write_tally(scratch.tallies, i, weight, 0.0)
        total += weight
        for k in range(n_columns):
            scratch.amounts[i, k] = amount = weight * (values[k] - first[k])
            totals[k] += amount
            squares += amount * amount
    return total, squares


@inlined
def write_tally(tallies: Array, i: int, weight: float, amount: float) -> None:
    tallies[i, WEIGHT] = weight
    tallies[i, COUNT] = 1.0
    tallies[i, AMOUNT] = amount
    tallies[i, SQUARED_WEIGHT] = weight * weight


@inlined
def load_flags(all_flags: Array, rows: Array, node: Node, scratch: Scratch) -> None:
    """Copy the rows' flags, weights and amounts into columns, which can then be summed in vectors."""
    any_varying = unsigned(0)
    for word in range(all_flags.shape[1]):
        some, every = unsigned(0), ~unsigned(0)
        for i in range(len(rows)):
            scratch.flags[word, i] = flags = all_flags[rows[i], word]
            some, every = some | flags, every & flags
        scratch.varying[word] = some & ~every
        any_varying |= some & ~every
    if any_varying and not node.n_classes:
        for i in range(len(rows)):
            scratch.row_weights[i], scratch.row_amounts[i] = scratch.tallies[i, WEIGHT], scratch.tallies[i, AMOUNT]
