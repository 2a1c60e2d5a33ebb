"""The rows that one tree learns from."""

import math
from typing import NamedTuple

import numpy as np

from .coding import Array
from .jit import inlined, signed, unsigned
from .ranking import Ranks
from .scratch import COUNT_BITS

_CACHE_BYTES = 2**23, 2**19


class Sample(NamedTuple):
    """The last axis of each array is the rows."""

    codes: Array
    flags: Array
    target: Array  # a class, or each response
    weights: Array
    marks: Array  # the whole weight, above the class or else a count of 1


def make_samples(ranks: Ranks, target: Array, n_tried: int) -> tuple[Sample, ...]:
    """All rows, and then room for as many as stay in each cache; or for none, if copying them would not pay."""
    n_rows, n_columns = target.shape[1], len(ranks.variables.unflagged)
    whole = Sample(ranks.codes, ranks.flags, target, np.empty(n_rows), np.empty(n_rows, np.int64))
    row_bytes = n_columns * ranks.codes.itemsize + 8 * (len(ranks.flags) + len(target) + 1)
    pays = (ranks.lists is None or not len(ranks.lists.rows)) and n_columns < 20 * n_tried
    sizes = [cache // row_bytes for cache in _CACHE_BYTES if pays and 4 * cache < n_rows * row_bytes]
    sizes = [*sizes, *[0] * (len(_CACHE_BYTES) - len(sizes))]
    return whole, *(Sample(*(np.empty((*each.shape[:-1], size), each.dtype) for each in whole)) for size in sizes)


@inlined
def weigh(counts: Array, weight_per_draw: Array, classifies: bool, sample: Sample) -> tuple[float, float]:
    """Returns the sample's weight, and the unit in which nodes will count it."""
    weight = 0.0
    for i in range(len(counts)):
        sample.weights[i] = counts[i] * weight_per_draw[i]
        weight += sample.weights[i]
    scale = 2.0 ** (61 - COUNT_BITS - math.ceil(math.log2(weight)))
    for i in range(len(counts)):
        label = signed(sample.target[0, i]) if classifies else 1
        sample.marks[i] = max(signed(sample.weights[i] * scale + 0.5), 1) << COUNT_BITS | label
    return weight, 1 / scale


@inlined
def list_drawn(counts: Array, order: Array, rows: Array) -> int:
    n_rows = unsigned(0)
    for i in range(len(order)):
        rows[n_rows] = order[i]
        n_rows += unsigned(counts[order[i]] > 0)
    return signed(n_rows)


@inlined
def bring_near(rows: Array, features: Array, sample: Sample, nearby: Sample) -> None:
    """Copy a subtree's rows together and renumber them. In a large table each has a cache line to itself."""
    for feature in features:
        _copy(sample.codes[feature], rows, nearby.codes[feature])
    for word in range(len(sample.flags)):
        _copy(sample.flags[word], rows, nearby.flags[word])
    for response in range(len(sample.target)):
        _copy(sample.target[response], rows, nearby.target[response])
    for i in range(len(rows)):
        nearby.weights[i], nearby.marks[i], rows[i] = sample.weights[rows[i]], sample.marks[rows[i]], i


@inlined
def _copy(source: Array, rows: Array, target: Array) -> None:
    for i in range(len(rows)):
        target[i] = source[rows[i]]
