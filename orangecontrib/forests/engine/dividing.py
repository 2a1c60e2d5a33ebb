"""Carrying out the split that won."""

from typing import Any, NamedTuple

import numpy as np

from .categories import write_set
from .coding import Array
from .flags import codes_from_flags
from .gathering import ABOVE_ALL
from .jit import inlined, signed, unsigned
from .lanes import LANES, count, first_lanes, largest, load, pack, repeat, smallest, store, where
from .ranking import Lists
from .scratch import FEATURE_SHIFT, MISSING_SHIFT, TICKET_SHIFT, Scratch
from .splitting import Search, load_codes
from .trees import IN_SET, MISSING_LEFT, MISSING_RIGHT

_ALL_ROWS: Any = np.False_  # numba would compile the callee again for a literal


class Division(NamedTuple):
    feature: int
    test: int
    width: int  # of the gap between the sides, in edges
    n_left: int
    n_set_bytes: int  # used so far. If they do not fit, none were written.


@inlined
def divide(search: Search, lists: Lists | None, name: int, rows: Array, sets: Array, n_set_bytes: int) -> Division:
    """Move the rows that the candidate `name` sends left to the front, and make its test."""
    variables, sample, node, _, _, scratch = search
    feature = unsigned((name & (1 << TICKET_SHIFT) - 1) >> FEATURE_SHIFT)
    missing_right, missing = name >> MISSING_SHIFT & 1 == 1, -1
    if variables.first_flag[feature] >= 0:
        codes_from_flags(variables, feature, node, scratch)
    else:
        missing = load_codes(search, lists, feature, missing_right, _ALL_ROWS).missing
    n_left, below, above = _partition(name & (1 << MISSING_SHIFT) - 1, rows, scratch)
    most_go_right = 2 * n_left < len(rows)
    if variables.categorical[feature]:
        end = n_set_bytes + (variables.starts[feature + unsigned(1)] - variables.starts[feature] >> 3) + 1
        if end <= len(sets):
            column = sample.codes[variables.columns[feature]]
            write_set(column, above, most_go_right, sets[n_set_bytes:end], node, scratch.rows)
        return Division(signed(feature), n_set_bytes << 2 | IN_SET, 0, n_left, end)
    edge, width = (0, 0) if below == missing else (below, above - below)
    # If the node has no missing values, any that come later follow most of its rows.
    kind = MISSING_RIGHT if (most_go_right if missing < 0 else missing_right) else MISSING_LEFT
    return Division(signed(feature), edge << 2 | kind, width, n_left, n_set_bytes)


@inlined
def _partition(lowest_right: int, rows: Array, scratch: Scratch) -> tuple[int, int, int]:
    """Keeps the order on each side. Returns the rows on the left, and the nearest codes on each side."""
    below, above, n_left, n_right = repeat(np.int32(0)), repeat(ABOVE_ALL), 0, 0
    following = load(rows, len(rows))  # another node's, which whole lanes overwrite
    for i in range(0, len(rows), LANES):
        codes, numbers = load(scratch.rows.codes, i), load(scratch.rows.numbers, i)
        is_row = first_lanes(len(rows) - i)
        left, right = (codes < lowest_right) & is_row, (codes >= lowest_right) & is_row
        below, above = max(below, where(left, codes, 0)), min(above, where(right, codes, ABOVE_ALL))
        store(rows, n_left, pack(numbers, left))
        store(scratch.picked.numbers, n_right, pack(numbers, right))
        n_left, n_right = n_left + count(left), n_right + count(right)
    for i in range(0, n_right, LANES):
        store(rows, n_left + i, load(scratch.picked.numbers, i))
    store(rows, len(rows), following)
    return n_left, signed(largest(below)), signed(smallest(above))
