"""What the search for a split knows of a node, and the memory that it works in.

Sums are whole numbers, so they are exact in any order. They come in *channels*. Each class has a
channel, which sums the *tallies* of its rows: a whole weight, above a count of 1. A numeric target
has one channel for all tallies, and one for each response's *amounts*: weighted distances from
the node's mean.

A *candidate* is a split that is being tried. Its sums are those of the rows that it sends right.
"""

from typing import Any, NamedTuple

import numpy as np

from .coding import Array
from .jit import inlined
from .lanes import LANES, aligned_zeros, view
from .ranking import Ranks

COUNT_BITS = 28
COUNT_MASK = 2**COUNT_BITS - 1

# A candidate is named by one number. From the lowest bits up, it holds the lowest code that goes
# right, whether missing values do, the variable, and a random ticket that breaks ties.
MISSING_SHIFT, FEATURE_SHIFT, TICKET_SHIFT = 28, 29, 53
MAX_VARIABLES = 2 ** (TICKET_SHIFT - FEATURE_SHIFT)

_ROUNDER = 1.5 * 2**52  # added to a number under 2**51, it leaves that number in the low bits
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))


class Rules(NamedTuple):
    n_classes: int  # 0 for a numeric target
    n_responses: int  # 0 for classes
    n_tried: int
    max_depth: int
    min_leaf: int
    min_split: int
    entropy: bool
    majority: bool
    n_bins: int
    most_unbinned: int  # in a node of up to so many rows, each row's value is a threshold
    n_at_once: int  # variables that are scored together


class Node(NamedTuple):
    """The totals of the node in hand. Its rows' own figures are in the `Scratch`."""

    n_rows: int
    n_padded: int  # to whole lanes, by weightless copies of the last row
    n_classes: int  # those present; 0 for a numeric target
    n_channels: int
    weight: float
    squares: float  # of the classes' weights
    gain_unit: float  # turns gains into the target's own scale; 0 if all targets are alike


class Rows(NamedTuple):
    """Rows of the node, side by side."""

    numbers: Array
    codes: Array  # of the variable in hand
    values: Array  # tallies, and then each response's amounts
    channel_starts: Array  # where the sums of each row's class begin


class Scratch(NamedTuple):
    rows: Rows
    picked: Rows  # those without a variable's commonest value, numbered within the node
    # For each row of the node
    labels: Array
    flags: Array  # words by rows
    bins: Array
    # For each class that is present, or each channel
    channels: Array
    totals: Array  # a class's weight, or a response's mean
    class_starts: Array  # where its rows begin
    run_ends: Array  # by label: the running sum of tallies where its rows end
    # For each candidate. The first lanes take what needs no sum.
    sums: Array  # channels by candidates; zero between searches
    names: Array
    # For each eight candidates
    trusts: Array  # a factor on their gains
    # For each word of flags
    varying: Array  # the flags that some rows have and some lack
    probes: Array  # a bit for each flag that is tried
    probe_names: Array
    n_probes: Array
    # For each category
    levels: Array  # zero between searches
    seen_levels: Array
    grades: Array
    # For sparse data. Each place counts only if it leads back to its row or variable.
    row_places: Array
    pool_places: Array
    short_pool: Array


def make_scratch(ranks: Ranks, rules: Rules) -> Scratch:
    book, n_words, n_rows = ranks.book, len(ranks.flags), (ranks.codes.shape[1] // LANES + 2) * LANES
    n_levels = int(book.sizes[book.categorical].max(initial=0)) + 1
    n_channels = rules.n_classes or 1 + rules.n_responses
    # A variable with missing values is tried with them on each side.
    n_candidates = LANES + 2 * min(rules.n_at_once, rules.n_tried) * rules.n_bins

    def rows() -> Rows:
        values = aligned_zeros(np.int64, 1 + rules.n_responses, n_rows)
        return Rows(
            aligned_zeros(np.uint32, n_rows), aligned_zeros(np.int32, n_rows), values, aligned_zeros(np.int32, n_rows)
        )

    return Scratch(
        rows=rows(),
        picked=rows(),
        labels=aligned_zeros(np.int32, n_rows),
        flags=aligned_zeros(np.int64, n_words, n_rows),
        bins=aligned_zeros(np.int32, n_rows),
        channels=np.arange(n_channels, dtype=np.uint16),
        totals=np.zeros(n_channels),
        class_starts=np.zeros(n_channels + 1, np.uint64),
        run_ends=np.zeros(n_channels, np.int64),
        sums=aligned_zeros(np.int64, n_channels, n_candidates),
        names=aligned_zeros(np.int64, n_candidates),
        trusts=np.zeros(n_candidates // LANES),
        varying=np.zeros(n_words, np.int64),
        probes=aligned_zeros(np.int64, n_words, 2 * rules.n_at_once + LANES),
        probe_names=aligned_zeros(np.int64, n_words, 2 * rules.n_at_once + LANES),
        n_probes=np.zeros(n_words, np.uint64),
        levels=aligned_zeros(np.float64, n_levels, 4),
        seen_levels=np.empty(n_levels + 1, np.uint32),
        grades=np.zeros(n_levels, np.int32),
        row_places=np.zeros(n_rows, np.uint32),
        pool_places=np.zeros(book.n_features, np.uint32),
        short_pool=np.zeros(book.n_features + 1, np.uint32),
    )


@inlined
def as_float(whole: Any) -> Any:
    """Most processors cannot convert lanes of 64-bit integers directly."""
    return view(whole + _ROUNDER_BITS, np.float64) - _ROUNDER


@inlined
def as_whole(number: Any) -> Any:
    return view(number + _ROUNDER, np.int64) - _ROUNDER_BITS
