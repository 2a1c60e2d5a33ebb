"""The best split of one node on one variable.

The node's codes are gathered, put into a few bins that span just their range, and the bins
are scanned. A deep node spans few codes, so its split is exact, and nothing is ever sorted.

Missing values, and a lowest value that most rows share, are never binned: their totals follow by
subtraction. That makes one-hot and mostly-zero variables cheap.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from .bins import fill_bins, fill_from_flags, first_code, gather, gather_above, mark_bins, span, squeeze
from .coding import Array, Ranks
from .jit import add_four, inlined, unsigned
from .loading import write_tally
from .scanning import NO_SPLIT, scan
from .scratch import AMOUNT, COUNT, COUNT_BITS, SQUARED_WEIGHT, WEIGHT, Node, Scratch
from .trees import MISSING_LEFT, MISSING_RIGHT

CONSTANT = -2.0
CHANCE = -3.0

NONE_MISSING = 2

MANY_LEVELS = 60
_LEVEL_GRADES = 2**16 - 1  # how finely categories are ordered


class Split(NamedTuple):
    gain: float
    lowest_right: int  # codes from this one up go right
    missing: int  # MISSING_LEFT, MISSING_RIGHT or NONE_MISSING


@inlined
def best_split(ranks: Ranks, feature: int, rows: Array, node: Node, focus: int, scratch: Scratch) -> Split:
    """For a category, `lowest_right` is a grade in `scratch.grades`; `focus` orders its levels."""
    n_values = ranks.starts[feature + 1] - ranks.starts[feature]
    if ranks.first_flag[feature] >= 0 and not node.n_columns:
        count = fill_from_flags(ranks.first_flag[feature], n_values, len(rows), node, scratch)
        low, shift, factor, n_words, trust = 0, 0, 0, 1, 1.0
    else:
        count, low, shift, factor, n_words, trust = _fill_from_codes(ranks, feature, rows, node, focus, scratch)
    if count == 0 or trust < 0:
        return Split(CONSTANT if count == 0 else trust, 0, 0)

    missing_here = ranks.has_missing[feature] and count < len(rows)
    gain, first_right, n_bins = NO_SPLIT, 0, 0
    if missing_here:
        gain, first_right, n_bins = scan(False, n_words, node, scratch)
    gain_down, first_right_down, n_bins = scan(True, n_words, node, scratch)
    if n_bins == 1 and count == len(rows):
        return Split(CONSTANT, 0, 0)
    if gain > gain_down:
        return Split(gain, _code_at(first_right, low, shift, factor), MISSING_RIGHT)
    if gain_down < 0:
        return Split(NO_SPLIT, 0, 0)
    return Split(
        gain_down * trust,
        _code_at(first_right_down, low, shift, factor),
        MISSING_LEFT if missing_here else NONE_MISSING,
    )


@inlined
def _code_at(bin_: int, low: int, shift: int, factor: int) -> int:
    return first_code(bin_, low, factor) if factor else low + (bin_ << shift)


@inlined
def _fill_from_codes(
    ranks: Ranks, feature: int, rows: Array, node: Node, focus: int, scratch: Scratch
) -> tuple[int, int, int, int, int, float]:
    """Returns the rows binned (none if all are alike), the first bin's code, the bins' width as a
    shift or else the factor of `squeeze`, the words of `scratch.occupied` in use, and the trust in a category."""
    n_values = ranks.starts[feature + 1] - ranks.starts[feature]
    categorical, has_missing = ranks.categorical[feature], ranks.has_missing[feature]
    column, count, low, high, trust = ranks.codes[feature], len(rows), 0, n_values, 1.0
    skips_lowest = not categorical and (has_missing or ranks.mostly_lowest[feature])
    direct = n_values < 64 and not (skips_lowest or categorical)  # each code has a bin: one pass does it
    if skips_lowest:
        count = gather_above(column, rows, 0 if has_missing else 1, scratch)
        if count == 0:
            return 0, 0, 0, 0, 0, 1.0
    elif not direct:
        gather(column, rows, scratch.codes)
    codes = scratch.codes[:count]
    if categorical or n_values >= 64:
        low, high = span(codes)
        if low == high and count == len(rows):
            return 0, 0, 0, 0, 0, 1.0
    if categorical:
        trust = _grade_levels(codes, n_values, node, focus, scratch)
        if trust < 0:
            return count, 0, 0, 0, 0, trust
        low, high = 0, _LEVEL_GRADES

    first, factor = low, 0
    if not categorical and node.bin_bits == 6 and high - low >= 64:
        factor, low, high = squeeze(codes, low, high), 0, 63
    shift = max(0, 64 - leading_zeros(high - low) - node.bin_bits)
    n_words = ((high - low) >> shift >> 6) + 1
    if direct:
        fill_bins(column, rows, True, 0, 0, n_values + 1, node, scratch)
    else:
        places = scratch.places if skips_lowest else scratch.in_order
        fill_bins(codes, places[:count], False, low, shift, (high - low >> shift) + 1, node, scratch)
    if n_words > 1:
        mark_bins(codes, low, shift, scratch.occupied)
    return count, first, shift, factor, n_words, trust


@inlined
def _grade_levels(codes: Array, n_values: int, node: Node, focus: int, scratch: Scratch) -> float:
    """Replace category codes by grades of their mean target, so that they split like numbers.

    For classes the target is "is of class `focus`"; with several responses, that column.
    Returns the share of the gain that chance does not explain, or CHANCE.
    """
    levels, n_seen, spread, total = scratch.levels, 0, node.spread, node.amount
    if node.n_classes or node.n_columns:
        total, squares = scratch.totals[focus], 0.0
        for i in range(len(codes)):
            weight = float(scratch.packed[i] >> COUNT_BITS) if node.n_classes else scratch.tallies[i, WEIGHT]
            amount = weight * (scratch.labels[i] == focus) if node.n_classes else scratch.amounts[i, focus]
            write_tally(scratch.tallies, i, weight, amount)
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
