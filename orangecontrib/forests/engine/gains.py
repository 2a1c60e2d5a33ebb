"""Scoring candidate splits, eight at a time.

The gain is the fall in the weighted sum of squares, which for classes is the fall in Gini
impurity; or else the information gain.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .jit import inlined, unsigned
from .lanes import LANES, largest, load, repeat, store, view, where
from .scratch import COUNT_BITS, COUNT_MASK, TICKET_SHIFT, Node, Rules, Scratch, as_float

_TICKET_MASK = 2 ** (64 - TICKET_SHIFT) - 1
_MANTISSA_BITS = 52
_ONE_BITS, _ROOT_HALF_BITS = np.array([1, math.sqrt(0.5)]).view(np.int64).tolist()


class Best(NamedTuple):
    #: Positive floats order as their bits do. This is the gain's, with the ticket in the lowest.
    key: int
    name: int


NO_SPLIT = Best(-1, 0)  # a gain of zero may still be worth a split, as in XOR


@inlined
def gain_of(best: Best) -> float:
    return np.int64(best.key & ~_TICKET_MASK).view(np.float64)


@inlined
def best_candidate(end: int, best: Best, node: Node, rules: Rules, scratch: Scratch) -> Best:
    """Also clears the sums."""
    keys, names = repeat(best.key), repeat(best.name)
    for first in range(LANES, end, LANES):
        if not node.n_classes:
            tallies, gains = _fall_in_squares(first, node, scratch)
        elif rules.entropy:
            tallies, gains = _information_gain(first, node, scratch)
        else:
            tallies, gains = _fall_in_gini(first, node, scratch)
        counts, name = tallies & COUNT_MASK, load(scratch.names, first)
        key = view(abs(gains) * scratch.trusts[unsigned(first) // unsigned(LANES)], np.int64)
        key = key & ~_TICKET_MASK | name >> TICKET_SHIFT
        better = (counts >= rules.min_leaf) & (counts <= node.n_rows - rules.min_leaf) & (key > keys)
        keys, names = where(better, key, keys), where(better, name, names)
    return Best(largest(keys), largest(where(keys == largest(keys), names, 0)))


@inlined
def _drain(channel: int, first: int, scratch: Scratch) -> Any:
    sums = load(scratch.sums[channel], first)
    store(scratch.sums[channel], first, 0)
    return sums


@inlined
def _fall_in_squares(first: int, node: Node, scratch: Scratch) -> tuple[Any, Any]:
    tallies, squares = _drain(0, first, scratch), repeat(0.0)
    for channel in range(1, node.n_channels):
        excess = as_float(_drain(channel, first, scratch))
        squares += excess * excess
    return tallies, _gain(squares, as_float(tallies >> COUNT_BITS), node)


@inlined
def _fall_in_gini(first: int, node: Node, scratch: Scratch) -> tuple[Any, Any]:
    tallies, squares, products = repeat(np.int64(0)), repeat(0.0), repeat(0.0)
    for k in range(node.n_classes):
        own = _drain(scratch.channels[k], first, scratch)
        weight = as_float(own >> COUNT_BITS)
        tallies, squares, products = tallies + own, squares + weight * weight, products + weight * scratch.totals[k]
    # The classes' squared excesses over their fair shares, multiplied out, since the share is known only now.
    weight = as_float(tallies >> COUNT_BITS)
    share = weight * (1 / node.weight)
    return tallies, _gain(squares + (share * node.squares - products * 2.0) * share, weight, node)


@inlined
def _gain(squared_excess: Any, weight: Any, node: Node) -> Any:
    return squared_excess * node.weight / (weight * (repeat(node.weight) - weight))


@inlined
def _information_gain(first: int, node: Node, scratch: Scratch) -> tuple[Any, Any]:
    tallies, gains = repeat(np.int64(0)), repeat(0.0)
    for k in range(node.n_classes):
        own = _drain(scratch.channels[k], first, scratch)
        tallies, gains = tallies + own, gains - _bits_to_part(own, scratch.totals[k])
    return tallies, gains + _bits_to_part(tallies, node.weight)


@inlined
def _bits_to_part(tallies: Any, weight: float) -> Any:
    """The information in which rows of this weight go right."""
    right = as_float(tallies >> COUNT_BITS)
    left = repeat(weight) - right
    return repeat(0.0) - right * _log2(right / weight) - left * _log2(left / weight)


@inlined
def _log2(x: Any) -> Any:
    """LLVM would take one lane at a time. This is good to 13 digits, and finite for 0."""
    exponent = (view(x, np.int64) + (_ONE_BITS - _ROOT_HALF_BITS) >> _MANTISSA_BITS) - 1023
    near_one = view(view(x, np.int64) - (exponent << _MANTISSA_BITS), np.float64)
    ratio, series = (near_one - 1.0) / (near_one + 1.0), repeat(0.0)
    for power in range(15, 0, -2):  # of the inverse hyperbolic tangent
        series = series * (ratio * ratio) + 2 / math.log(2) / power
    return series * ratio + as_float(exponent)
