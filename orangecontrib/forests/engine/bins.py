"""Tallying a node's rows into bins, one variable at a time."""

from typing import NamedTuple

import numpy as np

from .coding import Array, Ranks
from .jit import add_four, inlined, inlined_sum, signed, unsigned

# A tally is four sums over rows. AMOUNT is the weighted target, or the weight of the second of
# two classes, since Gini impurity is then twice the variance of a 0/1 target.
WEIGHT, COUNT, AMOUNT, SQUARED_WEIGHT = 0, 1, 2, 3


class Node(NamedTuple):
    """The totals of the node in hand. Its rows' own figures are in the `Scratch`."""

    weight: float
    n_rows: float
    amount: float
    spread: float  # the weighted sum of squares about the mean
    n_classes: int  # present in the node, if a split must count each; otherwise 0
    several: bool  # whether those are the columns of several responses
    entropy: bool
    min_leaf: float
    bin_bits: int


class Scratch(NamedTuple):
    tallies: Array  # of each row in the node
    labels: Array  # each row's class, numbered within the node
    amounts: Array  # rows by columns: the weighted values of several responses
    class_weights: Array
    class_ends: Array  # where each class's run of rows ends
    flags: Array  # words by rows
    varying: Array  # the flags that some rows have and some lack
    row_weights: Array
    row_amounts: Array
    codes: Array  # gathered
    places: Array  # where those rows are in the node
    in_order: Array  # 0, 1, 2, ...
    bins: Array  # a tally for each bin; all zero between searches
    flat_bins: Array  # the same memory
    class_bins: Array  # a weight for each bin and class; all zero between searches
    occupied: Array  # a bit for each bin; all zero between searches
    side_weights: Array
    levels: Array  # a tally for each category; all zero between searches
    seen_levels: Array
    grades: Array  # each category's place in the order of mean targets
    best_grades: Array  # each row's grade in the best category split so far


