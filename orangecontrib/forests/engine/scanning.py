"""Finding the best threshold among a variable's bins.

The gain is the fall in the weighted sum of squares. For classes that is half the fall in Gini
impurity, or else the information gain.
"""

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from .jit import inlined, inlined_sum, signed, unsigned
from .scratch import AMOUNT, COUNT, COUNT_BITS, COUNT_MASK, WEIGHT, Node, Scratch

NO_SPLIT = -1.0  # a gain of zero may still be worth a split, as in XOR

_BIN_MASK = 2**16 - 1


@inlined
def scan(downward: bool, n_words: int, node: Node, scratch: Scratch) -> tuple[float, int, int]:
    """Move occupied bins to one side, one by one; rows that are in no bin stay on the other.

    Returns the best gain, its first bin on the right, and the number of bins. The downward scan
    comes last, and clears the bins as it goes.
    """
    counts_each = node.n_classes > 2 or node.entropy
    for k in range(node.n_classes if counts_each else 0):
        scratch.side_classes[k] = 0
    for k in range(node.n_columns):
        scratch.side_columns[k] = 0.0
    weight = count = amount = 0.0
    both = second = n_bins = 0
    best, bin_ = -1, unsigned(0)
    for step in range(n_words):
        word = unsigned(n_words - 1 - step if downward else step)
        bits = scratch.occupied[word]
        if downward:
            scratch.occupied[word] = 0
        while bits:
            bit = unsigned(63) - leading_zeros(bits) if downward else trailing_zeros(bits)
            bits ^= unsigned(1) << bit
            bin_ = word * unsigned(64) + bit
            if counts_each:
                weight, count, gain = _move_classes(bin_, downward, node, scratch)
            elif node.n_classes:  # two classes are a target of 0 and 1
                moved = _take(scratch.class_bins, bin_ + bin_ + unsigned(1), downward)
                both, second = both + moved + _take(scratch.class_bins, bin_ + bin_, downward), second + moved
                weight, count = float(both >> COUNT_BITS), float(both & COUNT_MASK)
                gain = _gain((float(second >> COUNT_BITS) * node.weight - node.amount * weight) ** 2, weight, node)
            else:
                tally = bin_ * unsigned(4)
                weight += _take(scratch.flat_bins, tally + unsigned(WEIGHT), downward)
                count += _take(scratch.flat_bins, tally + unsigned(COUNT), downward)
                amount += _take(scratch.flat_bins, tally + unsigned(AMOUNT), downward)
                squares = (amount * node.weight - node.amount * weight) ** 2
                gain = _gain(
                    _move_columns(bin_, downward, weight, node, scratch) if node.n_columns else squares, weight, node
                )
            allowed = (count >= node.min_leaf) & (node.n_rows - count >= node.min_leaf) & (weight < node.weight)
            # Positive floats order as their bits do. With its bin in the lowest bits, the best gain
            # is one integer maximum, for which the next bin need not wait.
            key = np.float64(gain).view(np.int64) & ~_BIN_MASK | signed(bin_)
            best = max(best, key if allowed else -1)
            n_bins += 1
    best_bin = best & _BIN_MASK
    best_gain: Any = NO_SPLIT if best < 0 else np.int64(best - best_bin).view(np.float64)
    if downward:
        return best_gain, best_bin, n_bins
    # Present against missing is the downward scan's to find: only that way round is it a test.
    return NO_SPLIT if best_bin == signed(bin_) else best_gain, best_bin + 1, n_bins


@inlined
def _take(sums: Any, index: Any, clear: bool) -> Any:
    value = sums[index]
    if clear:
        sums[index] = 0
    return value


@inlined
def _gain(squared_excess: float, weight: float, node: Node) -> float:
    """The excess is the side's amount times the node's weight, less the node's times the side's."""
    return squared_excess / (weight * (node.weight - weight) * node.weight)


@inlined_sum
def _move_classes(bin_: Any, clear: bool, node: Node, scratch: Scratch) -> tuple[float, float, float]:
    """Returns the side's weight and count, and the gain."""
    side, totals, first = scratch.side_classes, scratch.totals, bin_ * unsigned(node.n_classes)
    packed, squares, products = 0, 0.0, 0.0
    for k in range(node.n_classes):
        side[k] += _take(scratch.class_bins, first + unsigned(k), clear)
        own = float(side[k] >> COUNT_BITS)
        packed, squares, products = packed + side[k], squares + own * own, products + own * totals[k]
    weight = float(packed >> COUNT_BITS)
    if node.entropy:
        gain = _x_log_x(node.weight) - _x_log_x(weight) - _x_log_x(node.weight - weight)
        for k in range(node.n_classes):
            own = float(side[k] >> COUNT_BITS)
            gain += _x_log_x(own) + _x_log_x(totals[k] - own) - _x_log_x(totals[k])
    else:  # the classes' squared excesses, multiplied out, since the weight is known only now
        gain = 0.5 * _gain(
            (squares * node.weight - 2 * products * weight) * node.weight + node.spread * weight**2, weight, node
        )
    return weight, float(packed & COUNT_MASK), abs(gain)


@inlined_sum
def _move_columns(bin_: Any, clear: bool, weight: float, node: Node, scratch: Scratch) -> float:
    """Returns the sum of the columns' squared excesses."""
    side, first, squares = scratch.side_columns, bin_ * unsigned(node.n_columns), 0.0
    for k in range(node.n_columns):
        side[k] += _take(scratch.column_bins, first + unsigned(k), clear)
        squares += (side[k] * node.weight - scratch.totals[k] * weight) ** 2
    return squares


@inlined
def _x_log_x(x: float) -> float:
    return x * math.log2(x) if x > 0 else 0.0
