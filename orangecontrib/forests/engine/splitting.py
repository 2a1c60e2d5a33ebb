"""The best split of one node on one variable.

The node's codes are gathered, shifted into a few bins that span just their range, and the bins
are scanned. A deep node spans few codes, so its split is exact, and nothing is ever sorted.

Rows with the variable's lowest code (missing, or else its smallest value) are never binned:
their totals follow by subtraction. That makes one-hot and mostly-zero variables cheap.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from .coding import Array, Ranks
from .jit import add_four, inlined, inlined_sum, signed, unsigned
from .trees import MISSING_LEFT, MISSING_RIGHT

# A tally is four sums over rows. AMOUNT is the weighted target, or the weight of the second of
# two classes, since Gini impurity is then twice the variance of a 0/1 target.
WEIGHT, COUNT, AMOUNT, SQUARED_WEIGHT = 0, 1, 2, 3

NO_SPLIT = -1.0  # a gain of zero may still be worth a split, as in XOR
CONSTANT = -2.0
CHANCE = -3.0

NONE_MISSING = 2

MANY_LEVELS = 60
_LEVEL_GRADES = 2**16 - 1  # how finely categories are ordered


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


class Split(NamedTuple):
    gain: float
    lowest_right: int  # codes from this one up go right
    missing: int  # MISSING_LEFT, MISSING_RIGHT or NONE_MISSING


class Scratch(NamedTuple):
    tallies: Array  # of each row in the node
    labels: Array  # each row's class, numbered within the node
    amounts: Array  # rows by columns: the weighted values of several responses
    class_weights: Array
    codes: Array  # gathered, of the rows above the lowest code
    places: Array  # where those rows are in the node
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
        codes=np.empty(n_rows, ranks.codes.dtype),
        places=np.empty(n_rows, np.uint32),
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
def best_split(ranks: Ranks, feature: int, rows: Array, node: Node, focus: int, scratch: Scratch) -> Split:
    """For a category, `lowest_right` is a grade in `scratch.grades`; `focus` orders its levels."""
    n_values = ranks.starts[feature + 1] - ranks.starts[feature]
    categorical, has_missing = ranks.categorical[feature], ranks.has_missing[feature]
    lowest = -1 if categorical else 0 if has_missing else 1
    column, trust = ranks.codes[feature], 1.0
    if n_values < 64 and not (categorical or has_missing or ranks.mostly_lowest[feature]):
        # Each code has a bin of its own, so one pass does it.
        count, low, shift, n_words = len(rows), 0, 0, 1
        _fill_bins(column, rows, True, low, shift, n_values + 1, node, scratch)
    else:
        count = _gather(column, rows, lowest, scratch)
        if count == 0:
            return Split(CONSTANT, 0, 0)
        codes = scratch.codes[:count]
        low, high = 1, n_values
        if categorical:
            trust = _grade_levels(codes, n_values, node, focus, scratch)
            if trust < 0:
                return Split(trust, 0, 0)
            low, high = 0, _LEVEL_GRADES
        elif n_values > 64:
            low, high = _span(codes)
        shift = max(0, 64 - leading_zeros(high - low) - node.bin_bits)
        n_words = ((high - low) >> shift >> 6) + 1
        _fill_bins(codes, scratch.places[:count], False, low, shift, (high - low >> shift) + 1, node, scratch)
        if n_words > 1:
            _mark_bins(codes, low, shift, scratch.occupied)

    missing_here = has_missing and count < len(rows)
    gain, first_right, n_bins = NO_SPLIT, 0, 0
    if missing_here:
        gain, first_right, n_bins = _scan(False, n_words, node, scratch)
    gain_down, first_right_down, n_bins = _scan(True, n_words, node, scratch)
    if n_bins == 1 and count == len(rows):
        return Split(CONSTANT, 0, 0)
    if gain > gain_down:
        return Split(gain, low + (first_right << shift), MISSING_RIGHT)
    if gain_down < 0:
        return Split(NO_SPLIT, 0, 0)
    return Split(gain_down * trust, low + (first_right_down << shift), MISSING_LEFT if missing_here else NONE_MISSING)


@inlined
def _gather(column: Array, rows: Array, lowest: int, scratch: Scratch) -> int:
    count = unsigned(0)
    for i in range(len(rows)):
        code = column[rows[i]]
        scratch.codes[count] = code
        scratch.places[count] = i
        count += unsigned(code > lowest)
    return signed(count)


@inlined
def _span(codes: Array) -> tuple[int, int]:
    low = high = codes[0]
    for i in range(len(codes)):
        low, high = min(low, codes[i]), max(high, codes[i])
    return signed(low), signed(high)


@inlined
def _fill_bins(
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
def _mark_bins(codes: Array, low: int, shift: int, occupied: Array) -> None:
    """Occupancy in several words, for an exact search."""
    occupied[0] = 0
    for i in range(len(codes)):
        bin_ = unsigned(codes[i] - low) >> unsigned(shift)
        occupied[bin_ >> unsigned(6)] |= unsigned(1) << (bin_ & unsigned(63))


@inlined
def _scan(downward: bool, n_words: int, node: Node, scratch: Scratch) -> tuple[float, int, int]:
    """Move occupied bins to one side, one by one; rows that are in no bin stay on the other.

    Returns the best gain, its first bin on the right, and the number of bins. The downward scan
    comes last, and clears the bins as it goes.
    """
    weight = count = amount = 0.0
    side = scratch.side_weights[: node.n_classes]
    for k in range(len(side)):
        side[k] = 0.0
    best_gain, best_bin, bin_, n_bins = NO_SPLIT, unsigned(0), unsigned(0), 0
    for step in range(n_words):
        word = unsigned(n_words - 1 - step if downward else step)
        bits = scratch.occupied[word]
        if downward:
            scratch.occupied[word] = 0
        while bits:
            bit = unsigned(63) - leading_zeros(bits) if downward else trailing_zeros(bits)
            bits ^= unsigned(1) << bit
            bin_ = word * unsigned(64) + bit
            weight += scratch.bins[bin_, WEIGHT]
            count += scratch.bins[bin_, COUNT]
            amount += scratch.bins[bin_, AMOUNT]
            if downward:
                for lane in range(4):
                    scratch.bins[bin_, lane] = 0.0
            if node.n_classes:
                gain = _class_gain(bin_, downward, weight, node, scratch)
            else:
                excess = amount * node.weight - node.amount * weight
                gain = excess * excess / (weight * (node.weight - weight) * node.weight)
            allowed = (count >= node.min_leaf) & (node.n_rows - count >= node.min_leaf)
            better = allowed & (weight < node.weight) & (gain > best_gain)
            best_gain, best_bin = (gain, bin_) if better else (best_gain, best_bin)
            n_bins += 1
    if downward:
        return best_gain, signed(best_bin), n_bins
    # Present against missing is the downward scan's to find: only that way round is it a test.
    return NO_SPLIT if best_bin == bin_ else best_gain, signed(best_bin) + 1, n_bins


@inlined_sum
def _class_gain(bin_: Any, clear: bool, weight: float, node: Node, scratch: Scratch) -> float:
    """Move a bin's classes to the side, and return how much purer the two sides are."""
    side, totals = scratch.side_weights, scratch.class_weights
    first = bin_ * unsigned(node.n_classes)
    squares = 0.0
    for k in range(node.n_classes):
        side[k] += scratch.class_bins[first + unsigned(k)]
        if clear:
            scratch.class_bins[first + unsigned(k)] = 0.0
        excess = side[k] * node.weight - totals[k] * weight
        squares += excess * excess
    if not node.entropy:  # half the Gini gain, the unit of the two-class shortcut
        return 0.5 * squares / (weight * (node.weight - weight) * node.weight)
    gain = _x_log_x(node.weight) - _x_log_x(weight) - _x_log_x(node.weight - weight)
    for k in range(node.n_classes):
        gain += _x_log_x(side[k]) + _x_log_x(totals[k] - side[k]) - _x_log_x(totals[k])
    return max(gain, 0.0)


