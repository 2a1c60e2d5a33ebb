"""Putting a node's rows into bins by one variable, and summing them there.

Bins span just the node's range, so deep nodes are split exactly and nothing is ever sorted. A bin's
candidate sends it and all higher bins right, so the lowest value needs no bin.
"""

from typing import Any

import numpy as np

from .coding import Array
from .gathering import Span
from .jit import inlined, leading_zeros, trailing_zeros, unsigned
from .lanes import (
    LANE_NUMBERS,
    LANES,
    convert,
    load,
    repeat,
    repeat_first,
    store,
    sums_to_end,
    where,
)
from .scratch import Node, Rows, Scratch

N_BINS = 64

_CELLS, _POINT = 2048, 20  # a wide span is cut into so many even cells, in fixed-point arithmetic


@inlined
def _bin_of_cell(cell: Any) -> Any:
    """Bins narrow towards both ends. Where no variable matters yet, the best split cuts off a few
    extreme rows and harms nothing. Even bins would force a deeper cut, which costs over a point of
    accuracy on data with many idle variables."""
    rising = min(min(cell >> 1, cell + 40 >> 4), cell * 45 + 19_456 >> 11)
    return max(max(rising, max(cell, 1064) - 1064 >> 4), max(cell, 1920) - 1920 >> 1)


_FIRST_CELLS = np.searchsorted([*map(_bin_of_cell, range(_CELLS))], range(N_BINS)) * 2.0**_POINT


@inlined
def sum_bins(rows: Rows, n_rows: int, span: Span, name: int, first: int, most_bins: int, scratch: Scratch) -> int:
    """Make bins of the codes above the lowest, as candidates from `first` on. Returns where they end."""
    lowest, width = span.low + 1, span.high - span.low
    squeezes = width > most_bins and most_bins == N_BINS
    factor = (_CELLS << _POINT) // width if squeezes else 1
    shift = 0 if squeezes else 64 - leading_zeros(width - 1 >> trailing_zeros(most_bins))
    for i in range(0, n_rows, LANES):
        steps = load(rows.codes, i) - lowest
        bins = _bin_of_cell(steps * factor >> _POINT) if squeezes else steps >> shift
        # Additions to one sum wait for each other, so rows of the lowest value are scattered.
        store(scratch.bins, i, where(steps >= 0, bins + first, load(LANE_NUMBERS, 0)) + load(rows.channel_starts, i))
    _add_rows(rows.values, n_rows, scratch)

    n_bins = N_BINS if squeezes else (width - 1 >> shift) + 1
    for bin_ in range(0, n_bins, LANES):
        if squeezes:
            first_steps = convert((load(_FIRST_CELLS, bin_) + (factor - 1)) / factor, np.int32)
        else:
            first_steps = load(LANE_NUMBERS, 0) + bin_ << shift
        store(scratch.names, first, convert(first_steps, np.int64) + (name + lowest))
        first += LANES
    return first


@inlined
def _add_rows(values: Array, n_rows: int, scratch: Scratch) -> None:
    """Two channels share a pass. Bins run on past the first class's sums into those of their own."""
    for channel in range(0, len(values), 2):
        sums, own = scratch.sums[channel], values[channel]
        for start in range(0, n_rows, LANES):
            for lane in range(LANES):
                i = unsigned(start + lane)
                bin_ = np.uint32(scratch.bins[i])
                sums[bin_] += own[i]
                if channel + 1 < len(values):
                    scratch.sums[channel + 1, bin_] += values[channel + 1, i]


@inlined
def accumulate(start: int, end: int, node: Node, scratch: Scratch) -> None:
    """Turn the sums of bins into those of the rows that go right."""
    for k in range(node.n_channels):
        sums, higher = scratch.sums[scratch.channels[k]], repeat(np.int64(0))
        for first in range(end - LANES, start - LANES, -LANES):
            own = sums_to_end(load(sums, first))
            store(sums, first, own + higher)
            higher += repeat_first(own)
