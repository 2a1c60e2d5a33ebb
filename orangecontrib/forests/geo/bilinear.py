"""Blending the four cells around a point."""

import math

import numpy as np

from ..engine.coding import Array
from ..engine.jit import inlined, kernel, unsigned
from .grid import TOLERANCE


def blend(layers: Array, rows: Array, columns: Array) -> Array:
    """Layers by points. A point outside or on NaN gets NaN, and NaN neighbours are left out."""
    result = np.empty((len(layers), len(rows)))
    _blend(np.ascontiguousarray(layers), np.ascontiguousarray(rows), np.ascontiguousarray(columns), result)
    return result


@kernel
def _blend(layers: Array, rows: Array, columns: Array, result: Array) -> None:
    height, width = layers.shape[1:]
    for point in range(len(rows)):
        if not (0 <= rows[point] + TOLERANCE < height and 0 <= columns[point] + TOLERANCE < width):
            for layer in range(len(layers)):
                result[layer, point] = np.nan
            continue
        row, next_row, v = _neighbours(rows[point], height)
        column, next_column, u = _neighbours(columns[point], width)
        for layer in range(len(layers)):
            # As steps from the own cell, so that equal cells give exactly their value, and its NaN carries over.
            own = np.float64(layers[layer, row, column])
            beside = _weighed(layers[layer, row, next_column] - own, (1 - v) * u)
            below = _weighed(layers[layer, next_row, column] - own, v * (1 - u))
            across = _weighed(layers[layer, next_row, next_column] - own, v * u)
            result[layer, point] = own + (beside[0] + below[0] + across[0]) / (1 - (beside[1] + below[1] + across[1]))


@inlined
def _neighbours(position: float, size: int) -> tuple[int, int, float]:
    """Along one axis: the point's own cell, the neighbour on its side, and that neighbour's weight."""
    own = math.floor(position + TOLERANCE)
    offset = position - own - 0.5
    other = min(max(own + (1 if offset > 0 else -1), 0), size - 1)
    return unsigned(own), unsigned(other), 0.0 if other == own or abs(offset) < TOLERANCE else abs(offset)


@inlined
def _weighed(step: float, weight: float) -> tuple[float, float]:
    """The step's share of the blend, and the weight that is lost if there is none."""
    return (0.0, weight) if np.isnan(step) else (step * weight, 0.0)