def make_scratch(ranks: Ranks, n_classes: int, n_columns: int, bin_bits: int) -> Scratch:
    n_classes += n_columns
    n_rows, n_bins = ranks.codes.shape[1], 2**bin_bits
    n_levels = int(np.diff(ranks.starts)[ranks.categorical].max(initial=0)) + 2
    bins = _aligned_tallies(n_bins)
    return Scratch(
        tallies=_aligned_tallies(n_rows),
        labels=np.zeros(n_rows, np.uint16),
        amounts=np.empty((n_rows, n_columns)),
        class_weights=np.zeros(n_classes + 2),
        class_ends=np.zeros(n_classes + 2, np.int64),
        flags=np.empty((ranks.flags.shape[1], n_rows), np.uint64),
        varying=np.zeros(ranks.flags.shape[1], np.uint64),
        row_weights=np.empty(n_rows),
        row_amounts=np.empty(n_rows),
        codes=np.empty(n_rows, ranks.codes.dtype),
        places=np.empty(n_rows, np.uint32),
        in_order=np.arange(n_rows, dtype=np.uint32),
        bins=bins,
        flat_bins=bins.reshape(-1),
        class_bins=np.zeros(n_bins * n_classes),
        occupied=np.zeros(n_bins // 64, np.uint64),
        side_weights=np.zeros(n_classes),
        levels=_aligned_tallies(n_levels),
        seen_levels=np.empty(n_levels, np.uint32),
        grades=np.zeros(n_levels, np.uint32),
        best_grades=np.empty(n_rows, np.uint32),
    )


def _aligned_tallies(count: int) -> Array:
    """Tallies that do not straddle cache lines."""
    buffer = np.zeros(4 * count + 4)
    skip = -buffer.ctypes.data % 32 // 8
    return buffer[skip : skip + 4 * count].reshape(count, 4)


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
def fill_bins(
    codes: Array, picks: Array, direct: bool, low: int, shift: int, n_bins: int, node: Node, scratch: Scratch
) -> None:
    """Tally the node's rows `picks` with their gathered `codes`; or if `direct`, all its rows,
    which are `picks` of the column `codes`."""
    # Additions to one bin wait for each other, so where bins are few, rows take turns among copies.
    turns = unsigned(3 if n_bins <= 16 and len(picks) > 32 * n_bins else 0)
    occupied = unsigned(0)
    for i in range(len(picks)):
        if direct:
            place, bin_ = unsigned(i), unsigned(codes[picks[i]])
        else:
            place, bin_ = unsigned(picks[i]), unsigned(codes[i] - low) >> unsigned(shift)
        occupied |= unsigned(1) << (bin_ & unsigned(63))
        bin_ += (unsigned(i) & turns) << unsigned(4)
        add_four(scratch.bins, bin_, scratch.tallies, place)
        if node.several:
            for k in range(node.n_classes):
                scratch.class_bins[bin_ * unsigned(node.n_classes) + unsigned(k)] += scratch.amounts[place, k]
        elif node.n_classes:
            cell = bin_ * unsigned(node.n_classes) + scratch.labels[place]
            scratch.class_bins[cell] += scratch.tallies[place, WEIGHT]
    scratch.occupied[0] = occupied
    for copy in range(1, signed(turns) + 1):
        _move(scratch.flat_bins, 16 * copy * 4, n_bins * 4)
        _move(scratch.class_bins, 16 * copy * node.n_classes, n_bins * node.n_classes)


@inlined
def _move(sums: Array, start: int, count: int) -> None:
    source = sums[start:]
    for i in range(count):
        sums[i] += source[i]
        source[i] = 0.0


@inlined
def mark_bins(codes: Array, low: int, shift: int, occupied: Array) -> None:
    """Occupancy in several words, for an exact search."""
    occupied[0] = 0
    for i in range(len(codes)):
        bin_ = unsigned(codes[i] - low) >> unsigned(shift)
        occupied[bin_ >> unsigned(6)] |= unsigned(1) << (bin_ & unsigned(63))


@inlined
def load_flags(all_flags: Array, rows: Array, scratch: Scratch) -> None:
    """Copy the rows' flags, weights and amounts into columns, which can then be summed in vectors."""
    for word in range(all_flags.shape[1]):
        some, every = unsigned(0), ~unsigned(0)
        for i in range(len(rows)):
            scratch.flags[word, i] = flags = all_flags[rows[i], word]
            some, every = some | flags, every & flags
        scratch.varying[word] = some & ~every
    if all_flags.shape[1]:
        for i in range(len(rows)):
            scratch.row_weights[i], scratch.row_amounts[i] = scratch.tallies[i, WEIGHT], scratch.tallies[i, AMOUNT]


@inlined
def fill_from_flags(first_flag: int, n_values: int, n_rows: int, node: Node, scratch: Scratch) -> int:
    """Each value but the lowest has a bin. Returns how many rows are in them: none if all are alike."""
    n_binned, occupied = 0, unsigned(0)
    for bin_ in range(2, n_values + 1):
        word, bit = unsigned(first_flag + bin_ - 2 >> 6), unsigned(1) << unsigned(first_flag + bin_ - 2 & 63)
        if not scratch.varying[word] & bit:
            continue
        weight = amount = 0.0
        count = start = 0
        for k in range(max(node.n_classes, 1)):
            end = scratch.class_ends[k] if node.n_classes else n_rows
            run = _flagged_sums(
                scratch.flags[word, start:end], bit, scratch.row_weights[start:], scratch.row_amounts[start:]
            )
            if node.n_classes:
                scratch.class_bins[unsigned(bin_ * node.n_classes + k)] = run[0]
            weight, count, amount, start = weight + run[0], count + run[1], amount + run[2], end
        scratch.bins[bin_, WEIGHT], scratch.bins[bin_, COUNT], scratch.bins[bin_, AMOUNT] = weight, count, amount
        n_binned, occupied = n_binned + count, occupied | unsigned(1 << bin_)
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
