"""The distance from points to chains of straight segments, in two or three dimensions."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ..engine.coding import Array
from ..engine.jit import inlined, kernel

_FEWEST_IN_A_BOX = 4


class Outline:
    """Segments in a complete binary tree of boxes, where box `i` holds the boxes `2 i` and `2 i + 1`."""

    def __init__(self, corners: Array, owners: Array) -> None:
        """Successive corners of one owner are joined. An owner of one corner is a point."""
        self.corners, starts = corners, _in_three_dimensions(corners)
        goes_on = np.append(owners[1:] == owners[:-1], False)
        firsts = np.flatnonzero(goes_on | ~np.roll(goes_on, 1))
        n_leaves = 1 << (len(firsts) // (2 * _FEWEST_IN_A_BOX)).bit_length()
        firsts = np.resize(firsts, -(-len(firsts) // n_leaves) * n_leaves)  # a few twice, to fill the leaves evenly
        ends = np.stack([starts[firsts], starts[firsts + goes_on[firsts]]], axis=1)
        # Halving at the median again and again leaves near segments next to each other.
        order = KDTree(ends.mean(axis=1), len(firsts) // n_leaves, compact_nodes=False).indices
        self._ends = ends[order].reshape(n_leaves, -1, 2, 3)
        self._boxes = np.zeros((2 * n_leaves, 2, 3))
        level = self._ends.reshape(n_leaves, -1, 3)
        while n_leaves:
            boxes = self._boxes[n_leaves : 2 * n_leaves]
            boxes[:, 0], boxes[:, 1] = level.min(axis=1), level.max(axis=1)
            n_leaves //= 2
            level = boxes.reshape(max(n_leaves, 1), -1, 3)

    def distances(self, places: Array) -> Array:
        """The places must be finite."""
        squares = np.empty(len(places))
        _least_squares(self._boxes, self._ends, _in_three_dimensions(places), np.empty(64, np.int64), squares)
        return np.sqrt(squares)

    @cached_property
    def _corner_index(self) -> KDTree:
        return KDTree(self.corners)

    def gap_to(self, other: "Outline") -> Array:
        """The least distance to an outline that does not cross this one: it is at a corner of one of them."""
        least, middle = self.distances(other.corners).min(), other.corners.mean(axis=0)
        reach = least + np.linalg.norm(other.corners - middle, axis=1).max()
        return other.distances(self.corners[self._corner_index.query_ball_point(middle, reach)]).min(initial=least)


def _in_three_dimensions(places: Array) -> Array:
    result = np.zeros((len(places), 3))
    result[:, : places.shape[1]] = places
    return result


@kernel
def _least_squares(boxes: Array, ends: Array, places: Array, waiting: Array, squares: Array) -> None:
    n_leaves, best_leaf = len(ends), 0
    for number in range(len(places)):
        place = places[number, 0], places[number, 1], places[number, 2]
        # In a map, what was nearest to the cell before rules out nearly every box.
        least, first_leaf = _square_to_segments(place, ends[best_leaf]), best_leaf
        waiting[0], n_waiting = 1, 1
        while n_waiting:
            n_waiting -= 1
            box = waiting[n_waiting]
            square = _square_to_box(place, boxes[box])
            while square < least and box < n_leaves:
                one, other = _square_to_box(place, boxes[2 * box]), _square_to_box(place, boxes[2 * box + 1])
                box, square = 2 * box + (other < one), min(one, other)
                waiting[n_waiting] = box ^ 1
                n_waiting += max(one, other) < least
            if square < least and box - n_leaves != first_leaf:
                square = _square_to_segments(place, ends[box - n_leaves])
                if square < least:
                    least, best_leaf = square, box - n_leaves
        squares[number] = least


@inlined
def _square_to_box(place: tuple[float, float, float], box: Array) -> float:
    square = 0.0
    for axis in range(3):
        square += max(box[0, axis] - place[axis], place[axis] - box[1, axis], 0.0) ** 2
    return square


@inlined
def _square_to_segments(place: tuple[float, float, float], ends: Array) -> float:
    least = np.inf
    for segment in range(len(ends)):
        start, end = ends[segment, 0], ends[segment, 1]
        x, y, z = place[0] - start[0], place[1] - start[1], place[2] - start[2]
        dx, dy, dz = end[0] - start[0], end[1] - start[1], end[2] - start[2]
        along = min(max((x * dx + y * dy + z * dz) / max(dx * dx + dy * dy + dz * dz, 1e-300), 0.0), 1.0)
        least = min(least, (x - along * dx) ** 2 + (y - along * dy) ** 2 + (z - along * dz) ** 2)
    return least
