"""Summing a node's rows into bins, one variable at a time."""

import numpy as np

from .coding import Array
from .jit import add_four, inlined, inlined_sum, signed, unsigned
from .scratch import AMOUNT, COUNT, COUNT_MASK, WEIGHT, Node, Scratch

# Bins narrow towards both ends of a node's range, as an arcsine does. Where no variable matters
# yet, the best split cuts off a few extreme rows and harms nothing. Even bins would force a deeper
# cut, which costs over a point of accuracy on data with many idle variables.
_CELLS = 2048
_BIN_OF_CELL = (np.arccos(1 - (2 * np.arange(_CELLS) + 1) / _CELLS) / np.pi * 64).astype(np.uint8)
_FIRST_CELLS = np.searchsorted(_BIN_OF_CELL, np.arange(65)).astype(np.int64)


@inlined
def gather(column: Array, rows: Array, codes: Array) -> None:
    for i in range(len(rows)):
        codes[i] = column[rows[i]]


@inlined
def gather_above(column: Array, rows: Array, lowest: int, scratch: Scratch) -> int:
    count = unsigned(0)
    for i in range(len(rows)):
        code = column[rows[i]]
        scratch.codes[count] = code
        scratch.places[count] = i
        count += unsigned(code > lowest)
    return signed(count)


@inlined
def span(codes: Array) -> tuple[int, int]:
    low = high = codes[0]
    for i in range(len(codes)):
        low, high = min(low, codes[i]), max(high, codes[i])
    return signed(low), signed(high)


@inlined
def squeeze(codes: Array, low: int, high: int) -> int:
    """Replace codes by one of 64 bins. Returns the factor that `first_code` needs."""
    factor = (_CELLS << 32) // (high - low + 1)
    for i in range(len(codes)):
        codes[i] = _BIN_OF_CELL[unsigned(codes[i] - low) * unsigned(factor) >> unsigned(32)]
    return factor


@inlined
def first_code(bin_: int, low: int, factor: int) -> int:
    """The lowest code that `squeeze` puts in this bin or a later one."""
    return low + ((_FIRST_CELLS[bin_] << 32) + factor - 1) // factor


@inlined
def _place_and_bin(codes: Array, picks: Array, direct: bool, i: int, low: int, shift: int) -> tuple[int, int]:
    if direct:
        return unsigned(i), unsigned(codes[picks[i]])
    return unsigned(picks[i]), unsigned(codes[i] - low) >> unsigned(shift)


@inlined
def fill_bins(
    codes: Array, picks: Array, direct: bool, low: int, shift: int, n_bins: int, node: Node, scratch: Scratch
) -> None:
    """Sum the node's rows `picks` by their gathered `codes`; or if `direct`, all its rows, which are
    `picks` of the column `codes`."""
    occupied = unsigned(0)
    if node.n_classes:
        for i in range(len(picks)):
            place, bin_ = _place_and_bin(codes, picks, direct, i, low, shift)
            occupied |= unsigned(1) << (bin_ & unsigned(63))
            scratch.class_bins[bin_ * unsigned(node.n_classes) + scratch.labels[place]] += scratch.packed[place]
        scratch.occupied[0] = occupied
        return

    # Additions to one bin wait for each other, so where bins are few, rows take turns among copies.
    turns = unsigned(3 if n_bins <= 16 and len(picks) > 32 * n_bins else 0)
    for i in range(len(picks)):
        place, bin_ = _place_and_bin(codes, picks, direct, i, low, shift)
        occupied |= unsigned(1) << (bin_ & unsigned(63))
        add_four(scratch.bins, bin_ + ((unsigned(i) & turns) << unsigned(4)), scratch.tallies, place)
    scratch.occupied[0] = occupied
    for copy in range(1, signed(turns) + 1):
        source = scratch.flat_bins[16 * copy * 4 :]
        for i in range(n_bins * 4):
            scratch.flat_bins[i] += source[i]
            source[i] = 0.0
    for i in range(len(picks) if node.n_columns else 0):
        place, bin_ = _place_and_bin(codes, picks, direct, i, low, shift)
        for k in range(node.n_columns):
            scratch.column_bins[bin_ * unsigned(node.n_columns) + unsigned(k)] += scratch.amounts[place, k]


@inlined
def mark_bins(codes: Array, low: int, shift: int, occupied: Array) -> None:
    """Occupancy in several words, for an exact search."""
    occupied[0] = 0
    for i in range(len(codes)):
        bin_ = unsigned(codes[i] - low) >> unsigned(shift)
        occupied[bin_ >> unsigned(6)] |= unsigned(1) << (bin_ & unsigned(63))


@inlined
def fill_from_flags(first_flag: int, n_values: int, n_rows: int, node: Node, scratch: Scratch) -> int:
    """Each value but the lowest has a bin. Returns how many rows are in them: none if all are alike."""
    n_binned, occupied = 0, unsigned(0)
    for bin_ in range(2, n_values + 1):
        word, bit = unsigned(first_flag + bin_ - 2 >> 6), unsigned(1) << unsigned(first_flag + bin_ - 2 & 63)
        if not scratch.varying[word] & bit:
            continue
        occupied |= unsigned(1 << bin_)
        flags, start = scratch.flags[word, :n_rows], unsigned(0)
        for k in range(node.n_classes):
            packed, end = 0, unsigned(scratch.class_ends[k])
            for i in range(start, end):
                packed += scratch.packed[i] & -signed(flags[i] & bit != 0)
            scratch.class_bins[unsigned(bin_ * node.n_classes + k)] = packed
            n_binned, start = n_binned + (packed & COUNT_MASK), end
        if not node.n_classes:
            weight, count, amount = _flagged_sums(flags, bit, scratch.row_weights, scratch.row_amounts)
            scratch.bins[bin_, WEIGHT], scratch.bins[bin_, COUNT], scratch.bins[bin_, AMOUNT] = weight, count, amount
            n_binned += count
    scratch.occupied[0] = occupied
    return n_binned


@inlined_sum
def _flagged_sums(flags: Array, bit: int, weights: Array, amounts: Array) -> tuple[float, int, float]:
    weight, count, amount = 0.0, 0, 0.0
    for i in range(len(flags)):
        is_set = flags[i] & bit != 0
        factor = 1.0 if is_set else 0.0  # a product vectorises where a conditional sum does not
        weight += factor * weights[i]
        amount += factor * amounts[i]
        count += is_set
    return weight, count, amount
