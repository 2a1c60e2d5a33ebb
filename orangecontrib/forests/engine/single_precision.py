"""XGBoost computes in float32. This hands it numbers that survive that, and translates back."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from .coding import Array, Matrix, dense
from .errors import require_memory
from .ranking import code_by_rank

_LARGEST = 1e37
_SAMPLED_ROWS = 20_000


@dataclass(frozen=True)
class Narrowed:
    x: Array  # float32 and dense: XGBoost would read absent sparse entries as missing, not zero
    #: The distinct values of variables that were replaced by their ranks: categories, and
    #: numbers that float32 would blur, such as timestamps, or overflow.
    ranked: dict[int, Array]

    def edges(self, feature: int, thresholds: Array) -> Array:
        """The lowest float64 values that XGBoost sends right at these thresholds."""
        if feature in self.ranked:
            values = np.append(self.ranked[feature], np.finfo(np.float64).max)
            above = np.clip(np.ceil(thresholds), 0, len(values) - 1).astype(np.intp)
            below = values[np.maximum(above - 1, 0)]
            midway = np.minimum(np.nextafter(below / 2 + values[above] / 2, np.inf), values[above])
            return np.where(above == 0, -np.inf, np.where(above == len(values) - 1, values[-1], midway))
        rounding_point = (
            np.nextafter(thresholds, np.float32(-np.inf)).astype(np.float64) / 2 + thresholds.astype(np.float64) / 2
        )
        rounds_up = rounding_point.astype(np.float32) >= thresholds
        return np.where(rounds_up, rounding_point, np.nextafter(rounding_point, np.inf))


def narrow(x: Matrix, categorical: Array, n_jobs: int | None) -> Narrowed:
    require_memory(6 * x.shape[0] * x.shape[1], f"boosting on {x.shape[0]:,} rows of {x.shape[1]:,} variables")
    x = x.tocsr() if sp.issparse(x) else x
    with np.errstate(over="ignore"):
        single = x.astype(np.float32).toarray() if sp.issparse(x) else x.astype(np.float32)
        fragile = categorical | _blurred(dense(x[:: x.shape[0] // _SAMPLED_ROWS + 1]))
    if np.fmax.reduce(single, axis=None) > _LARGEST or np.fmin.reduce(single, axis=None) < -_LARGEST:
        fragile |= (np.abs(single) > _LARGEST).any(axis=0)
    ranked = {}
    if fragile.any():
        codes, book = code_by_rank(x[:, fragile], categorical[fragile], n_jobs)
        for number, feature in enumerate(np.flatnonzero(fragile)):
            ranked[int(feature)] = values = book.edges_of(number)
            single[:, feature] = np.append(np.nan, np.arange(len(values))).astype(np.float32)[codes[number]]
    return Narrowed(single, ranked)


def _blurred(sample: Array) -> Array:
    """Which columns lose over 1% of their distinct values in float32."""
    blurred = np.zeros(sample.shape[1], np.bool_)
    inexact = (sample.astype(np.float32) != sample).any(axis=0)
    columns = np.sort(np.ascontiguousarray(sample.T[inexact]), axis=1)
    singles = columns.astype(np.float32)
    steps = (columns[:, 1:] > columns[:, :-1]).sum(axis=1)
    blurred[inexact] = (singles[:, 1:] > singles[:, :-1]).sum(axis=1) < 0.99 * steps
    return blurred


def target_scale(y: Array) -> tuple[float, float]:
    """An offset and a unit in which XGBoost can learn `y`; 0 and 1 for ordinary numbers.

    It ignores gains under 1e-6, so it would never split on tiny values.
    """
    magnitude = max(np.abs(y).max(), np.finfo(np.float64).tiny)
    mean, spread = (y / magnitude).mean() * magnitude, (y / magnitude).std() * magnitude
    offset = mean if abs(mean) > 1000 * spread else 0.0
    unit = 1.0 if spread == 0 or 2**-6 <= spread <= 2**40 else math.ldexp(1.0, math.frexp(spread)[1] - 1)
    return offset, unit
