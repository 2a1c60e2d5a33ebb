"""Summing the rows that go right for eight splits at once, without bins."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .coding import Array
from .gathering import Span
from .jit import inlined, unsigned
from .lanes import LANE_NUMBERS, LANES, convert, load, repeat, store, where
from .scratch import Node, Scratch


@inlined
def sum_tests(
    passes: Callable[[Any, Any], Any], keys: Array, tests: Any, first: int, node: Node, scratch: Scratch
) -> None:
    """The candidates from `first` on get the sums of the rows whose key passes their test."""
    tallies = scratch.rows.values[0]
    for k in range(node.n_classes):
        # Additions to one sum wait for each other, so rows take turns.
        sums = others = repeat(np.int64(0))
        for i in range(scratch.class_starts[k], scratch.class_starts[k + 1]):
            sums, others = others, where(passes(keys[i], tests), sums + tallies[i], sums)
        store(scratch.sums[scratch.channels[k]], first, sums + others)
    for channel in range(1, len(scratch.rows.values)):
        amounts, sums, amount_sums = scratch.rows.values[channel], repeat(np.int64(0)), repeat(np.int64(0))
        for start in range(0, node.n_padded, LANES):
            for lane in range(LANES):
                i = unsigned(start + lane)
                sums = where(passes(keys[i], tests), sums + tallies[i], sums)
                amount_sums = where(passes(keys[i], tests), amount_sums + amounts[i], amount_sums)
        store(scratch.sums[0], first, sums)
        store(scratch.sums[channel], first, amount_sums)


@inlined
def _exceeds(code: int, limits: Any) -> Any:
    return limits < code


@inlined
def sum_thresholds(span: Span, name: int, first: int, node: Node, scratch: Scratch) -> int:
    """Try every code of the span, or each row's own if those are fewer. Returns where the candidates end."""
    codes, width = scratch.rows.codes, span.high - span.low
    for i in range(0, min(width, node.n_rows), LANES):
        thresholds = load(LANE_NUMBERS, 0) + (span.low + 1 + i) if width < node.n_rows else load(codes, i)
        sum_tests(_exceeds, codes, thresholds - 1, first, node, scratch)
        store(scratch.names, first, convert(thresholds, np.int64) + name)
        first += LANES
    return first
