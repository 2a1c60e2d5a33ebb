"""The rows that one tree learns from."""

import math
from typing import NamedTuple

import numpy as np

from .coding import Array
from .jit import inlined, signed, unsigned
from .ranking import Ranks
from .scratch import COUNT_BITS

_CACHE_BYTES = 2**18


class Sample(NamedTuple):
    """The last axis of each array is the rows."""

    codes: Array
    flags: Array
    target: Array  # a class, or each response
    weights: Array
    marks: Array  # the whole weight, above the class or else a count of 1


def make_sample(ranks: Ranks, target: Array) -> Sample:
    return Sample(ranks.codes, ranks.flags, target, np.empty(target.shape[1]), np.empty(target.shape[1], np.int64))


def make_nearby(ranks: Ranks, sample: Sample, n_tried: int) -> Sample:
    """Room for as many rows as stay in cache; or for none, if copying them would not pay."""
    n_columns = len(ranks.variables.unflagged)
    n_rows = _CACHE_BYTES // (n_columns * ranks.codes.itemsize + 8 * (len(ranks.flags) + len(sample.target) + 1))
    is_dense = ranks.lists is None or not len(ranks.lists.rows)
    pays = is_dense and 4 * n_rows < len(sample.marks) and n_columns < 20 * n_tried
    return Sample(*(np.empty((*each.shape[:-1], n_rows * pays), each.dtype) for each in sample))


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
