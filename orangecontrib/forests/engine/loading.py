"""Copying a node's targets and weights side by side, where every search for a split reads them."""

from typing import NamedTuple

from .bins import AMOUNT, COUNT, SQUARED_WEIGHT, WEIGHT, Node, Scratch
from .coding import Array
from .jit import inlined, signed, unsigned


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


@inlined
def load_node(
    rows: Array, target: Array, weights: Array, rules: Rules, classes: Array, scratch: Scratch
) -> tuple[Node, int]:
    """Also returns how many classes are present, and lists them in `classes`."""
    n_present, amount = 1, 0.0
    if rules.n_classes:
        total, amount, squares, n_present = _load_classes(rows, target, weights, classes, scratch)
    elif rules.n_columns:
        total, squares = _load_several(rows, target, weights, rules.n_columns, scratch)
    else:
        total, amount, squares = _load_numbers(rows, target, weights, scratch)
    counted = n_present if n_present > 2 or rules.entropy else rules.n_columns
    spread = squares - amount * amount / total
    node = Node(
        total,
        float(len(rows)),
        amount,
        spread,
        counted,
        rules.n_columns > 0,
        rules.entropy,
        float(rules.min_leaf),
        rules.bin_bits,
    )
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
        scratch.class_ends[label] = i
        label += 1
    return total, amount, squares, label


@inlined
def _load_numbers(rows: Array, target: Array, weights: Array, scratch: Scratch) -> tuple[float, float, float]:
    """Targets are measured from the node's first, which keeps their resolution at any offset."""
    first = target[rows[0]]
    total = amount = squares = 0.0
    for i in range(len(rows)):
        weight, value = weights[rows[i]], target[rows[i]] - first
        _write_tally(scratch.tallies, i, weight, value)
        total, amount, squares = total + weight, amount + weight * value, squares + weight * value * value
    return total, amount, squares


@inlined
def _load_several(rows: Array, target: Array, weights: Array, n_columns: int, scratch: Scratch) -> tuple[float, float]:
    """The target's columns take the place of classes: a split weighs their sums in the same way."""
    first, totals = target[rows[0] * n_columns :], scratch.class_weights
    for k in range(n_columns):
        totals[k] = 0.0
    total = squares = 0.0
    for i in range(len(rows)):
        weight, values = weights[rows[i]], target[rows[i] * n_columns :]
        _write_tally(scratch.tallies, i, weight, 0.0)
        total += weight
        for k in range(n_columns):
            scratch.amounts[i, k] = amount = weight * (values[k] - first[k])
            totals[k] += amount
            squares += amount * amount
    return total, squares


@inlined
def _write_tally(tallies: Array, i: int, weight: float, value: float) -> None:
    tallies[i, WEIGHT] = weight
    tallies[i, COUNT] = 1.0
    tallies[i, AMOUNT] = weight * value
    tallies[i, SQUARED_WEIGHT] = weight * weight