@inlined
def _x_log_x(x: float) -> float:
    return x * math.log2(x) if x > 0 else 0.0


@inlined
def _grade_levels(codes: Array, n_values: int, node: Node, focus: int, scratch: Scratch) -> float:
    """Replace category codes by grades of their mean target, so that they split like numbers.

    With over two classes the target is "is of class `focus`"; with several responses, that column.
    Returns the share of the gain that chance does not explain, or CONSTANT, or CHANCE.
    """
    levels, n_seen, spread, total = scratch.levels, 0, node.spread, node.amount
    if node.n_classes:
        total, squares = scratch.class_weights[focus], 0.0
        for i in range(len(codes)):
            weight = scratch.tallies[i, WEIGHT]
            amount = scratch.amounts[i, focus] if node.several else weight * (scratch.labels[i] == focus)
            scratch.tallies[i, AMOUNT] = amount
            squares += amount * amount / weight
        spread = squares - total * total / node.weight
    for i in range(len(codes)):
        scratch.seen_levels[unsigned(n_seen)] = codes[i]
        n_seen += levels[codes[i], COUNT] == 0
        add_four(levels, codes[i], scratch.tallies, i)

    seen = scratch.seen_levels[:n_seen]
    between = noise = 0.0
    low, high = np.inf, -np.inf
    for i in range(n_seen):
        tally = levels[seen[i]]
        mean = tally[AMOUNT] / tally[WEIGHT]
        between += tally[WEIGHT] * (mean - total / node.weight) ** 2
        noise += tally[SQUARED_WEIGHT] / tally[WEIGHT] * spread / node.weight
        low, high = min(low, mean), max(high, mean)
    for i in range(n_seen):
        tally = levels[seen[i]]
        # Levels with equal means still split, by turns: the gain may come further down.
        share = (tally[AMOUNT] / tally[WEIGHT] - low) / (high - low) if high > low else i % 2
        scratch.grades[seen[i]] = share * _LEVEL_GRADES
        for lane in range(4):
            tally[lane] = 0.0
    if n_seen == 1:
        return CONSTANT
    trust = _trust(between, noise / n_seen, n_seen, n_values)
    if trust > 0:
        for i in range(len(codes)):
            codes[i] = scratch.grades[codes[i]]
    return trust


@inlined
def _trust(between: float, noise_per_level: float, n_seen: int, n_values: int) -> float:
    """Many levels differ by chance alone, and would win every split. Discount that part."""
    freedom = n_seen - 2
    by_chance = noise_per_level * (freedom + 2 * math.sqrt(2 * freedom))
    trust = 1 - by_chance / between if between > 0 else 0.0
    if n_values <= MANY_LEVELS:
        return max(trust, 0.5)
    return trust if trust > 0 else CHANCE
