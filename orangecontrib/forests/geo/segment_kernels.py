"""Measuring segments in one window. Cells come as runs along rows, which are far fewer than cells."""

import math

import numpy as np

from ..engine.coding import Array
from ..engine.jit import inlined, kernel, unsigned

_DIAGONAL = math.sqrt(0.5)


@kernel
def find_runs(ids: Array, runs: Array, values: Array, crossings: Array) -> int:
    """Fill each run's row, first column and length, its id, and its share of the outline; return their number.

    `ids` has a margin of one cell. The outline follows Crofton's formula: how often lines in four directions
    leave the segment. Counting cell edges instead would make a disc a quarter too long.
    """
    count, one = 0, unsigned(1)
    for row in range(1, ids.shape[0] - 1):
        above, here, below = ids[row - 1], ids[row], ids[row + 1]
        column, end = one, unsigned(ids.shape[1] - 1)
        while column < end:
            own, first = here[column], column
            if np.isnan(own):
                column += one
                continue
            straight, slanted = 0 + (here[column - one] != own), 0
            while column < end and here[column] == own:
                straight += (above[column] != own) + (below[column] != own)
                slanted += (above[column - one] != own) + (above[column + one] != own)
                slanted += (below[column - one] != own) + (below[column + one] != own)
                column += one
            straight += here[column] != own
            runs[count, 0], runs[count, 1], runs[count, 2] = row - 1, first - one, column - first
            values[count], crossings[count] = own, math.pi / 8 * (straight + _DIAGONAL * slanted)
            count += 1
    return count


@kernel
def add_moments(layer: Array, runs: Array, owners: Array, sums: Array) -> None:
    """For each segment: its cells with data, one of their values, and the sums of steps from that and of squares.

    Steps from a value of the segment's own keep the digits that sums of large squares would lose.
    """
    for run in range(len(runs)):
        line, own = layer[runs[run, 0]], sums[owners[run]]
        count, origin, total, squares = own[0], own[1], own[2], own[3]
        for column in range(runs[run, 1], runs[run, 1] + runs[run, 2]):
            value = np.float64(line[unsigned(column)])
            if not np.isnan(value):
                origin = value if count == 0 else origin
                count, total, squares = count + 1, total + value - origin, squares + (value - origin) ** 2
        own[0], own[1], own[2], own[3] = count, origin, total, squares


@kernel
def group_ends(runs: Array, owners: Array, places: Array, points: Array) -> None:
    """Put both ends of each run at its segment's next place, which keeps them in the order of rows."""
    for run in range(len(runs)):
        place = places[owners[run]]
        points[place, 0], points[place, 1] = runs[run, 0], runs[run, 1]
        points[place + 1, 0], points[place + 1, 1] = runs[run, 0], runs[run, 1] + runs[run, 2] - 1
        places[owners[run]] += 2


@inlined
def _push(hull: Array, size: int, floor: int, row: int, column: int) -> int:
    while size >= floor + 2:
        from_row, from_column = hull[size - 2, 0], hull[size - 2, 1]
        down, across = hull[size - 1, 0] - from_row, hull[size - 1, 1] - from_column
        if down * (column - from_column) > across * (row - from_row):
            break
        size -= 1
    hull[size, 0], hull[size, 1] = row, column
    return size + 1


@inlined
def _smallest_box(hull: Array, start: int, stop: int) -> float:
    """The best box lies along an edge of the hull, and reaches halfway to the next line of cell centres."""
    best = np.inf
    for edge in range(start, stop):
        following = edge + 1 if edge + 1 < stop else start
        down, across = hull[following, 0] - hull[edge, 0], hull[following, 1] - hull[edge, 1]
        if down == 0 and across == 0:
            return 1.0
        low = high = hull[edge, 0] * down + hull[edge, 1] * across
        near = far = hull[edge, 1] * down - hull[edge, 0] * across
        for corner in range(start, stop):
            along = hull[corner, 0] * down + hull[corner, 1] * across
            aside = hull[corner, 1] * down - hull[corner, 0] * across
            low, high, near, far = min(low, along), max(high, along), min(near, aside), max(far, aside)
        spacing = math.gcd(down, across)
        best = min(best, np.float64(high - low + spacing) * (far - near + spacing) / (down * down + across * across))
    return best


@kernel
def fit_boxes(points: Array, starts: Array, hull: Array, hull_starts: Array, areas: Array) -> None:
    """For each segment's points, sorted by row and column: their convex hull and the least rectangle around it."""
    size = 0
    for segment in range(len(areas)):
        first, last, floor = starts[segment], starts[segment + 1] - 1, size
        for point in range(first, last + 1):
            size = _push(hull, size, floor, points[point, 0], points[point, 1])
        turn = size - 1
        for point in range(last - 1, first - 1, -1):
            size = _push(hull, size, turn, points[point, 0], points[point, 1])
        size -= size - floor > 1  # it has come round to its first corner
        hull_starts[segment + 1], areas[segment] = size, _smallest_box(hull, floor, size)
