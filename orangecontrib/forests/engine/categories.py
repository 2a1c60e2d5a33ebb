"""Native splits on categories: levels are ordered by their mean target, and then split like numbers."""

import math

import numpy as np

from .coding import Array
from .jit import inlined, unsigned
from .scratch import COUNT_BITS, Node, Rows, Scratch

MANY_LEVELS = 60
TOP_GRADE = 2**16 - 1  # how finely levels are ordered

_WEIGHT, _AMOUNT, _SQUARED_WEIGHT = 0, 1, 2


@inlined
def grade_levels(n_values: int, focus: int, node: Node, scratch: Scratch) -> float:
    """Replace the rows' codes by grades of their level's mean in the channel `focus`.

    Returns the share of the gain that chance does not explain.
    """
    levels, n_seen, amount, squares = scratch.levels, unsigned(0), 0.0, 0.0
    for i in range(node.n_rows):
        level, weight = unsigned(scratch.rows.codes[i]), float(scratch.rows.values[0, i] >> COUNT_BITS)
        if node.n_classes:
            own = weight * (scratch.labels[i] == focus)
        else:
            own = float(scratch.rows.values[unsigned(focus), i])
        scratch.seen_levels[n_seen] = level
        n_seen += unsigned(levels[level, _WEIGHT] == 0)
        levels[level, _WEIGHT] += weight
        levels[level, _AMOUNT] += own
        levels[level, _SQUARED_WEIGHT] += weight * weight
        amount, squares = amount + own, squares + own * own / weight

    seen, overall = scratch.seen_levels[:n_seen], amount / node.weight
    between = noise = 0.0
    low, high = np.inf, -np.inf
    for i in range(len(seen)):
        sums = levels[seen[i]]
        mean = sums[_AMOUNT] / sums[_WEIGHT]
        between += sums[_WEIGHT] * (mean - overall) ** 2
        noise += sums[_SQUARED_WEIGHT] / sums[_WEIGHT]
        low, high = min(low, mean), max(high, mean)
    for i in range(len(seen)):
        sums = levels[seen[i]]
        # Levels with equal means still split, by turns: the gain may come further down.
        share = (sums[_AMOUNT] / sums[_WEIGHT] - low) / (high - low) if high > low else i % 2
        scratch.grades[seen[i]] = share * TOP_GRADE
        sums[_WEIGHT] = sums[_AMOUNT] = sums[_SQUARED_WEIGHT] = 0.0
    for i in range(node.n_padded):
        scratch.rows.codes[i] = scratch.grades[unsigned(scratch.rows.codes[i])]
    variance = squares / node.weight - overall * overall
    return _trust(between, noise / len(seen) * variance, len(seen), n_values)


@inlined
def _trust(between: float, noise_per_level: float, n_seen: int, n_values: int) -> float:
    """Many levels differ by chance alone, and would win every split. Discount that part."""
    freedom = n_seen - 2
    by_chance = noise_per_level * (freedom + 2 * math.sqrt(2 * freedom))
    trust = 1 - by_chance / between if between > 0 else 0.0
    return max(trust, 0.5 if n_values <= MANY_LEVELS else 0.0)


@inlined
def write_set(column: Array, lowest_right: int, most_go_right: bool, bits: Array, node: Node, rows: Rows) -> None:
    """Levels that are not in the node, missing included, go with most of its rows."""
    for i in range(len(bits)):
        bits[i] = 255 if most_go_right else 0
    for i in range(node.n_rows):
        code, right = column[rows.numbers[i]], rows.codes[i] >= lowest_right
        bits[code >> 3] = bits[code >> 3] & ~(1 << (code & 7)) | right << (code & 7)
