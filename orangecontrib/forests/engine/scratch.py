"""What the search for a split knows of a node, and the memory that it works in."""

from typing import NamedTuple

import numpy as np

from .coding import Array, Ranks

# For numbers, rows are summed in tallies of four floats. AMOUNT is the weighted target.
WEIGHT, COUNT, AMOUNT, SQUARED_WEIGHT = 0, 1, 2, 3

# For classes, a sum is one integer: a whole weight above these bits, and the count of rows in them.
# Additions to the same integer in memory follow each other several times faster than to a float.
COUNT_BITS = 28
COUNT_MASK = 2**COUNT_BITS - 1


class Node(NamedTuple):
    """The totals of the node in hand. Its rows' own figures are in the `Scratch`."""

    weight: float
    n_rows: float
    amount: float  # for classes, the weight of the second
    spread: float  # the weighted sum of squares about the mean; for classes, that of their weights
    n_classes: int  # present in the node; 0 for numbers
    n_columns: int  # of several responses; otherwise 0
    entropy: bool
    min_leaf: float
    bin_bits: int


class Scratch(NamedTuple):
    # For each row of the node
    tallies: Array
    packed: Array
    labels: Array  # its class, numbered within the node
    amounts: Array  # the weighted values of several responses
    flags: Array  # words by rows
    row_weights: Array
    row_amounts: Array
    codes: Array  # gathered
    places: Array  # where the gathered rows are in the node
    in_order: Array  # 0, 1, 2, ...
    best_grades: Array  # its category's grade in the best split so far
    # For each class or column
    totals: Array
    class_ends: Array  # where its run of rows ends
    side_classes: Array
    side_columns: Array
    # For each bin; all zero between searches
    bins: Array
    flat_bins: Array  # the same memory
    class_bins: Array
    column_bins: Array
    occupied: Array  # a bit each
    # For each category
    levels: Array  # all zero between searches
    seen_levels: Array
    grades: Array  # its place in the order of mean targets
    #: The flags that some rows of the node have and some lack.
    varying: Array


def make_scratch(ranks: Ranks, n_classes: int, n_columns: int, bin_bits: int) -> Scratch:
    (n_rows, n_words), n_bins = ranks.flags.shape, 2**bin_bits
    n_levels = int(np.diff(ranks.starts)[ranks.categorical].max(initial=0)) + 2
    bins = _aligned_tallies(n_bins)
    return Scratch(
        tallies=_aligned_tallies(n_rows),
        packed=np.empty(n_rows, np.int64),
        labels=np.empty(n_rows, np.uint16),
        amounts=np.empty((n_rows, n_columns)),
        flags=np.empty((n_words, n_rows), np.uint64),
        row_weights=np.empty(n_rows),
        row_amounts=np.empty(n_rows),
        codes=np.empty(n_rows, ranks.codes.dtype),
        places=np.empty(n_rows, np.uint32),
        in_order=np.arange(n_rows, dtype=np.uint32),
        best_grades=np.empty(n_rows, np.uint32),
        totals=np.zeros(n_classes + n_columns + 2),
        class_ends=np.zeros(n_classes, np.int64),
        side_classes=np.zeros(n_classes, np.int64),
        side_columns=np.zeros(n_columns),
        bins=bins,
        flat_bins=bins.reshape(-1),
        class_bins=np.zeros(n_bins * n_classes, np.int64),
        column_bins=np.zeros(n_bins * n_columns),
        occupied=np.zeros(n_bins // 64, np.uint64),
        levels=_aligned_tallies(n_levels),
        seen_levels=np.empty(n_levels, np.uint32),
        grades=np.zeros(n_levels, np.uint32),
        varying=np.zeros(n_words, np.uint64),
    )


def _aligned_tallies(count: int) -> Array:
    """Tallies that do not straddle cache lines."""
    buffer = np.zeros(4 * count + 4)
    skip = -buffer.ctypes.data % 32 // 8
    return buffer[skip : skip + 4 * count].reshape(count, 4)
