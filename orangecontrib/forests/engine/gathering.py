"""Fetching one variable's codes for the rows of a node."""

from typing import NamedTuple

import numpy as np

from .coding import Array
from .jit import inlined, signed, unsigned
from .lanes import (
    LANE_NUMBERS,
    LANES,
    convert,
    count,
    first_lanes,
    largest,
    load,
    pack,
    repeat,
    smallest,
    store,
    take,
    where,
)
from .scratch import Node, Rows

ABOVE_ALL = np.int32(2**31 - 1)


class Span(NamedTuple):
    low: int
    high: int


@inlined
def gather(column: Array, node: Node, rows: Rows) -> Span:
    low, high = repeat(ABOVE_ALL), repeat(np.int32(0))
    for i in range(0, node.n_padded, LANES):
        codes = convert(take(column, rows.numbers, i), np.int32)
        store(rows.codes, i, codes)
        low, high = min(low, codes), max(high, codes)
    return Span(signed(smallest(low)), signed(largest(high)))


@inlined
def pick_above_lowest(column: Array, node: Node, rows: Rows, picked: Rows) -> int:
    n_picked = 0
    for i in range(0, node.n_padded, LANES):
        codes = convert(take(column, rows.numbers, i), np.int32)
        is_above = (codes > 1) & first_lanes(node.n_rows - i)
        store(picked.codes, n_picked, pack(codes, is_above))
        store(picked.numbers, n_picked, pack(load(LANE_NUMBERS, 0) + i, is_above))
        n_picked += count(is_above)
    return n_picked


@inlined
def complete_picked(n_picked: int, common: int, node: Node, rows: Rows, picked: Rows) -> Span:
    """Copy the picked rows' figures, and pad them. The other rows have the code `common`."""
    filler = common if n_picked < node.n_rows else picked.codes[0]
    low = high = repeat(np.int32(filler))
    store(picked.numbers, n_picked, 0)
    store(picked.codes, n_picked, filler)
    for i in range(0, n_picked, LANES):
        low, high = min(low, load(picked.codes, i)), max(high, load(picked.codes, i))
        store(picked.channel_starts, i, take(rows.channel_starts, picked.numbers, i))
        for channel in range(len(rows.values)):
            values = take(rows.values[channel], picked.numbers, i)
            store(picked.values[channel], i, where(first_lanes(n_picked - i), values, 0))
    return Span(signed(smallest(low)), signed(largest(high)))


@inlined
def spread_picked(n_picked: int, common: int, node: Node, rows: Rows, picked: Rows) -> None:
    """Give every row its code."""
    for i in range(0, node.n_padded, LANES):
        store(rows.codes, i, common)
    for i in range(n_picked):
        rows.codes[picked.numbers[i]] = picked.codes[i]
    store(rows.codes, node.n_rows, rows.codes[unsigned(node.n_rows - 1)])


@inlined
def place_missing(span: Span, go_right: bool, node: Node, codes: Array) -> Span:
    """Missing values join the highest value, or lie just below the lowest."""
    present = repeat(ABOVE_ALL)
    for i in range(0, node.n_padded, LANES):
        present = min(present, where(load(codes, i) > 0, load(codes, i), ABOVE_ALL))
    stand_in = span.high if go_right else smallest(present) - 1
    for i in range(0, node.n_padded, LANES):
        store(codes, i, where(load(codes, i) > 0, load(codes, i), stand_in))
    return Span(min(stand_in, signed(smallest(present))), span.high)
